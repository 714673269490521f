"""A whole team's greedy step, in tensors alone, so that it can be traced. B is a batch of teams."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from marl.controllers.base import Controller
from marl.controllers.deterministic import DeterministicController
from marl.controllers.graph import GraphController
from marl.controllers.network import NetworkController
from marl.controllers.stochastic import StochasticController
from marl.controllers.transformer import TransformerController
from marl.controllers.value import ValueController
from marl.export.seat import ExportError
from marl.nets.agents import AgentContext
from marl.nets.extras import Extras
from marl.ops.masked import masked_logits

Masks = dict[str, Tensor]
"""``avail_actions`` ``[B, A, choices]``, ``alive`` and ``acts`` ``[B, A]``; all bool."""
Choice = tuple[list[Tensor], Tensor]
"""``[B, A]`` int64 for each branch, and the continuous part ``[B, A, size]``."""


class TeamModel(nn.Module):
    """Takes ``input_shapes``, in order and all as floats, and gives ``output_names``."""

    draws, n_memories = False, 1

    def __init__(self, team: Controller) -> None:
        super().__init__()
        self._choose = _CHOOSERS.get((type(team).act, getattr(type(team), "draw", None)))
        if self._choose is None or not isinstance(team, NetworkController):
            raise ExportError(
                f"No team model is written for {type(team).__name__}, which chooses actions in "
                "its own way. marl serve can run it."
            )
        self.team, spec = team, team.spec
        self._memory_sizes = team.agent.n_memory, team.n_last
        shapes = {sensor.name: sensor.shape for sensor in spec.sensors}
        shapes |= {"avail_actions": (spec.actions.n_choices,), "alive": (), "acts": ()}
        shapes["memory_in"] = (sum(self._memory_sizes),)
        self.input_shapes = {n: (spec.n_agents, *s) for n, s in shapes.items() if 0 not in s}
        wanted = {
            "discrete_actions": spec.actions.branches,
            "continuous_actions": spec.actions.continuous,
            "memory_out": sum(self._memory_sizes),
        }
        self.output_names = self.batched_outputs = [name for name in wanted if wanted[name]]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        team, given = self.team, dict(zip(self.input_shapes, tensors, strict=True))
        alive, nothing = given["alive"] > 0.5, given["alive"][..., None][..., :0]
        acts = alive & (given["acts"] > 0.5)
        masks = {"avail_actions": given.get("avail_actions", nothing) > 0.5}
        memory, (n_hidden, n_last) = given.get("memory_in", nothing), self._memory_sizes
        hidden, last = memory[..., :n_hidden], memory[..., n_hidden:]

        obs = {name: _of_the_living(given[name], alive)[:, None] for name in team.encoder.names}
        inputs = team._inputs(obs, last[:, None] if n_last else None)
        context = AgentContext(alive[:, None], acts[:, None], Extras())
        outputs, _, hidden = team.agent(inputs, hidden, context)
        assert self._choose
        choice = self._choose(team, outputs[:, 0], masks | {"alive": alive, "acts": acts})

        kept = [hidden] * bool(n_hidden)
        kept += [torch.where(acts[..., None], _encoded(team, choice), last)] if n_last else []
        results = [torch.stack(choice[0], 2)] if choice[0] else []
        results += [choice[1]] * bool(team.spec.actions.continuous)
        return (*results, *([torch.cat(kept, 2)] if kept else []))


def _of_the_living(readings: Tensor, alive: Tensor) -> Tensor:
    return readings * alive[(..., *[None] * (readings.dim() - 2))]


def _encoded(team: NetworkController, choice: Choice) -> Tensor:
    """``[B, A, choices + size]``, as networks see actions."""
    actions, (discrete, continuous) = team.spec.actions, choice
    by_branch = zip(discrete, actions.branches, strict=True)
    parts = [(own[..., None] == torch.arange(size)).float() for own, size in by_branch]
    return torch.cat(parts + [continuous] * bool(actions.continuous), 2)


def _branches(team: ValueController, chosen: Tensor) -> list[Tensor]:
    table = torch.from_numpy(team.joint.split(torch.arange(team.joint.n).numpy()))
    return [column[chosen] for column in table.T.contiguous()]


def _by_value(team: Any, values: Tensor, masks: Masks) -> Choice:
    chosen = masked_logits(values, team.joint.available(masks["avail_actions"])).argmax(2)
    return _branches(team, chosen), values[..., :0]


def _by_graph(team: Any, outputs: Tensor, masks: Masks) -> Choice:
    chosen = team.solve(outputs, team.joint.available(masks["avail_actions"]), masks["acts"])
    return _branches(team, chosen), outputs[..., :0]


def _by_policy(team: Any, outputs: Tensor, masks: Masks) -> Choice:
    actions, discrete, start = team.spec.actions, [], 0
    for size in actions.branches:
        own = slice(start, start := start + size)
        discrete.append(
            masked_logits(outputs[..., own], masks["avail_actions"][..., own]).argmax(2)
        )
    return discrete, outputs[..., start : actions.width].tanh()


def _in_turn(team: Any, embeddings: Tensor, masks: Masks) -> Choice:
    """No output depends on a later agent's action, so after i passes the first i are final."""
    encoded = team.team_encoder(embeddings, masks["alive"])
    so_far = 0 * encoded[..., :1] + torch.zeros(team.spec.actions.width)
    for _ in range(team.spec.n_agents):
        choice = _by_policy(team, team.decoder(encoded, so_far, masks["acts"]), masks)
        so_far = _encoded(team, choice)
    return choice


# By the methods that each stands in for, so that a subclass that overrides one is refused.
_CHOOSERS: dict[tuple[object, object], Callable[[Any, Tensor, Masks], Choice]] = {
    (ValueController.act, None): _by_value,
    (GraphController.act, None): _by_graph,
    (DeterministicController.act, None): _by_policy,
    (StochasticController.act, StochasticController.draw): _by_policy,
    (TransformerController.act, TransformerController.draw): _in_turn,
}
