"""Networks as one writes them for PyMARL: plain modules that read ``args``."""

import torch
from torch import nn


class Agent(nn.Module):
    """Inputs are ``[batch * agents, features]``."""

    def __init__(self, input_shape, args):
        super().__init__()
        self.width = args.rnn_hidden_dim
        self.fc1 = nn.Linear(input_shape, self.width)
        self.rnn = nn.GRUCell(self.width, self.width)
        self.fc2 = nn.Linear(self.width, args.n_actions)
        self.settings = args

    def init_hidden(self):
        return self.fc1.weight.new_full((1, self.width), getattr(self.settings, "first_hidden", 0))

    def forward(self, inputs, hidden):
        hidden = self.rnn(self.fc1(inputs).relu(), hidden.view(-1, self.width))
        return self.fc2(hidden) * getattr(self.settings, "output_scale", 1), hidden


class AgentWithAxis(Agent):
    """PyMARL2's inputs are ``[batch, agents, features]``."""

    def forward(self, inputs, hidden):
        batch, agents, features = inputs.shape
        results = super().forward(inputs.view(-1, features), hidden)
        return tuple(result.view(batch, agents, -1) for result in results)


class WholeTeam(nn.Module):
    """It keeps a network for each agent by itself."""

    def __init__(self, input_shape, args):
        super().__init__()
        self.agents = nn.ModuleList(Agent(input_shape, args) for _ in range(args.n_agents))

    def init_hidden(self):
        return torch.cat([agent.init_hidden() for agent in self.agents])

    def forward(self, inputs, hidden):
        inputs = inputs.view(*hidden.shape[:2], -1)
        each = [agent(inputs[:, i], hidden[:, i]) for i, agent in enumerate(self.agents)]
        return tuple(torch.stack(results, 1) for results in zip(*each, strict=True))


class Demanding(Agent):
    def __init__(self, input_shape, args):
        super().__init__(input_shape, args)
        self.n_heads = args.n_heads


class Mixer(nn.Module):
    def __init__(self, args):
        super().__init__()
        size, width = args.state_shape, args.mixing_embed_dim

        def layers(*sizes):
            return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))

        self.hyper_w_1 = layers(size, args.hypernet_embed, args.n_agents * width)
        self.hyper_w_final = layers(size, args.hypernet_embed, width)
        self.hyper_b_1 = nn.Linear(size, width)
        self.V = layers(size, width, 1)

    def forward(self, agent_qs, states):
        first = self.hyper_w_1(states).abs().view(*agent_qs.shape, -1)
        hidden = torch.einsum("bta,btae->bte", agent_qs, first) + self.hyper_b_1(states)
        mixed = (nn.functional.elu(hidden) * self.hyper_w_final(states).abs()).sum(2, keepdim=True)
        return mixed + self.V(states)


class Sum(nn.Module):
    def forward(self, agent_qs, states):
        return agent_qs.sum(2, keepdim=True)


class Critic(nn.Module):
    def __init__(self, n_inputs, width, n_outputs):
        super().__init__()
        self.fc1 = nn.Linear(n_inputs, width)
        self.fc2 = nn.Linear(width, width)
        self.fc3 = nn.Linear(width, n_outputs)

    def forward(self, inputs):
        return self.fc3(self.fc2(self.fc1(inputs).relu()).relu())
