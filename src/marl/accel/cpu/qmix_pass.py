"""``QMixer``, compiled for the CPU."""

from collections.abc import Sequence

import numpy as np

from marl.accel.cpu.activations import elu
from marl.accel.cpu.arrays import empty, zeros
from marl.accel.cpu.dense import Branches, spans_of
from marl.accel.cpu.gru_kernel import F32, FAST
from marl.accel.cpu.passes import Gradients, Pass, require_shape
from marl.core.compiled import compiled

SUMS = {"fastmath": FAST["fastmath"] | {"reassoc"}}  # in any order, so they vectorise


class QMixPass(Pass):
    """Of ``utilities`` ``[B, T, A]``, ``state`` ``[B, T, S]`` and ``real`` ``[B, T, 1]``.

    The weights are those of the hypernetworks for W1 and w2, which are equally deep; then of b1,
    which is one layer, and of V, which is two.
    """

    n_unread, is_per_team = 1, True

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        utilities, state, real = inputs
        require_shape("the batch's 'filled'", real, (*state.shape[:2], 1))
        self.real, w, depth = real.reshape(-1), self.weights, (len(self.weights) - 6) // 2
        spans, self.shape = spans_of(real.reshape(-1, 1)), utilities.shape
        self.nets = Branches([w[:depth], w[depth:-6], w[-6:-4], w[-4:]], spans)
        w1, w2, b1, v = self.nets.forward(state.reshape(len(self.real), -1))
        n_agents = w1.shape[1] // w2.shape[1]
        require_shape("the mixer's utilities", utilities, (*state.shape[:2], n_agents))
        require_shape("the mixer's b1", b1, w2.shape)
        self.terms = utilities.reshape(len(v), -1), w1.reshape(len(v), -1, w2.shape[1]), w2
        total, self.hidden = _mix(self.real, *self.terms, b1, v)
        return [total.reshape(real.shape)]

    def backward(self, *d_outputs: np.ndarray) -> tuple[Gradients, list[np.ndarray]]:
        assert self.wanted
        d_total, wanted = d_outputs[0].reshape(-1, 1), self.wanted[1]
        d_utilities, d_w1, d_w2, d_b1 = _unmix(d_total, self.real, *self.terms, self.hidden)
        given = d_w1.reshape(len(d_w1), -1), d_w2, d_b1, d_total
        by_net, d_weights = self.nets.backward(given, wanted)
        d_state = np.sum(by_net, 0).reshape(*self.shape[:2], -1) if wanted else None
        return (d_utilities.reshape(self.shape), d_state, None), d_weights


@compiled(**SUMS)
def _mix(
    real: np.ndarray,  # [N]
    q: np.ndarray,  # [N, A]
    w1: np.ndarray,  # [N, A, M]
    w2: np.ndarray,  # [N, M]
    b1: np.ndarray,  # [N, M]
    v: np.ndarray,  # [N, 1]
) -> tuple[np.ndarray, np.ndarray]:
    """``elu(q |W1| + b1) · |w2| + V``, and the first factor."""
    total, hidden = zeros((len(q),), F32), b1.copy()
    for row in range(len(q)):
        if not real[row]:
            continue
        h, value = hidden[row], v[row, 0]
        for a in range(q.shape[1]):
            utility, weights = q[row, a], w1[row, a]
            for j in range(len(h)):
                h[j] += utility * abs(weights[j])
        elu((h,), (h,))
        for j in range(len(h)):
            value += h[j] * abs(w2[row, j])
        total[row] = value
    return total, hidden


@compiled(inner=True, forceinline=True, **FAST)
def _sign(x: F32) -> F32:
    return F32(x > 0) - F32(x < 0)


@compiled(**SUMS)
def _unmix(
    d_total: np.ndarray,
    real: np.ndarray,
    q: np.ndarray,
    w1: np.ndarray,
    w2: np.ndarray,
    hidden: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of q, W1, w2 and b1. All but the first are unset in the padding."""
    d_q, d_w1 = zeros(q.shape, F32), empty(w1.shape, F32)
    d_w2, d_b1 = empty(w2.shape, F32), empty(w2.shape, F32)
    for row in range(len(q)):
        if not real[row]:
            continue
        d, h, last, d_last, d_h = d_total[row, 0], hidden[row], w2[row], d_w2[row], d_b1[row]
        for j in range(len(h)):
            d_last[j] = d * h[j] * _sign(last[j])
        for j in range(len(h)):
            d_h[j] = d * abs(last[j]) * (h[j] + F32(1) if h[j] < 0 else F32(1))
        for a in range(q.shape[1]):
            utility, weights, d_weights, total = q[row, a], w1[row, a], d_w1[row, a], F32(0)
            for j in range(len(h)):
                d_weights[j] = d_h[j] * utility * _sign(weights[j])
            for j in range(len(h)):
                total += d_h[j] * abs(weights[j])
            d_q[row, a] = total
    return d_q, d_w1, d_w2, d_b1
