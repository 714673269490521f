"""Deep coordination graphs (Böhmer et al., 2020). https://arxiv.org/abs/1910.00091"""

from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Literal

import torch
from torch import Tensor

from marl.controllers.base import Decision, Memory, Situation
from marl.controllers.joint import JointActions
from marl.controllers.value import ValueController, ValueSettings
from marl.core.errors import ConfigError, SettingError
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.envs.contract import View
from marl.ops.masked import masked_logits, pick
from marl.ops.max_plus import Graph

MAX_PAYOFFS = 250_000  # edges times pairs of actions
_PAYOFFS_AT_ONCE = 2**17  # so that the messages stay in the processor's cache
_PAYOFFS_ON_A_GPU = 2**25  # which bounds the memory


@dataclass(frozen=True)
class GraphSettings(ValueSettings):
    graph: Literal["full", "line", "cycle", "star", "empty"] = setting(
        "full", "Which agents have a payoff together, in the order of their seats."
    )
    graph_edges: tuple[tuple[int, ...], ...] = setting(
        (), "Pairs of seats to use in place of the full graph, such as `[[0, 1], [1, 2]]`."
    )
    message_rounds: int = setting(8, "Rounds of max-plus.", at_least=1, at_most=1000)

    def __post_init__(self) -> None:
        pairs = [frozenset(edge) for edge in self.graph_edges if len(edge) == 2]
        if len({pair for pair in pairs if len(pair) == 2}) < len(self.graph_edges):
            raise SettingError("graph_edges", "each must join two different seats, and only once.")
        if self.graph_edges and self.graph != "full":
            raise SettingError("graph_edges", "set it or graph, but not both.", also=["graph"])

    def edges(self, n_agents: int) -> list[tuple[int, ...]]:
        seats = range(n_agents)
        if any(seat not in seats for edge in self.graph_edges for seat in edge):
            raise SettingError("graph_edges", f"this team's seats are 0 to {n_agents - 1}.")
        graphs: dict[str, list[tuple[int, ...]]] = {
            "full": [*self.graph_edges] or [*combinations(seats, 2)],
            "line": [*pairwise(seats)],
            "cycle": [*pairwise([*seats, 0] if n_agents > 2 else seats)],
            "star": [(0, seat) for seat in seats[1:]],
            "empty": [],
        }
        return graphs[self.graph]


class GraphController(ValueController):
    """An agent outputs U utilities f_i, and U × U payoffs g_i by its action and a neighbour's:

        Q(τ, u) = Σ_i f_i(u_i) + Σ_(i, j) g_i(u_i, u_j) + g_j(u_j, u_i)

    That is a linear layer on both agents' features, made symmetric. The dead have no utility, and
    an edge counts only where both of its agents act. With no edges it is VDN.
    """

    Settings = GraphSettings
    has_own_learner = True
    acts_alone = False

    def __init__(self, settings: GraphSettings, spec: EnvSpec) -> None:
        n, edges = JointActions(spec.actions).n, settings.edges(spec.n_agents)
        if len(edges) * n**2 > MAX_PAYOFFS:
            raise ConfigError(
                f"{len(edges):,} edges between agents with {n:,} actions make over "
                f"{MAX_PAYOFFS:,} payoffs at each step. Try a sparser graph, such as graph=line."
            )
        super().__init__(settings, spec, n_outputs=n + n**2)
        self.graph, self.n_rounds = Graph(spec.n_agents, edges), settings.message_rounds

    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        """Each agent explores by itself, away from its part of the best joint action."""
        outputs, _, hidden = self.step(view, memory)
        available = self.available(view)
        masks = map(torch.from_numpy, (available, view["acts"]))
        is_best = self.greedy(outputs[:, 0], *masks)[..., None] == torch.arange(self.joint.n)
        chosen, memory = self.select(is_best.float().numpy(), available, view, memory, situation)
        actions = self.to_actions(chosen)
        return Decision(actions, {}), self.remember(view, memory, hidden, actions)

    def value(self, outputs: Tensor, actions: Tensor, alive: Tensor, acts: Tensor) -> Tensor:
        """Q ``[..., 1]``, from ``outputs`` ``[..., A, U + U²]`` and the rest ``[..., A]``."""
        n, graph = self.joint.n, self.graph
        is_edge = torch.zeros(len(graph.into), len(graph.into), device=outputs.device)
        is_edge[graph.senders, graph.receivers] = 1
        payoffs = outputs.gather(-1, n + n * actions[..., None] + actions[..., None, :])
        shares = (payoffs * is_edge * acts[..., None, :]).sum(-1) * acts
        return (pick(outputs, actions) * alive + shares).sum(-1, keepdim=True)

    @torch.no_grad()
    def greedy(self, outputs: Tensor, available: Tensor, acts: Tensor) -> Tensor:
        """The best joint actions ``[N, A]`` that max-plus finds. ``available`` is ``[N, A, U]``."""
        at_once = _PAYOFFS_AT_ONCE if outputs.is_cpu else _PAYOFFS_ON_A_GPU
        size = max(at_once // max(self.graph.n_edges * self.joint.n**2, 1), 128)
        parts = (x.split(size) for x in (outputs, available, acts))
        return torch.cat([*map(self.solve, *parts)])

    def solve(self, outputs: Tensor, available: Tensor, acts: Tensor) -> Tensor:
        """``greedy``, of all N at once."""
        n, graph = self.joint.n, self.graph
        # With nothing available, any choice will do, and must not drown the others' values.
        available = available | ~available.any(2, keepdim=True)
        utilities = masked_logits(outputs[..., :n], available).permute(1, 2, 0).contiguous()
        own = outputs[..., n:].permute(1, 2, 0).reshape(len(graph.into), n, n, -1).contiguous()
        first, second = graph.senders[: graph.n_edges], graph.receivers[: graph.n_edges]
        both_act = (acts[:, first] & acts[:, second]).T[:, None, None]
        payoffs = (own[first] + own[second].transpose(1, 2)) * both_act
        return graph.max_plus(utilities, payoffs, self.n_rounds).T
