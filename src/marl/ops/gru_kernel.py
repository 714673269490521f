"""A GRU over whole sequences, forward and backward, compiled for the CPU.

Only rows that ``advance`` are computed, so padding and dead agents cost next to nothing.
Shapes: B episodes, T rows, A agents, F inputs, H units, and G sets of weights (1 or A).
"""

import numpy as np

from marl.core.compiled import compiled
from marl.ops.matmul import add_product

F32 = np.float32
FAST = {"fastmath": {"contract", "nsz", "arcp"}}  # NaN must still come through


@compiled(inline="always", **FAST)
def tanh(x: F32) -> F32:
    """tanh(x) = 2t / (1 + t²), where t = tanh(x / 2) = p / q by Lambert's continued fraction.

    The error is that of float32 rounding, and unlike libm's tanh it vectorises.
    """
    y = F32(0.5) * x
    y = F32(4.97) if y > F32(4.97) else y
    y = F32(-4.97) if y < F32(-4.97) else y
    s = y * y
    p = y * (F32(135135) + s * (F32(17325) + s * (F32(378) + s)))
    q = F32(135135) + s * (F32(62370) + s * (F32(3150) + s * F32(28)))
    return F32(2) * p * q / (p * p + q * q)


@compiled(inline="always", **FAST)
def sigmoid(x: F32) -> F32:
    return F32(0.5) + F32(0.5) * tanh(F32(0.5) * x)


@compiled(inline="always", **FAST)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@compiled(inline="always", **FAST)
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(source)):
        target[j] += source[j]


@compiled(**FAST)
def _advancing(advance: np.ndarray, t: int, first: int, width: int, found: np.ndarray) -> int:
    """List in ``found`` the (episode, agent) pairs of one set of weights that advance at t."""
    count = 0
    for b in range(advance.shape[0]):
        for a in range(first, first + width):
            if advance[b, t, a]:
                found[count, 0], found[count, 1] = b, a
                count += 1
    return count


@compiled(**FAST)
def forward(
    x: np.ndarray,  # [B, T, A, F]
    h0: np.ndarray,  # [B, A, H]
    advance: np.ndarray,  # [B, T, A] bool
    out: np.ndarray,  # [B, T, A, H]
    tape: np.ndarray,  # [advancing rows, 4H]: r, z, n and the recurrent part of n; or empty
    w_ih: np.ndarray,  # [G, F, 3H], transposed
    w_hh: np.ndarray,  # [G, H, 3H], transposed
    b_ih: np.ndarray,  # [G, 3H]
    b_hh: np.ndarray,  # [G, 3H]
) -> None:
    n_episodes, n_rows, n_agents, n_inputs = x.shape
    size, width = h0.shape[2], n_agents // len(w_ih)
    most = n_episodes * width
    found = np.empty((most, 2), np.int64)
    inputs, before = np.empty((most, n_inputs), F32), np.empty((most, size), F32)
    from_input, from_hidden = np.empty((most, 3 * size), F32), np.empty((most, 3 * size), F32)
    scratch = np.empty(4 * size, F32)
    taped = 0
    for g in range(len(w_ih)):
        for t in range(n_rows):
            for b in range(n_episodes):
                for a in range(g * width, (g + 1) * width):
                    if not advance[b, t, a]:
                        _copy(out[b, t - 1, a] if t else h0[b, a], out[b, t, a])
            count = _advancing(advance, t, g * width, width, found)
            for i in range(count):
                b, a = found[i, 0], found[i, 1]
                _copy(x[b, t, a], inputs[i])
                _copy(out[b, t - 1, a] if t else h0[b, a], before[i])
                _copy(b_ih[g], from_input[i])
                _copy(b_hh[g], from_hidden[i])
            add_product(inputs[:count], w_ih[g], from_input[:count])
            add_product(before[:count], w_hh[g], from_hidden[:count])
            for i in range(count):
                gates = tape[taped + i] if len(tape) else scratch
                gi, gh, h = from_input[i], from_hidden[i], before[i]
                for j in range(2 * size):
                    gates[j] = sigmoid(gi[j] + gh[j])
                r, z, n = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size]
                gi_n, gh_n = gi[2 * size :], gh[2 * size :]
                _copy(gh_n, gates[3 * size :])
                for j in range(size):
                    n[j] = tanh(gi_n[j] + r[j] * gh_n[j])
                after = out[found[i, 0], t, found[i, 1]]
                for j in range(size):
                    after[j] = n[j] + z[j] * (h[j] - n[j])
            taped += count


@compiled(**FAST)
def backward(
    d_out: np.ndarray,  # [B, T, A, H]
    x: np.ndarray,
    h0: np.ndarray,
    advance: np.ndarray,
    out: np.ndarray,
    d_x: np.ndarray,  # every d_ array from here on starts at zero, and receives a gradient
    d_h: np.ndarray,
    tape: np.ndarray,
    w_ih: np.ndarray,  # [G, 3H, F], as torch keeps it
    w_hh: np.ndarray,  # [G, 3H, H]
    d_w_ih: np.ndarray,
    d_w_hh: np.ndarray,
    d_b_ih: np.ndarray,
    d_b_hh: np.ndarray,
) -> None:
    n_episodes, n_rows, n_agents, n_inputs = x.shape
    size, width = h0.shape[2], n_agents // len(w_ih)
    most = n_episodes * width
    found = np.empty((most, 2), np.int64)
    inputs, before = np.empty((most, n_inputs), F32), np.empty((most, size), F32)
    d_inputs, d_before = np.empty_like(inputs), np.empty_like(before)
    d_gi, d_gh = np.empty((most, 3 * size), F32), np.empty((most, 3 * size), F32)
    one = F32(1)
    taped = len(tape)
    for g in range(len(w_ih) - 1, -1, -1):
        for t in range(n_rows - 1, -1, -1):
            for b in range(n_episodes):
                for a in range(g * width, (g + 1) * width):
                    _add(d_out[b, t, a], d_h[b, a])
            count = _advancing(advance, t, g * width, width, found)
            taped -= count
            for i in range(count):
                b, a = found[i, 0], found[i, 1]
                _copy(x[b, t, a], inputs[i])
                _copy(out[b, t - 1, a] if t else h0[b, a], before[i])
                gates, h, d, d_kept = tape[taped + i], before[i], d_h[b, a], d_before[i]
                r, z = gates[:size], gates[size : 2 * size]
                n, gh_n = gates[2 * size : 3 * size], gates[3 * size :]
                d_r, d_z, d_n = d_gi[i, :size], d_gi[i, size : 2 * size], d_gi[i, 2 * size :]
                d_gh_n = d_gh[i, 2 * size :]
                for j in range(size):
                    d_n[j] = d[j] * (one - z[j]) * (one - n[j] * n[j])
                for j in range(size):
                    d_z[j] = d[j] * (h[j] - n[j]) * z[j] * (one - z[j])
                for j in range(size):
                    d_gh_n[j] = d_n[j] * r[j]
                for j in range(size):
                    d_r[j] = d_gh_n[j] * gh_n[j] * (one - r[j])
                for j in range(size):
                    d_kept[j] = d[j] * z[j]
                _copy(d_gi[i, : 2 * size], d_gh[i])
                _add(d_gi[i], d_b_ih[g])
                _add(d_gh[i], d_b_hh[g])
                d_inputs[i] = 0
            add_product(d_gi[:count], w_ih[g], d_inputs[:count])
            add_product(d_gh[:count], w_hh[g], d_before[:count])
            add_product(d_gi[:count].T, inputs[:count], d_w_ih[g])
            add_product(d_gh[:count].T, before[:count], d_w_hh[g])
            for i in range(count):
                b, a = found[i, 0], found[i, 1]
                _copy(d_inputs[i], d_x[b, t, a])
                _copy(d_before[i], d_h[b, a])
