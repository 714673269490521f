"""``head(core(relu(first(x))))`` with shared weights, whose twin is ``RNNAgent`` in plain torch.

The weights are those of the layers in order. The outputs are the head's, and the core's features.
"""

from collections.abc import Sequence

import numpy as np

from marl.ops.dense import Layers, spans_of
from marl.ops.gru import GRUPass
from marl.ops.passes import Gradients, Pass, require_shape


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
