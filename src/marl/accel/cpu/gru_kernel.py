"""A GRU over whole sequences, forward and backward, compiled for the CPU.

Only rows that ``advance`` are computed, so padding and dead agents cost next to nothing.
Shapes: B episodes, T rows, A agents, F inputs, H units, and G sets of weights (1 or A).
"""

from typing import Any, NamedTuple

import numpy as np

from marl.accel.cpu.activations import advance, retreat, sigmoid
from marl.accel.cpu.arrays import empty, zeros
from marl.accel.cpu.matmul import (
    add_product,
    add_rows,
    columns_of,
    product,
    rows_of,
    transpose,
    turned,
)
from marl.core.compiled import compiled

F32 = np.float32
FAST: dict[str, Any] = {"fastmath": {"contract", "nsz", "arcp"}}  # NaN must still come through
BRIEF: dict[str, Any] = {"nogil": False}  # to get Python's lock back would take longer
CHUNK_ROWS = 128  # products that need not wait for the last time take up to so many rows at once
NOWHERE = -1
RECURRENT = (0, 1, 3)  # the tape's planes that W_hr h, W_hz h and W_hn h went into


class Order(NamedTuple):
    """The N rows that advance, by set of weights and then by time. Each makes a new *state*.

    States are ``[B A + N, H]``: the initial ones, and then the new ones in this order.
    """

    places: np.ndarray  # [N]: each row's place among all B T A
    before: np.ndarray  # [N]: the state that it advances from
    after: np.ndarray  # [B T A]: for every row, the state after it
    bounds: np.ndarray  # [G, T + 1]: where the rows of each time start


@compiled(**BRIEF)
def order_of(advances: np.ndarray, n_sets: int) -> Order:
    n_episodes, n_times, n_agents = advances.shape
    places, before = empty((advances.size,), np.int64), empty((advances.size,), np.int64)
    after, latest = empty((advances.size,), np.int64), empty((n_episodes * n_agents,), np.int64)
    for agent in range(len(latest)):
        latest[agent] = agent
    bounds = empty((n_sets, n_times + 1), np.int64)
    count, width = 0, n_agents // n_sets
    for g in range(n_sets):
        for t in range(n_times):
            bounds[g, t] = count
            for b in range(n_episodes):
                for a in range(g * width, (g + 1) * width):
                    place, agent = (b * n_times + t) * n_agents + a, b * n_agents + a
                    if advances[b, t, a]:
                        places[count], before[count] = place, latest[agent]
                        latest[agent] = len(latest) + count
                        count += 1
                    after[place] = latest[agent]
        bounds[g, n_times] = count
    return Order(places[:count], before[:count], after, bounds)


@compiled(**FAST)
def forward(
    x: np.ndarray,  # [N, F], in that order
    h0: np.ndarray,  # [B A, H]
    order: Order,
    keep: bool,
    w_ih: np.ndarray,  # [G, 3, H, F], for the gates r, z and n
    w_hh: np.ndarray,  # [G, 3, H, H]
    b_ih: np.ndarray,  # [G, 3, 1, H]
    b_hh: np.ndarray,  # [G, 3, 1, H]
) -> tuple[np.ndarray, np.ndarray]:
    """The states; and a tape, if it is to ``keep`` one.

    The tape is ``[4, N, H]``: r, z, n, and n's recurrent part.
    """
    size, most = h0.shape[1], max(CHUNK_ROWS, len(h0))
    states, before = empty((len(h0) + len(x), size), F32), empty((len(h0), size), F32)
    # An odd number of rows, so that the planes compete less for the same cache lines.
    tape = empty((4, (len(x) if keep else most) | 1, size), F32)
    offsets = empty((3, 1, size), F32)
    for j in range(h0.size):
        states.flat[j] = h0.flat[j]
    for g in range(len(w_ih)):
        bounds = order.bounds[g]
        from_input = [columns_of(w_ih[g, k], size) for k in range(3)]
        from_hidden = [columns_of(w_hh[g, k], size) for k in range(3)]
        for j in range(3 * size):  # r and z take both of their biases at once
            offsets.flat[j] = b_ih[g].flat[j] + (b_hh[g].flat[j] if j < 2 * size else F32(0))
        last = 0
        while last < len(bounds) - 1:
            first = last
            while last < len(bounds) - 1 and bounds[last + 1] - bounds[first] <= most:
                last += 1
            start, stop = bounds[first], bounds[last]
            shift = 0 if keep else start
            for k in range(3):
                gate = tape[k][start - shift : stop - shift]
                product(x[start:stop], from_input[k], offsets[k], gate)
            for t in range(first, last):
                start, stop = bounds[t], bounds[t + 1]
                h = _rows_at(states, order.before[start:stop], before)
                r, z, n, recurrent = _planes(tape, start - shift, stop - shift)
                for k, gate in enumerate((r, z)):
                    add_product(h, from_hidden[k], gate)
                    sigmoid((gate,), (gate,))
                product(h, from_hidden[2], b_hh[g, 2], recurrent)
                advance((r, z, n, recurrent, h), (n, states[len(h0) + start : len(h0) + stop]))
    return states, tape


@compiled(**FAST)
def backward(
    d_states: np.ndarray,  # it is added to
    x: np.ndarray,
    order: Order,
    states: np.ndarray,
    tape: np.ndarray,
    w_ih: np.ndarray,
    w_hh: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The gradients of x, h0, W_ih and W_hh, and of each plane's bias ``[G, 4, 1, H]``."""
    n_initial, size, n_inputs = len(states) - len(x), states.shape[1], x.shape[1]
    most, zero = max(CHUNK_ROWS, n_initial), zeros((1, n_inputs), F32)
    d_w_ih, d_w_hh = empty(w_ih.shape, F32), empty(w_hh.shape, F32)
    d_x, d_biases = empty((len(x), n_inputs), F32), zeros((len(w_ih), 4, 1, size), F32)
    before, d_tape, d_before = (
        empty((most, size), F32),
        empty((4, most | 1, size), F32),
        empty((n_initial, size), F32),
    )
    for g in range(len(w_ih)):
        bounds, d_from_input = order.bounds[g], zeros((3, n_inputs, size), F32)
        first, d_from_hidden = len(bounds) - 1, zeros((3, size, size), F32)
        to_input = [rows_of(w_ih[g, k]) for k in range(3)]
        to_hidden = [rows_of(w_hh[g, k]) for k in range(3)]
        while first and _is_zero(
            d_states[n_initial + bounds[first - 1] : n_initial + bounds[first]]
        ):
            first -= 1  # as at the last row, which only targets read
        for j in range(bounds[first] * n_inputs, bounds[-1] * n_inputs):
            d_x.flat[j] = 0
        while first:
            last = first
            while first and bounds[last] - bounds[first - 1] <= most:
                first -= 1
            shift, end = bounds[first], bounds[last]
            h = _rows_at(states, order.before[shift:end], before)
            for t in range(last - 1, first - 1, -1):
                start, stop = bounds[t], bounds[t + 1]
                d_gates, d_h = (
                    _planes(d_tape, start - shift, stop - shift),
                    d_before[: stop - start],
                )
                d, own = d_states[n_initial + start : n_initial + stop], h[start - shift :]
                retreat((d, own, *_planes(tape, start, stop)), (*d_gates, d_h))
                for k in range(3):
                    add_product(d_gates[RECURRENT[k]], to_hidden[k], d_h)
                add_at(d_h, order.before[start:stop], d_states)
            d_gates, d_rows = _planes(d_tape, 0, end - shift), d_x[shift:end]
            x_columns, h_columns = turned(x[shift:end], d_gates[0]), turned(h, d_gates[0])
            for k in range(3):
                add_product(h_columns, d_gates[RECURRENT[k]], d_from_hidden[k])
                product(d_gates[k], to_input[k], d_rows if k else zero, d_rows)
                add_product(x_columns, d_gates[k], d_from_input[k])
            for k in range(4):
                add_rows(d_gates[k], d_biases[g, k])
        for k in range(3):
            transpose(d_from_input[k], d_w_ih[g, k])
            transpose(d_from_hidden[k], d_w_hh[g, k])
    return d_x, d_states[:n_initial], d_w_ih, d_w_hh, d_biases


@compiled(inner=True, forceinline=True)
def _planes(tape: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, ...]:
    return tape[0][start:stop], tape[1][start:stop], tape[2][start:stop], tape[3][start:stop]


@compiled(inner=True)
def _is_zero(rows: np.ndarray) -> bool:
    count = 0
    for j in range(rows.size):
        count += rows.flat[j] != 0
    return not count


@compiled(inner=True)
def _rows_at(source: np.ndarray, places: np.ndarray, room: np.ndarray) -> np.ndarray:
    """``gather``, but a view where they lie in a row, as they do while every agent acts."""
    first = places[0] if len(places) else 0
    for i in range(len(places)):
        if places[i] != first + i:
            return gather(source, places, room)
    return source[first : first + len(places)]


@compiled(**BRIEF)
def gather(source: np.ndarray, places: np.ndarray, room: np.ndarray) -> np.ndarray:
    """``source[places]``, written into the first rows of ``room``. ``NOWHERE`` gives zeros."""
    for i in range(len(places)):
        place = places[i]
        if place == NOWHERE:
            for j in range(source.shape[1]):
                room[i, j] = 0
        else:
            for j in range(source.shape[1]):
                room[i, j] = source[place, j]
    return room[: len(places)]


@compiled(**BRIEF)
def add_at(rows: np.ndarray, places: np.ndarray, target: np.ndarray) -> np.ndarray:
    """``target[places] += rows``, with repeats, and but for those that go ``NOWHERE``."""
    for i in range(len(places)):
        place = places[i]
        if place != NOWHERE:
            for j in range(rows.shape[1]):
                target[place, j] += rows[i, j]
    return target
