"""``head(core(relu(first(x))))`` with shared weights, as ``RNNAgent`` computes it.

The weights are those of the layers in order. The outputs are the head's, and the core's features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marl.accel.cpu import gru_kernel
from marl.accel.cpu.dense import Layers, spans_of
from marl.accel.cpu.passes import Gradients, Pass, require_shape


def require_gru_shapes(x: Any, h0: Any, advance: Any, w_hh: Any) -> None:
    require_shape("a GRU's state", h0, (len(x), x.shape[2], w_hh.shape[2]))
    require_shape("a GRU's mask", advance, x.shape[:3])
    if len(w_hh) not in (1, x.shape[2]):
        raise ValueError(f"A GRU has weights for {len(w_hh)} agents, not {x.shape[2]}.")


class GRUPass(Pass):
    """Of ``x``, ``h0`` and ``advance``, with a GRU's weights behind an axis G."""

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        x, h0, advance = inputs
        require_gru_shapes(x, h0, advance, self.weights[1])
        self.shapes, size = (x.shape, h0.shape), h0.shape[-1]
        w_ih, w_hh, *biases = (w.reshape(len(w), 3, size, -1) for w in self.weights)
        rows, order = x.reshape(-1, x.shape[-1]), gru_kernel.order_of(advance, len(w_ih))
        start, keep = h0.reshape(-1, size), self.wanted is not None
        biases = [bias.reshape(-1, 3, 1, size) for bias in biases]
        out, states, tape = gru_kernel.forward(rows, start, order, keep, w_ih, w_hh, *biases)
        self.kept = rows, order, states, tape, w_ih, w_hh
        return [out.reshape(*x.shape[:3], size)]

    def backward(self, *d_outputs: np.ndarray) -> tuple[Gradients, list[np.ndarray]]:
        (d_out,), (x_shape, h_shape) = d_outputs, self.shapes
        d_x, d_h0, *d_matrices, sums = gru_kernel.backward(
            d_out.reshape(-1, h_shape[-1]), *self.kept
        )
        by_gate = *d_matrices, sums[:, :3].copy(), sums.take(gru_kernel.RECURRENT, 1)
        d_weights = [d.reshape(w.shape) for d, w in zip(by_gate, self.weights, strict=True)]
        return (d_x.reshape(x_shape), d_h0.reshape(h_shape), None), d_weights


class AgentPass(Pass):
    """Of ``x`` ``[B, T, A, F]``, ``alive``, ``h0`` ``[B, A, H]`` and ``acts`` ``[B, T, A]``.

    The core is a GRU, or else a layer and a ReLU. Rows at which nobody is alive are skipped.
    """

    n_unread = 1

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        (x, alive, h0, acts), weights = inputs, self.weights
        require_shape("the agents' masks", alive, x.shape[:-1])
        spans = spans_of(alive.reshape(-1, alive.shape[-1]))
        is_recurrent = weights[3].ndim == 2  # a GRU's second matrix, or a layer's bias
        self.gru = GRUPass([w[None] for w in weights[2:6]], self.wanted) if is_recurrent else None
        self.body = Layers(weights[: 2 if self.gru else 4], spans, relu_last=True)
        self.head = Layers(weights[6 if self.gru else 4 :], spans, relu_last=False)
        features = self.body.forward(x)
        if self.gru:
            (features,) = self.gru.forward(features, h0, acts)
        self.outputs = self.head.forward(features)
        return self.outputs, features

    def backward(self, *d_outputs: np.ndarray | None) -> tuple[Gradients, list[np.ndarray]]:
        assert self.wanted
        (d_out, d_read), d_h0, d_gru = d_outputs, None, list[np.ndarray]()
        d_out = np.zeros_like(self.outputs) if d_out is None else d_out
        d: Any
        d, d_head = self.head.backward(d_out, True)
        if d_read is not None:  # something besides the head read the features
            d = d + d_read
        if self.gru:
            (d, d_h0, _), d_gru = self.gru.backward(d)
        d_x, d_body = self.body.backward(d, self.wanted[0])
        d_weights = d_body + [own[0] for own in d_gru] + d_head
        return (d_x if self.wanted[0] else None, None, d_h0, None), d_weights


def agent_forward(
    weights: list[np.ndarray], learns: bool, *inputs: np.ndarray
) -> tuple[Pass, np.ndarray]:
    """A pass outside autograd, and its outputs."""
    own = AgentPass(weights, [False] * len(inputs) if learns else None)
    return own, own.forward(*inputs)[0]
