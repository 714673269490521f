"""The compiled acting step gives what the plain networks give."""

import copy

import numpy as np
import pytest
import torch

from marl.nets.agents import AgentSizes, RNNAgent, RNNSettings
from marl.nets.compiled_step import CompiledStep
from marl.nets.layers import mlp
from marl.ops import step_kernels
from marl.ops.distributions import ActionDistribution


def agent_with_ids(use_rnn=True, copies=1, kind=RNNAgent):
    torch.manual_seed(0)
    return kind(RNNSettings(13, use_rnn), AgentSizes(3, 7 + 3, 5, copies))


def assert_same_as_forward(agent, step, n_rows=4):
    assert step.follow(agent)
    x, hidden = torch.randn(n_rows, 3, 7), torch.randn(n_rows, 3, agent.n_memory)
    acts = torch.rand(n_rows, 1, 3) < 0.7
    with_ids = torch.cat([x, torch.eye(3).expand(n_rows, 3, 3)], -1)[:, None]
    features, memory = agent.think(with_ids, hidden, acts)
    plain = agent.fc2(features), features, memory
    torch.testing.assert_close(step(x.numpy(), hidden, acts[:, 0].numpy()), plain)


@pytest.mark.parametrize("use_rnn", [True, False])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("n_rows", [1, 11])
@pytest.mark.parametrize("deep", [False, True])
def test_it_equals_forward(use_rnn, copies, n_rows, deep):
    agent = agent_with_ids(use_rnn, copies)
    if deep:
        agent.fc2 = mlp([13, 9, 5], copies)
    assert_same_as_forward(agent, CompiledStep(3), n_rows)


def test_it_follows_training_and_a_copy_follows_its_own_weights():
    agent = agent_with_ids()
    step = CompiledStep(3)
    assert_same_as_forward(agent, step)
    twin = copy.deepcopy((agent, step))
    with torch.no_grad():
        agent.fc1.weight += 1
        twin[0].rnn.weight_hh -= 1
    assert_same_as_forward(agent, step)
    assert_same_as_forward(*twin)


def test_an_agent_that_computes_anything_else_is_left_to_torch():
    class Thinker(RNNAgent):
        def think(self, x, memory, acts):
            return super().think(2 * x, memory, acts)

    squashed = agent_with_ids()
    squashed.fc2 = torch.nn.Sequential(squashed.fc2, torch.nn.Tanh())
    mixed, hooked = agent_with_ids(copies=3), agent_with_ids()
    mixed.fc2 = mlp([13, 5])
    hooked.register_forward_hook(print)
    for agent in (agent_with_ids(kind=Thinker), squashed, mixed, hooked):
        assert not CompiledStep(3).follow(agent)


def test_choices_have_the_log_probabilities_that_training_computes():
    torch.manual_seed(0)
    logits, available = 5 * torch.randn(40, 3, 6), torch.rand(40, 3, 6) < 0.5
    noise = np.random.default_rng(0).gumbel(size=logits.shape)
    chosen, log_probs = step_kernels.choose(
        logits.numpy(), noise, available.numpy(), np.array([0, 2, 6])
    )
    scores = np.where(available, logits.numpy() + noise, -np.inf)
    assert (chosen == np.stack([scores[..., :2].argmax(-1), scores[..., 2:].argmax(-1)], -1)).all()
    nothing = logits[..., :0]
    policy = ActionDistribution(logits, available, (2, 4), nothing, nothing)
    expected = policy.log_prob(torch.from_numpy(chosen), nothing)
    np.testing.assert_allclose(log_probs, expected, atol=1e-5)
