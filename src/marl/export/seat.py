"""One agent's step, in tensors alone, so that it can be traced. B is a batch of agents.

The networks are the controller's own. Only the choice of an action, which controllers make in
NumPy, is written again here.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from marl.controllers.base import Controller
from marl.controllers.deterministic import DeterministicController
from marl.controllers.network import NetworkController
from marl.controllers.role import RoleController
from marl.controllers.stochastic import StochasticController
from marl.controllers.value import ValueController
from marl.core.errors import MarlError
from marl.nets.agents import Agent, AgentContext
from marl.nets.encoders import PerAgent
from marl.nets.extras import Extras
from marl.nets.layers import GRU, Linear

_FORBIDDEN = -1e30  # not infinity, which some of Unity's back ends lack
_RARE = 1e-6  # Unity's random numbers include 0 and 1

Memory = dict[str, Tensor]
"""Floats ``[B, size]`` by name, all zero at an episode's start."""


class ExportError(MarlError):
    """A checkpoint can't become a model for the game."""


class Choice(NamedTuple):
    discrete: list[Tensor]  # [B] int64 for each branch
    continuous: Tensor | None  # [B, size]
    memory: Memory  # the entries that change


class Seat(nn.Module):
    """The part of a team's controller that plays the agent in seat ``number``."""

    def __init__(self, team: Controller, number: int) -> None:
        super().__init__()
        if not team.acts_alone:
            raise ExportError(
                "These agents choose their actions together, and Unity runs a model for one agent "
                "at a time. marl export --team writes one for the team, and marl serve can run it."
            )
        self._choose = _CHOOSERS.get(type(team).act)
        if self._choose is None or not isinstance(team, NetworkController):
            raise ExportError(
                f"Only the built-in controllers can be exported, and {type(team).__name__} "
                "chooses actions in its own way. marl serve can run it."
            )
        self.spec, self.number = team.spec, number
        self.is_stochastic = isinstance(team, StochasticController)
        self.controller = _own_weights(copy.deepcopy(team), number).float()
        blank = team.initial_state(1)
        self.memory_sizes = {
            name: blank[name][0, 0].numel()
            for name in ("hidden", "last_action", "role_hidden", "role", "role_timer")
            if name in blank
        }
        n_ids = team.sizes.n_inputs - team.encoder.size - self.memory_sizes["last_action"]
        self._id = (torch.arange(n_ids) == number).float()
        self.stands_for_all = team.spec.n_agents == 1 or not (n_ids or team.sizes.copies > 1)
        if not (team.agent.acts_alone and self._agrees_with(team)):
            raise ExportError(
                "These agents communicate: what each does depends on its teammates' inputs. Unity "
                "runs a model for one agent at a time. marl export --team writes one for the team, "
                "and marl serve can run it."
            )

    def forward(self, obs: Mapping[str, Tensor], available: Tensor, memory: Memory) -> Choice:
        """The best action. ``obs`` ``[B, ...]`` by sensor; ``available`` ``[B, choices]`` bool."""
        assert self._choose
        inputs = self._inputs(obs, memory)
        return self._remembered(self._choose(self.controller, inputs, available, memory))

    def draw(self, obs: Mapping[str, Tensor], available: Tensor, memory: Memory) -> Choice:
        """A sample of a stochastic policy."""
        inputs = self._inputs(obs, memory)
        return self._remembered(_by_distribution(self.controller, inputs, available, memory, True))

    def _remembered(self, choice: Choice) -> Choice:
        if self.memory_sizes["last_action"]:
            taken = list(map(_one_hot, choice.discrete, self.spec.actions.branches))
            taken += [] if choice.continuous is None else [choice.continuous]
            choice.memory["last_action"] = torch.cat(taken, 1)
        return choice

    def _inputs(self, obs: Mapping[str, Tensor], memory: Memory) -> Tensor:
        parts = [self.controller.encoder({name: x[:, None, None] for name, x in obs.items()})]
        parts = [parts[0][:, 0, 0]]
        if self.memory_sizes["last_action"]:
            parts.append(memory["last_action"])
        if len(self._id):
            parts.append(self._id.expand(parts[0].shape[0], -1))
        return torch.cat(parts, 1)

    @torch.no_grad()
    def _agrees_with(self, team: NetworkController) -> bool:
        """Whether this seat's network gives, alone, what it gives among arbitrary teammates."""
        rng, view = np.random.default_rng(0), {}
        for name, (shape, dtype) in self.spec.view_layout().items():
            highest = 255 if dtype == "uint8" else 1
            view[name] = ((0.5 + 0.5 * rng.random((4, *shape))) * highest).astype(dtype)
        memory = team.initial_state(4)
        memory["hidden"] = torch.from_numpy(rng.random(memory["hidden"].shape, np.float32))
        together = team.step(view, memory).outputs[:, 0, self.number]
        own = {name: memory[name][:, self.number] for name in ("hidden", "last_action")}
        obs = {s.name: torch.from_numpy(view[s.name][:, self.number]) for s in self.spec.sensors}
        try:
            alone, _ = _think(self.controller.agent, self._inputs(obs, own), own["hidden"])
        except (RuntimeError, IndexError):  # it counts on a whole team's axis
            return False
        tolerance = 1e-4 * float(together.abs().max())
        return alone.shape == together.shape and torch.allclose(alone, together, atol=tolerance)


def _own_weights(controller: NetworkController, seat: int) -> NetworkController:
    """Where each agent has weights of its own, drops those of the others."""
    for module in list(controller.modules()):
        if isinstance(module, PerAgent):
            module.copies = nn.ModuleList([module.copies[seat]])
        elif isinstance(module, Linear | GRU) and module.copies > 1:
            module.copies = 1
            for weight in module.parameters():
                weight.data = weight.data[seat].clone()
    if (spread := getattr(controller, "fixed_log_std", None)) is not None and len(spread) > 1:
        spread.data = spread.data[seat : seat + 1].clone()
    return controller


def _think(agent: Agent, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    x = inputs[:, None, None]
    present = torch.ones_like(x[:, :, :, 0], dtype=torch.bool)
    outputs, _, hidden = agent(x, hidden[:, None], AgentContext(present, present, Extras()))
    return outputs[:, 0, 0], hidden[:, 0]


def _one_hot(index: Tensor, size: int) -> Tensor:
    return (index[:, None] == torch.arange(size)).float()


def _best(scores: Tensor, allowed: Tensor) -> Tensor:
    return torch.where(allowed, scores, _FORBIDDEN).argmax(1)


def _by_value(controller: Any, inputs: Tensor, available: Tensor, memory: Memory) -> Choice:
    values, hidden = _think(controller.agent, inputs, memory["hidden"])
    chosen = _best(values, controller.joint.available(available))
    return Choice(_branches(controller, chosen), None, {"hidden": hidden})


def _branches(controller: ValueController, chosen: Tensor) -> list[Tensor]:
    table = torch.from_numpy(controller.joint.split(np.arange(controller.joint.n))).float()
    if table.shape[1] == 1:
        return [chosen]
    return list((_one_hot(chosen, len(table)) @ table).long().unbind(1))


def _by_policy(controller: Any, inputs: Tensor, available: Tensor, memory: Memory) -> Choice:
    outputs, hidden = _think(controller.agent, inputs, memory["hidden"])
    actions, discrete, start = controller.spec.actions, [], 0
    for size in actions.branches:
        discrete.append(_best(outputs[:, start : start + size], available[:, start : start + size]))
        start += size
    continuous = outputs[:, start : actions.width].tanh() if actions.continuous else None
    return Choice(discrete, continuous, {"hidden": hidden})


def _by_distribution(
    controller: Any, inputs: Tensor, available: Tensor, memory: Memory, draws: bool = False
) -> Choice:
    """Adding Gumbel noise, ``-log(-log(u))``, makes the arg-max a draw from the softmax."""
    outputs, hidden = _think(controller.agent, inputs, memory["hidden"])
    policy = controller.distribution(outputs[:, None], available[:, None])
    actions, discrete, start = controller.spec.actions, [], 0
    for size, log_probs in zip(actions.branches, policy.log_probs, strict=True):
        scores = log_probs[:, 0]
        if draws:
            scores = scores - (-torch.rand_like(scores).clamp(_RARE, 1 - _RARE).log()).log()
        discrete.append(_best(scores, available[:, start : start + size]))
        start += size
    if not actions.continuous:
        return Choice(discrete, None, {"hidden": hidden})
    x = policy.mean[:, 0]
    if draws:
        x = x + policy.log_std[:, 0].exp() * torch.randn_like(x)
    return Choice(discrete, x.tanh(), {"hidden": hidden})


def _by_role(controller: Any, inputs: Tensor, available: Tensor, memory: Memory) -> Choice:
    roles, n_roles = controller.roles, controller.n_roles
    heads, hidden = _think(controller.agent, inputs, memory["hidden"])
    queries, role_hidden = _think(controller.role_agent, inputs, memory["role_hidden"])
    is_due = memory["role_timer"] < 0.5
    fresh = _best(queries @ roles.vectors.T, roles.in_use[None])
    role = torch.where(is_due, fresh[:, None].float(), memory["role"])
    timer = torch.where(
        is_due, (controller.interval - 1.0) * roles.formed, memory["role_timer"] - 1
    )

    own = _one_hot(role[:, 0].long(), n_roles)
    head = (heads.reshape(-1, n_roles, int(roles.vectors.shape[1])) * own[:, :, None]).sum(1)
    available = controller.joint.available(available)
    in_role = available & (own @ roles.actions.float() > 0.5)
    allowed = in_role | (available & ~in_role.any(1, keepdim=True))
    chosen = _best(head @ roles.embeddings.T, allowed)
    kept = {"hidden": hidden, "role_hidden": role_hidden, "role": role, "role_timer": timer}
    return Choice(_branches(controller, chosen), None, kept)


# By the method that each stands in for, so that a subclass that overrides it is refused.
_CHOOSERS: dict[Callable[..., Any], Callable[[Any, Tensor, Tensor, Memory], Choice]] = {
    ValueController.act: _by_value,
    StochasticController.act: _by_distribution,
    DeterministicController.act: _by_policy,
    RoleController.act: _by_role,
}
