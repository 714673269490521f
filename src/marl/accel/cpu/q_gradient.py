"""Q-learning's whole gradient for some episodes, with no autograd. See ``QLearner.action_loss``.

B episodes, T rows, A agents, U actions; K is 1 under a mixer, and otherwise A.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl.accel.cpu.agent_passes import agent_forward
from marl.accel.cpu.arrays import empty, zeros
from marl.accel.cpu.gru_kernel import BRIEF, F32
from marl.accel.cpu.passes import Gradients, Pass, require_shape
from marl.core.compiled import compiled


class Weights(NamedTuple):
    agent: list[np.ndarray]
    mixer: list[np.ndarray]


class Method(NamedTuple):
    online: Weights
    target: Weights
    mixer: type[Pass] | None
    double_q: bool
    td_lambda: float


class Rows(NamedTuple):
    x: np.ndarray  # [B, T, A, F]
    h0: np.ndarray  # [B, A, H]; H is 0 for a feed-forward agent
    state: np.ndarray  # [B, T, S]
    filled: np.ndarray  # [B, T, 1]
    alive: np.ndarray  # [B, T, A]
    acts: np.ndarray  # [B, T, A]
    available: np.ndarray  # [B, T, A, U]
    actions: np.ndarray  # [B, T, A]
    rewards: np.ndarray  # [B, T - 1, 1 or K]
    discounts: np.ndarray  # [B, T - 1, 1]
    mask: np.ndarray  # [B, T - 1, K]
    emphasis: np.ndarray  # [B]: the loss is Σ emphasis (Q - y)² over the mask


class SumPass(Pass):
    """VDN's mixer, with the inputs of ``QMixPass``."""

    def forward(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        self.n_agents = inputs[0].shape[-1]
        return [inputs[0].sum(-1, keepdims=True)]

    def backward(self, *d_outputs: np.ndarray) -> tuple[Gradients, list[np.ndarray]]:
        return (d_outputs[0].repeat(self.n_agents, -1), None, None), []


def q_gradient(method: Method, rows: Rows) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each episode's sums ``[B, 4]`` of the loss, |Q - y|, Q and y; and the weights' gradients."""
    inputs = rows.x, rows.alive, rows.h0, rows.acts
    agent, target_values = agent_forward(method.target.agent, False, *inputs)
    arranged = agent.arranged
    del agent  # so that the next pass finds its memory still in the cache
    agent, values = agent_forward(method.online.agent, True, *inputs, arranged=arranged)
    require_shape("the agents' values", values, rows.available.shape)
    require_shape("the target agents' values", target_values, rows.available.shape)
    judged = values if method.double_q else target_values
    taken, q, v = _choose(values, target_values, judged, rows)

    if method.mixer is None:
        sums, d_q = _errors(q, v, rows, method.td_lambda, True)
        d_mixer: Sequence[np.ndarray] = []
    else:
        (v,) = method.mixer(method.target.mixer, None).forward(v, rows.state, rows.filled)
        mixer = method.mixer(method.online.mixer, (True, False, False))
        (q,) = mixer.forward(q, rows.state, rows.filled)
        sums, d_total = _errors(q, v, rows, method.td_lambda, False)
        (d_utilities, *_), d_mixer = mixer.backward(d_total)
        assert d_utilities is not None
        d_q = d_utilities
    _, d_agent = agent.backward(_unchoose(d_q * rows.alive, taken, values.shape[-1]), None)
    return sums, [*d_agent, *d_mixer]


@compiled(**BRIEF)
def _choose(
    values: np.ndarray, target_values: np.ndarray, judged: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``[B, T, A]``: the actions taken, their utilities, and the targets' of the greedy ones."""
    shape, available = rows.actions.shape, rows.available
    taken, q, v = empty(shape, np.int64), empty(shape, F32), empty(shape, F32)
    for b, t, a in np.ndindex(shape):
        greedy, best = 0, F32(-np.inf)
        for u in range(values.shape[3]):
            value = judged[b, t, a, u] if available[b, t, a, u] else F32(-np.inf)
            wins = (value > best) | np.isnan(value)  # so that divergence is seen
            greedy, best = (u, value) if wins else (greedy, best)
        action = taken[b, t, a] = rows.actions[b, t, a] if rows.acts[b, t, a] else greedy
        if not 0 <= action < values.shape[3]:
            raise ValueError("The batch holds an action that the agents don't have.")
        q[b, t, a] = values[b, t, a, action] * rows.alive[b, t, a]
        v[b, t, a] = target_values[b, t, a, greedy] * rows.alive[b, t, a]
    return taken, q, v


def _unchoose(d_q: np.ndarray, taken: np.ndarray, n_actions: int) -> np.ndarray:
    d_values = np.zeros((*taken.shape, n_actions), F32)
    d_values.ravel()[np.arange(0, d_values.size, n_actions) + taken.ravel()] = d_q.ravel()
    return d_values


@compiled(**BRIEF)
def _errors(
    q: np.ndarray, v: np.ndarray, rows: Rows, td_lambda: float, per_agent: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The sums, and the gradient of ``q`` ``[B, T, K]``. y is ``lambda_returns`` of ``v``."""
    n_episodes, n_rows, n_values = q.shape
    sums, d_q = zeros((n_episodes, 4), np.float64), zeros(q.shape, F32)
    for b, k in np.ndindex(n_episodes, n_values):
        y, emphasis = 0.0, rows.emphasis[b]
        for t in range(n_rows - 2, -1, -1):
            carried = 1.0 if per_agent and not rows.acts[b, t + 1, k] else td_lambda
            carried *= t + 2 < n_rows and rows.filled[b, t + 2, 0]
            later = (1 - carried) * v[b, t + 1, k] + carried * y
            y = rows.rewards[b, t, k % rows.rewards.shape[2]] + rows.discounts[b, t, 0] * later
            if rows.mask[b, t, k]:
                error = q[b, t, k] - y
                d_q[b, t, k] = 2 * emphasis * error
                for i, term in enumerate((emphasis * error**2, abs(error), 1.0 * q[b, t, k], y)):
                    sums[b, i] += term
    return sums, d_q
