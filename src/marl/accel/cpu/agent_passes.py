"""``head(core(relu(first(x))))`` with shared weights, as ``RNNAgent`` computes it.

The weights are those of the layers in order. The outputs are the head's, and the core's features.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from marl.accel.cpu import gru_kernel
from marl.accel.cpu.arrays import empty
from marl.accel.cpu.dense import Layers, spans_of, spans_over
from marl.accel.cpu.gru_kernel import BRIEF, NOWHERE, Order, add_at, gather
from marl.accel.cpu.passes import Gradients, Pass, require_shape
from marl.core.compiled import compiled

Backward = tuple[np.ndarray, np.ndarray | None, list[np.ndarray]]
"""The gradients of x, of h0 and of the weights."""


def require_gru_shapes(x: Any, h0: Any, advance: Any, w_hh: Any) -> None:
    if x.ndim != 4:
        raise ValueError(f"A GRU's inputs are [B, T, A, F], not of shape {tuple(x.shape)}.")
    require_shape("a GRU's state", h0, (len(x), x.shape[2], w_hh.shape[2]))
    require_shape("a GRU's mask", advance, x.shape[:3])
    if len(w_hh) not in (1, x.shape[2]):
        raise ValueError(f"A GRU has weights for {len(w_hh)} agents, not {x.shape[2]}.")


class Recurrence:
    """A GRU, with its weights behind an axis G, on the rows that ``order`` lists."""

    def __init__(self, weights: list[np.ndarray], order: Order, keep: bool) -> None:
        self._weights, self._order, self._keep = weights, order, keep

    def forward(self, rows: np.ndarray, h0: np.ndarray) -> np.ndarray:
        """The states."""
        size = h0.shape[-1]
        w_ih, w_hh, *biases = (w.reshape(len(w), 3, size, -1) for w in self._weights)
        biases = [bias.reshape(-1, 3, 1, size) for bias in biases]
        given = rows, h0.reshape(-1, size), self._order, self._keep
        states, tape = gru_kernel.forward(*given, w_ih, w_hh, *biases)
        self._kept = rows, self._order, states, tape, w_ih, w_hh
        self._h_shape = h0.shape
        return states

    def backward(self, d_states: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The gradients of the rows, of h0 and of the weights. It overwrites ``d_states``."""
        d_rows, d_h0, *d_matrices, sums = gru_kernel.backward(d_states, *self._kept)
        by_gate = *d_matrices, sums[:, :3].copy(), sums.take(gru_kernel.RECURRENT, 1)
        d_weights = [d.reshape(w.shape) for d, w in zip(by_gate, self._weights, strict=True)]
        return d_rows, d_h0.reshape(self._h_shape), d_weights


class GRUPass(Pass):
    """Of ``x``, ``h0`` and ``advance``, with a GRU's weights behind an axis G."""

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        x, h0, advance = inputs
        require_gru_shapes(x, h0, advance, self.weights[1])
        self.order = order = gru_kernel.order_of(advance, len(self.weights[1]))
        self.gru = Recurrence(self.weights, order, self.wanted is not None)
        states = self.gru.forward(_taken(x, order.places), h0)
        self.shape, self.n_states = x.shape, len(states)
        return [_taken(states, order.after).reshape(*x.shape[:3], h0.shape[-1])]

    def backward(self, *d_outputs: np.ndarray) -> tuple[Gradients, list[np.ndarray]]:
        order = self.order
        d_rows, d_h0, d_weights = self.gru.backward(
            _untaken(d_outputs[0], order.after, self.n_states)
        )
        d_x = _untaken(d_rows, order.places, len(order.after))
        return (d_x.reshape(self.shape), d_h0, None), d_weights


class Arranged(NamedTuple):
    """A recurrent agent's inputs, in the GRU's order."""

    order: Order
    x: np.ndarray  # [N, F]
    shown: np.ndarray  # [B T A]: the state that each row's output is of
    first_shown: int


class AgentPass(Pass):
    """Of ``x`` ``[B, T, A, F]``, ``alive``, ``h0`` ``[B, A, H]`` and ``acts`` ``[B, T, A]``.

    Rows at which nobody is alive give zero, and are not read unless someone acts in them.
    """

    n_unread = 1
    arranged: Arranged | None = None  # it may be taken from another pass of the same inputs

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return self.outputs(*inputs), self._features().reshape(*self.shape[:3], -1)

    def outputs(self, *inputs: np.ndarray) -> np.ndarray:
        x, alive, *others = inputs
        require_shape("the agents' inputs", x, (*x.shape[:3], self.weights[0].shape[1]))
        require_shape("the agents' masks", alive, x.shape[:-1])
        self.shape = x.shape
        return self._forward(x, alive.reshape(-1, x.shape[2]), *others).reshape(*alive.shape, -1)

    def backward(self, *d_outputs: np.ndarray | None) -> tuple[Gradients, list[np.ndarray]]:
        assert self.wanted
        d_out, d_read = (None if d is None else d.reshape(-1, d.shape[-1]) for d in d_outputs)
        if d_out is None:
            d_out = np.zeros((math.prod(self.shape[:3]), len(self.weights[-1])), np.float32)
        d_x, d_h0, d_weights = self._backward(d_out, d_read, self.wanted[0])
        return (d_x.reshape(self.shape) if self.wanted[0] else None, None, d_h0, None), d_weights

    @abstractmethod
    def _forward(self, x: np.ndarray, alive: np.ndarray, *others: np.ndarray) -> np.ndarray:
        """``alive`` is ``[B T, A]``. Here and below, results are ``[B T A, ...]``."""

    @abstractmethod
    def _features(self) -> np.ndarray: ...

    @abstractmethod
    def _backward(self, d_out: np.ndarray, d_read: np.ndarray | None, wanted: bool) -> Backward:
        """``d_read`` is from whatever read the features besides the head."""


class FeedForwardPass(AgentPass):
    """The core is a layer and a ReLU."""

    def _forward(self, x: np.ndarray, alive: np.ndarray, *_: np.ndarray) -> np.ndarray:
        spans = spans_of(alive)
        self.body = Layers(self.weights[:4], spans, relu_last=True)
        self.head = Layers(self.weights[4:], spans, relu_last=False)
        self.features = self.body.forward(x.reshape(alive.size, -1))
        return self.head.forward(self.features)

    def _features(self) -> np.ndarray:
        return self.features

    def _backward(self, d_out: np.ndarray, d_read: np.ndarray | None, wanted: bool) -> Backward:
        d, d_head = self.head.backward(d_out, True)
        d_x, d_body = self.body.backward(d if d_read is None else d + d_read, wanted)
        return d_x, None, d_body + d_head


class RecurrentPass(AgentPass):
    """The core is a GRU. All layers work in its order, so only the narrow ends are moved."""

    def _forward(self, x: np.ndarray, alive: np.ndarray, *others: np.ndarray) -> np.ndarray:
        (h0, acts), weights = others, self.weights
        require_gru_shapes(x, h0, acts, weights[3][None])
        if self.arranged is None:
            order = gru_kernel.order_of(acts, 1)
            self.arranged = Arranged(order, _taken(x, order.places), *_shown(order.after, alive))
        order, rows, shown, first_shown = self.arranged
        self.body = Layers(weights[:2], spans_over(0, len(order.places)), relu_last=True)
        self.gru = Recurrence([w[None] for w in weights[2:6]], order, self.wanted is not None)
        self.states = self.gru.forward(self.body.forward(rows), h0)
        self.head = Layers(weights[6:], spans_over(first_shown, len(self.states)), relu_last=False)
        return _taken(self.head.forward(self.states), shown)

    def _features(self) -> np.ndarray:
        assert self.arranged
        return _taken(self.states, self.arranged.order.after)

    def _backward(self, d_out: np.ndarray, d_read: np.ndarray | None, wanted: bool) -> Backward:
        assert self.arranged
        order, _, shown, _ = self.arranged
        d, d_head = self.head.backward(_untaken(d_out, shown, len(self.states)), True)
        if d_read is not None:
            add_at(d_read, order.after, d)
        d, d_h0, d_gru = self.gru.backward(d)
        d, d_body = self.body.backward(d, wanted)
        d_x = _untaken(d, order.places, len(d_out)) if wanted else d
        return d_x, d_h0, d_body + [own[0] for own in d_gru] + d_head


def agent_pass(weights: Sequence[Any]) -> type[AgentPass]:
    """The fourth weight is a GRU's second matrix, or a layer's bias."""
    return RecurrentPass if weights[3].ndim == 2 else FeedForwardPass


def agent_forward(
    weights: list[np.ndarray], learns: bool, *inputs: np.ndarray, arranged: Arranged | None = None
) -> tuple[AgentPass, np.ndarray]:
    """A pass outside autograd, and its outputs."""
    own = agent_pass(weights)(weights, [False] * len(inputs) if learns else None)
    own.arranged = arranged
    return own, own.outputs(*inputs)


@compiled(**BRIEF)
def _shown(after: np.ndarray, alive: np.ndarray) -> tuple[np.ndarray, int]:
    """The state that each row's output is of, and the first of those."""
    shown, n_agents, first = empty((len(after),), np.int64), alive.shape[1], len(after) * 2
    for team in range(len(alive)):
        is_real = False
        for a in range(n_agents):
            is_real |= alive[team, a]
        for row in range(team * n_agents, (team + 1) * n_agents):
            shown[row] = after[row] if is_real else NOWHERE
            if is_real and after[row] < first:
                first = after[row]
    return shown, first


def _taken(source: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Those rows, of all that lie along the leading axes."""
    width = source.shape[-1]
    return gather(source.reshape(-1, width), places, np.empty((len(places), width), np.float32))


def _untaken(d: np.ndarray, places: np.ndarray, n_rows: int) -> np.ndarray:
    """The gradient of what they were taken from."""
    width = d.shape[-1]
    return add_at(d.reshape(-1, width), places, np.zeros((n_rows, width), np.float32))
