"""The best joint action on a coordination graph (Kok and Vlassis, 2006).

The value of a joint action is ``Σ_i f_i(u_i) + Σ_(i, j) f_ij(u_i, u_j)``. The N problems that are
solved at once are the last axis, along which these small sums and maxima are quick.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


class Graph(torch.nn.Module):
    """Each of the E edges stands twice: as given, and E places on, the other way round."""

    senders: Tensor
    receivers: Tensor
    back: Tensor  # where the same edge stands the other way round
    into: Tensor  # [A, 2 E]: 1 for the edges that lead to each agent

    def __init__(self, n_agents: int, edges: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.n_edges = len(edges)
        both_ways = [(i, j) for i, j in edges] + [(j, i) for i, j in edges]
        senders, receivers = torch.tensor(both_ways, dtype=torch.long).view(-1, 2).T.contiguous()
        back = torch.arange(len(senders)).roll(self.n_edges)
        into = (receivers == torch.arange(n_agents)[:, None]).float()
        tensors = {"senders": senders, "receivers": receivers, "back": back, "into": into}
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)
        self._order = tuple(_outwards(n_agents, both_ways))

    def value(self, utilities: Tensor, payoffs: Tensor, actions: Tensor) -> Tensor:
        """``[N]``, of ``actions`` ``[A, N]``. The rest are as for ``max_plus``."""
        total = utilities.gather(1, actions[:, None]).sum((0, 1))
        first, second = (actions[ends[: self.n_edges]] for ends in (self.senders, self.receivers))
        pairs = first * utilities.shape[1] + second
        return total + payoffs.flatten(1, 2).gather(1, pairs[:, None]).sum((0, 1))

    def max_plus(self, utilities: Tensor, payoffs: Tensor, n_rounds: int) -> Tensor:
        """``[A, N]``, from ``utilities`` ``[A, U, N]`` and ``payoffs`` ``[E, U, U, N]``.

            m_ij(u_j) = max_{u_i} f_i(u_i) + f_ij(u_i, u_j) + Σ_{k ≠ j} m_ki(u_i)

        On a tree it is exact, with as many rounds as the longest path has edges. With cycles
        the messages may not settle, so the best joint action of any round is kept.
        """
        best = utilities.argmax(1)
        if not self.n_edges:
            return best
        by_sender = torch.cat([payoffs, payoffs.transpose(1, 2)])
        messages, beliefs = torch.zeros_like(by_sender[:, 0]), utilities
        best_value = self.value(utilities, payoffs, best)
        for done in range(1, n_rounds + 1):
            without_receiver = beliefs[self.senders] - messages[self.back]
            messages = (without_receiver[:, :, None] + by_sender).amax(1)
            messages = messages - messages.mean(1, keepdim=True)  # or they grow round a cycle
            beliefs = utilities + self._received(messages)
            if done < n_rounds:
                actions = beliefs.max(1).indices
            else:
                actions = self._in_turn(beliefs, messages, by_sender)
            value = self.value(utilities, payoffs, actions)
            best, best_value = torch.where(value > best_value, actions, best), value.max(best_value)
        return best

    def _received(self, messages: Tensor) -> Tensor:
        return (self.into @ messages.flatten(1)).reshape(len(self.into), messages.shape[1], -1)

    def _in_turn(self, beliefs: Tensor, messages: Tensor, by_sender: Tensor) -> Tensor:
        """Each agent answers the choices before its own. Were all to choose at once, those with
        two equally good joint actions might each play its part of a different one."""
        chosen: dict[int, Tensor] = {}
        for agent, edges, senders in self._order:
            belief = beliefs[agent]
            if edges:
                theirs = torch.stack([chosen[sender] for sender in senders])[:, None, None]
                index = theirs.expand(-1, 1, int(beliefs.shape[1]), -1)
                known = by_sender[list(edges)].gather(1, index)[:, 0]
                belief = belief + (known - messages[list(edges)]).sum(0)
            chosen[agent] = belief.max(0).indices
        return torch.stack([chosen[agent] for agent in sorted(chosen)])


def _outwards(
    n_agents: int, edges: list[tuple[int, int]]
) -> list[tuple[int, tuple[int, ...], tuple[int, ...]]]:
    """The agents, each next to an earlier one if any is: with the edges from those, and those."""
    order: list[int] = []
    found = []
    while len(order) < n_agents:
        waiting = set(range(n_agents)).difference(order)
        agent = min({j for i, j in edges if i not in waiting} & waiting or waiting)
        known = [e for e, (i, j) in enumerate(edges) if j == agent and i not in waiting]
        found.append((agent, tuple(known), tuple(edges[e][0] for e in known)))
        order.append(agent)
    return found
