"""Agents and mixers written for PyMARL, behind our interfaces."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from marl.config.plain_modules import PlainModule
from marl.core.errors import ConfigError
from marl.core.specs import EnvSpec
from marl.nets.agents import Agent, AgentContext, AgentOutput, AgentSizes
from marl.nets.encoders import EncoderSettings, StateEncoder
from marl.nets.extras import Extras
from marl.nets.mixers.base import Mixer, MixerContext

TRIAL_ROWS = 2


class Args(SimpleNamespace):
    """Their ``args``. Acting and learning may be on different devices, so ``device`` follows."""

    def move_to(self, device: torch.device) -> None:
        self.device, self.use_cuda = str(device), device.type == "cuda"


class _Team(nn.Module):
    """An instance for each agent, under the names of EPyMARL's unshared agents."""

    def __init__(self, agents: list[nn.Module]) -> None:
        super().__init__()
        self.agents = nn.ModuleList(agents)


class PyMARLAgent(Agent):
    """Runs ``cls(input_shape, args)`` row by row, as ``outputs, hidden = net(inputs, hidden)``.

    Memory starts at zero here, so it holds the hidden state less ``init_hidden()``.
    """

    def __init__(self, settings: PlainModule, sizes: AgentSizes) -> None:
        super().__init__()
        self.args = _args(settings, n_agents=sizes.n_agents, n_actions=sizes.n_outputs)
        self._n_outputs = sizes.n_outputs
        self._keeps_agent_axis = False  # PyMARL's inputs are [B A, F], and PyMARL2's [B, A, F]
        with _explained(settings, "built as Agent(input_shape, args)"):
            self.net: Any = settings.factory(sizes.n_inputs, self.args)
            start = self.net.init_hidden()
            self.n_memory = 0 if start is None else start.shape[-1]
            holds_the_team = start is not None and start.numel() > self.n_memory
            if sizes.copies > 1 and not holds_the_team:
                more = [settings.factory(sizes.n_inputs, self.args) for _ in range(1, sizes.copies)]
                self.net = _Team([self.net, *more])
        self.n_features = self.n_memory or sizes.n_outputs
        with _explained(settings, "called as outputs, hidden = agent(inputs, hidden)"):
            self._find_input_layout(sizes)

    def forward(self, x: Tensor, memory: Tensor, context: AgentContext) -> AgentOutput:
        self.args.move_to(x.device)
        if not isinstance(self.net, _Team):
            return self._unroll(self.net, x, memory, context.acts)
        outputs, features, memories = zip(
            *(
                self._unroll(net, x[:, :, [i]], memory[:, [i]], context.acts[:, :, [i]])
                for i, net in enumerate(self.net.agents)
            ),
            strict=True,
        )
        return AgentOutput(torch.cat(outputs, 2), torch.cat(features, 2), torch.cat(memories, 1))

    def _unroll(self, net: Any, x: Tensor, memory: Tensor, acts: Tensor) -> AgentOutput:
        team = x.shape[0], x.shape[2]
        start = net.init_hidden() if self.n_memory else 0
        hidden, outputs, features = memory + start, [], []
        for row, acting in zip(x.unbind(1), acts[..., None].unbind(1), strict=True):
            inputs = row if self._keeps_agent_axis else row.flatten(0, 1)
            values, after = net(inputs.contiguous(), hidden if self.n_memory else None)
            outputs.append(values.reshape(*team, self._n_outputs))
            if self.n_memory:
                features.append(after.reshape(*team, self.n_memory))
                hidden = torch.where(acting, features[-1], hidden)
        stacked = torch.stack(outputs, 1)
        return AgentOutput(
            stacked, torch.stack(features, 1) if features else stacked, hidden - start
        )

    @torch.no_grad()
    def _find_input_layout(self, sizes: AgentSizes) -> None:
        x = torch.zeros(TRIAL_ROWS, 1, sizes.n_agents, sizes.n_inputs)
        memory = torch.zeros(TRIAL_ROWS, sizes.n_agents, self.n_memory)
        everyone = torch.ones(x.shape[:3], dtype=torch.bool)
        context = AgentContext(everyone, everyone, Extras())
        self.eval()  # a trial must not move running statistics
        try:
            self(x, memory, context)
        except (ValueError, IndexError, RuntimeError) as flat_error:
            self._keeps_agent_axis = True
            try:
                self(x, memory, context)
            except (ValueError, IndexError, RuntimeError) as error:
                raise ValueError(
                    f"{flat_error} (with inputs [batch * agents, features]); "
                    f"{error} (with inputs [batch, agents, features])"
                ) from flat_error


class PyMARLMixer(Mixer):
    """Runs ``cls(args)`` as ``net(agent_qs [B, T, A], states [B, T, S])``."""

    def __init__(self, settings: PlainModule, spec: EnvSpec) -> None:
        super().__init__()
        self.state = StateEncoder(EncoderSettings(), spec)
        sizes = {"n_agents": spec.n_agents, "n_actions": spec.actions.n_joint}
        self.args = _args(settings, state_shape=self.state.size, **sizes)
        with _explained(settings, "built as Mixer(args)"):
            takes_args = bool(inspect.signature(settings.factory).parameters)
            takes_args &= settings.factory.__init__ is not nn.Module.__init__  # type: ignore[misc]
            self.net = settings.factory(self.args) if takes_args else settings.factory()
        with _explained(settings, "called as mixer(agent_qs, states)"), torch.no_grad():
            rows = TRIAL_ROWS, 1
            self.eval()._mix(torch.zeros(*rows, spec.n_agents), torch.zeros(*rows, self.state.size))

    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        self.args.move_to(utilities.device)
        return self._mix(utilities, self.state(context.batch))

    def _mix(self, utilities: Tensor, state: Tensor) -> Tensor:
        return self.net(utilities.contiguous(), state.contiguous()).reshape(*state.shape[:2], 1)


def _args(settings: PlainModule, **sizes: int) -> Args:
    args = Args(**(settings.args | sizes))
    args.move_to(torch.device("cpu"))
    return args


@contextmanager
def _explained(settings: PlainModule, use: str) -> Iterator[None]:
    name = settings.factory.__name__
    try:
        yield
    except (AttributeError, TypeError, ValueError, IndexError, RuntimeError) as error:
        if isinstance(error, AttributeError) and isinstance(error.obj, Args):
            problem = f"{name} reads args.{error.name}, which is not set. Add {error.name}=VALUE."
        else:
            problem = (
                f"{name} is no subclass of marl.Agent or marl.Mixer, so it is taken for a PyMARL "
                f"class, but it can't be {use}: {error}. Add -d for the traceback."
            )
        raise ConfigError(problem) from error
