"""Layers for acting: one row of each team, with no gradients, compiled for the CPU.

Values lie as ``[G, features, lanes]``, with a lane for each agent that uses the set of weights G.
So the few inputs are transposed and not the many weights, which are read where torch keeps them.
"""

from typing import Any

import numpy as np

from marl.accel.cpu.activations import advance, relu, sigmoid
from marl.accel.cpu.arrays import empty, zeros
from marl.accel.cpu.gru_kernel import BRIEF, F32, FAST
from marl.accel.cpu.matmul import add_product
from marl.core.compiled import compiled


@compiled()
def agent_step(
    weights: tuple[np.ndarray, ...],  # the layers' in order; a GRU has two
    biases: tuple[np.ndarray, ...],
    is_recurrent: bool,
    n_ids: int,
    x: np.ndarray,  # [R, A, F], without the ids
    hidden: np.ndarray,  # [R, A, H]
    acts: np.ndarray,  # [R, A]
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs and the features."""
    lanes = linear(to_lanes(x, len(weights[0]), n_ids), weights[0], biases[0])
    relu((lanes,), (lanes,))
    if is_recurrent:
        lanes = gru(lanes, hidden, acts, weights[1], weights[2], biases[1], biases[2])
    else:
        lanes = linear(lanes, weights[1], biases[1])
        relu((lanes,), (lanes,))
    features = from_lanes(lanes, *acts.shape)
    for i in range(2 + is_recurrent, len(weights)):
        lanes = linear(lanes, weights[i], biases[i])
        if i + 1 < len(weights):
            relu((lanes,), (lanes,))
    return from_lanes(lanes, *acts.shape), features


@compiled()
def gru_step(x: np.ndarray, hidden: np.ndarray, acts: np.ndarray, own: Any) -> np.ndarray:
    """``[R, 1, A, H]``, from a GRU alone with its ``own`` weights and biases."""
    no_ids: Any = np.int64(0)  # for a literal, numba compiles a callee again
    return from_lanes(gru(to_lanes(x, len(own[0]), no_ids), hidden, acts, *own), *acts.shape)


@compiled(inner=True, **FAST)
def to_lanes(x: np.ndarray, n_sets: int, n_ids: int) -> np.ndarray:
    """``[R, A, F]`` to ``[G, F + n_ids, lanes]``. The ids are one-hot, or none."""
    n_rows, n_agents, size = x.shape
    width = n_agents // n_sets
    count = n_rows * width
    lanes = zeros((n_sets, size + n_ids, 4 if count <= 4 else count + -count % 8), F32)
    for row in range(n_rows):
        for a in range(n_agents):
            own = lanes[a // width, :, row * width + a % width]
            for j in range(size):
                own[j] = x[row, a, j]
            if n_ids:
                own[size + a] = 1
    return lanes


@compiled(inner=True, **FAST)
def from_lanes(lanes: np.ndarray, n_rows: int, n_agents: int) -> np.ndarray:
    """``[G, F, lanes]`` to ``[R, 1, A, F]``."""
    width, size = n_agents // len(lanes), lanes.shape[1]
    x = empty((n_rows, 1, n_agents, size), F32)
    for row in range(n_rows):
        for a in range(n_agents):
            own = lanes[a // width, :, row * width + a % width]
            for j in range(size):
                x[row, 0, a, j] = own[j]
    return x


@compiled(inner=True, **FAST)
def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """``weight`` is ``[G, outputs, inputs]`` and ``bias`` ``[G, outputs]``."""
    out = empty((len(x), bias.shape[1], x.shape[2]), F32)
    for g in range(len(x)):
        for j in range(bias.shape[1]):
            for lane in range(x.shape[2]):
                out[g, j, lane] = bias[g, j]
        add_product(weight[g], x[g], out[g])
    return out


@compiled(inner=True, **FAST)
def gru(
    x: np.ndarray,
    hidden: np.ndarray,  # [R, A, H]
    acts: np.ndarray,  # [R, A] bool
    w_ih: np.ndarray,  # [G, 3H, F]
    w_hh: np.ndarray,  # [G, 3H, H]
    b_ih: np.ndarray,  # [G, 3H]
    b_hh: np.ndarray,  # [G, 3H]
) -> np.ndarray:
    """The next state, in lanes."""
    no_ids: Any = np.int64(0)
    before, size = to_lanes(hidden, len(x), no_ids), hidden.shape[2]
    from_input, from_hidden = linear(x, w_ih, b_ih), linear(before, w_hh, b_hh)
    after = empty(before.shape, F32)
    for g in range(len(x)):
        gi, gh = from_input[g], from_hidden[g]
        gates, n = gi[: 2 * size], gi[2 * size :]
        for j in range(gates.size):
            gates.flat[j] += gh.flat[j]
        sigmoid((gates,), (gates,))
        advance((gates, gates[size:], n, gh[2 * size :], before[g]), (n, after[g]))
    width = acts.shape[1] // len(x)
    for row in range(len(acts)):
        for a in range(acts.shape[1]):
            if not acts[row, a]:
                for j in range(hidden.shape[2]):
                    after[a // width, j, row * width + a % width] = hidden[row, a, j]
    return after


@compiled(**BRIEF)
def epsilon_greedy(
    values: np.ndarray, available: np.ndarray, epsilon: float, draws: np.ndarray
) -> np.ndarray:
    """``[R, A]`` choices, from ``values`` ``[R, 1, A, U]`` and their mask ``[R, A, U]``.

    Unless ε is 0, ``draws`` has one number for each agent, and then one for each value.
    """
    n_rows, n_agents, n_actions = available.shape
    chosen = zeros((n_rows, n_agents), np.int64)
    for row in range(n_rows):
        for a in range(n_agents):
            agent, best = row * n_agents + a, -np.inf
            explores = len(draws) and draws[agent] < epsilon
            first = chosen.size + agent * n_actions
            for u in range(n_actions):
                value = draws[first + u] if explores else values[row, 0, a, u]
                # As with argmax, the first NaN wins.
                if available[row, a, u] and not (value <= best or np.isnan(best)):
                    chosen[row, a], best = u, value
    return chosen


@compiled()
def choose(
    logits: np.ndarray, noise: np.ndarray, available: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each branch's best available ``logits + noise``, and the log-probability of them all.

    The three are ``[R, A, choices]``; branch i lies between ``bounds`` i and i + 1. As in
    ``ActionDistribution``, a branch with nothing available is uniform. It takes choice 0.
    """
    n_rows, n_agents, _ = available.shape
    chosen = zeros((n_rows, n_agents, len(bounds) - 1), np.int64)
    log_probs = zeros((n_rows, n_agents), F32)
    for row in range(n_rows):
        for a in range(n_agents):
            for branch in range(len(bounds) - 1):
                start, stop = bounds[branch], bounds[branch + 1]
                best, best_score, top = -1, -np.inf, -np.inf
                for u in range(start, stop):
                    if available[row, a, u]:
                        score, top = (
                            logits[row, a, u] + noise[row, a, u],
                            max(top, logits[row, a, u]),
                        )
                        if best < 0 or score > best_score:
                            best, best_score = u, score
                if best < 0:
                    log_probs[row, a] -= np.log(stop - start)
                    continue
                total = 0.0
                for u in range(start, stop):
                    if available[row, a, u]:
                        total += np.exp(logits[row, a, u] - top)
                chosen[row, a, branch] = best - start
                log_probs[row, a] += logits[row, a, best] - top - np.log(total)
    return chosen, log_probs
