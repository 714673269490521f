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


class FeedForwardPass(Pass):
    """Of ``x`` ``[B, T, A, F]`` and ``real`` ``[B, T, A]``. The core is a layer and a ReLU."""

    n_unread = 1

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        x, real = inputs
        spans = _spans(x, real)
        self.body = Layers(self.weights[:4], spans, relu_last=True)
        self.head = Layers(self.weights[4:], spans, relu_last=False)
        features = self.body.forward(x)
        self.outputs = self.head.forward(features)
        return self.outputs, features

    def backward(self, *d_outputs: np.ndarray | None) -> tuple[Gradients, list[np.ndarray]]:
        assert self.wanted
        d_features, d_head = _through(self.head, self.outputs, *d_outputs)
        d_x, d_body = self.body.backward(d_features, self.wanted[0])
        return (d_x if self.wanted[0] else None, None), d_body + d_head


class RecurrentPass(Pass):
    """Of those, ``h0`` ``[B, A, H]`` and ``advance`` ``[B, T, A]``. The core is a GRU."""

    n_unread = 1

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        x, real, h0, advance = inputs
        spans = _spans(x, real)
        self.first = Layers(self.weights[:2], spans, relu_last=True)
        self.core = GRUPass([weight[None] for weight in self.weights[2:6]], self.wanted)
        self.head = Layers(self.weights[6:], spans, relu_last=False)
        (features,) = self.core.forward(self.first.forward(x), h0, advance)
        self.outputs = self.head.forward(features)
        return self.outputs, features

    def backward(self, *d_outputs: np.ndarray | None) -> tuple[Gradients, list[np.ndarray]]:
        assert self.wanted
        d_features, d_head = _through(self.head, self.outputs, *d_outputs)
        (d_first, d_h0, _), d_core = self.core.backward(d_features)
        assert d_first is not None
        d_x, d_weights = self.first.backward(d_first, self.wanted[0])
        d_weights += [d[0] for d in d_core] + d_head
        return (d_x if self.wanted[0] else None, None, d_h0, None), d_weights


def agent_forward(
    weights: list[np.ndarray],
    learns: bool,
    x: np.ndarray,
    alive: np.ndarray,
    h0: np.ndarray,
    acts: np.ndarray,
) -> tuple[Pass, np.ndarray]:
    """A pass outside autograd, and its outputs. With an empty ``h0`` it is feed-forward."""
    real = alive.any(-1, keepdims=True).repeat(alive.shape[-1], -1)
    kind, inputs = (RecurrentPass, [x, real, h0, acts]) if h0.size else (FeedForwardPass, [x, real])
    own = kind(weights, [False] * len(inputs) if learns else None)
    return own, own.forward(*inputs)[0]


def _spans(x: np.ndarray, real: np.ndarray) -> np.ndarray:
    require_shape("the agents' masks", real, x.shape[:-1])
    return spans_of(real.reshape(-1))


def _through(
    head: Layers, outputs: np.ndarray, *given: np.ndarray | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The features' gradient, through the head and from whatever read them; and the head's."""
    d_outputs, d_read = given
    d, d_head = head.backward(np.zeros_like(outputs) if d_outputs is None else d_outputs, True)
    return d if d_read is None else d + d_read, d_head
