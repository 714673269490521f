"""The plan for ``Graph.max_plus``. The innermost loops run along the N problems."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.accel.cpu.passes import require_shape
from marl.accel.cpu.tensors import array, kernels_serve
from marl.accel.stand_in import Kernel
from marl.accel.witness import Restated, Witness
from marl.core.compiled import compiled
from marl.ops.max_plus import Graph

MAX_PLUS = Restated(Graph, "max_plus", "value", "_received", "_in_turn")


def plan(witness: Witness, graph: Graph) -> Kernel:
    witness.methods(graph, MAX_PLUS)
    order = np.array([agent for agent, _, _ in witness.attribute(graph, "_order")])

    def max_plus(utilities: Tensor, payoffs: Tensor, n_rounds: int) -> Any:
        if not (kernels_serve(utilities) and graph.n_edges and n_rounds):
            return NotImplemented
        own, pairs, (_, size, n) = array(utilities), array(payoffs), utilities.shape
        require_shape("the utilities", own, (len(order), size, n))
        require_shape("the payoffs", pairs, (graph.n_edges, size, size, n))
        ends = graph.senders.numpy(), graph.receivers.numpy()
        return torch.from_numpy(_solve(own, pairs, *ends, order, n_rounds))

    return max_plus


@compiled()
def _solve(
    utilities: np.ndarray,
    payoffs: np.ndarray,
    senders: np.ndarray,
    receivers: np.ndarray,
    order: np.ndarray,
    n_rounds: int,
) -> np.ndarray:
    n_agents, size, n = utilities.shape
    n_edges, beliefs = len(payoffs), utilities.copy()
    messages = np.zeros((2 * n_edges, size, n), np.float32)
    before, top = np.zeros_like(messages), np.zeros(n, np.float32)
    actions, best = np.zeros((n_agents, n), np.int64), np.zeros((n_agents, n), np.int64)
    value, best_value = np.zeros(n, np.float32), np.zeros(n, np.float32)
    for done in range(n_rounds + 1):
        if done:
            before, messages = messages, before
            _send(beliefs, payoffs, senders, before, messages)
            beliefs = utilities.copy()
            for e in range(2 * n_edges):
                for u in range(size):
                    _add(beliefs[receivers[e], u], messages[e, u])
        has_chosen = np.zeros(n_agents, np.bool_)
        for agent in order:
            for e in range(2 * n_edges if done == n_rounds else 0):
                if receivers[e] == agent and has_chosen[senders[e]]:
                    for u in range(size):
                        for k in range(n):
                            v = actions[senders[e], k]
                            known = (
                                payoffs[e, v, u, k]
                                if e < n_edges
                                else payoffs[e - n_edges, u, v, k]
                            )
                            beliefs[agent, u, k] += known - messages[e, u, k]
            for u in range(size):
                for k in range(n):
                    if u == 0 or beliefs[agent, u, k] > top[k]:
                        top[k], actions[agent, k] = beliefs[agent, u, k], u
            has_chosen[agent] = True
        for k in range(n):
            value[k] = 0
            for agent in range(n_agents):
                value[k] += utilities[agent, actions[agent, k], k]
        for e in range(n_edges):
            for k in range(n):
                value[k] += payoffs[e, actions[senders[e], k], actions[receivers[e], k], k]
        for k in range(n):
            if not done or value[k] > best_value[k]:
                best_value[k] = value[k]
                for agent in range(n_agents):
                    best[agent, k] = actions[agent, k]
    return best


@compiled()
def _send(
    beliefs: np.ndarray,
    payoffs: np.ndarray,
    senders: np.ndarray,
    before: np.ndarray,
    messages: np.ndarray,
) -> None:
    n_edges, size, _, n = payoffs.shape
    mean = np.zeros(n, np.float32)
    for e in range(2 * n_edges):
        for k in range(n):
            mean[k] = 0
        for u in range(size):
            sent = messages[e, u]
            for k in range(n):
                sent[k] = -np.inf
            for v in range(size):
                belief, back = beliefs[senders[e], v], before[(e + n_edges) % (2 * n_edges), v]
                payoff = payoffs[e, v, u] if e < n_edges else payoffs[e - n_edges, u, v]
                for k in range(n):
                    offer = belief[k] - back[k] + payoff[k]
                    sent[k] = offer if offer > sent[k] else sent[k]
            _add(mean, sent)
        for u in range(size):
            for k in range(n):
                messages[e, u, k] -= mean[k] / np.float32(size)


@compiled()
def _add(total: np.ndarray, more: np.ndarray) -> None:
    for k in range(len(total)):
        total[k] += more[k]
