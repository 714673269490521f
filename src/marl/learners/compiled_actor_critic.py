"""``ActorCriticLearner``'s steps in kernels, where its networks are the usual ones.

The inputs are made once for all epochs, which is right because no encoder has weights here.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from marl.controllers.stochastic import StochasticController
from marl.core.batch import EpisodeBatch
from marl.learners.optimiser import Optimiser, step_along
from marl.learners.usual import is_fixed, is_just, trains_just
from marl.nets.agents import shared_weights
from marl.nets.critics.value import StateValue
from marl.nets.layers import is_hooked
from marl.ops.agent_passes import agent_forward
from marl.ops.passes import array, halves, on_each, require_shape, summed
from marl.ops.policy_loss import PolicyLoss, policy_gradient

if TYPE_CHECKING:
    from marl.learners.actor_critic import ActorCriticLearner, Estimates

Step = Callable[[Tensor | None], dict[str, Tensor]]
"""Trains on the given episodes, or on all, and returns metrics."""

Loss = Callable[..., tuple[np.ndarray, np.ndarray]]
"""From the mask's count, outputs and fields, to shares of some means and the first's gradient."""


def policy_step(
    learner: "ActorCriticLearner", batch: EpisodeBatch, estimates: "Estimates"
) -> Step | None:
    """The twin of ``train_policy``, or None if only that will do."""
    mac, settings = learner.mac, learner.settings
    if not (is_just(StochasticController, mac, "unroll", "distribution") and mac.is_plain_softmax):
        return None
    weights = shared_weights(mac.agent)
    if not (weights and is_fixed(mac.encoder) and trains_just(learner.optimiser, weights)):
        return None
    start = mac.start_of(batch)
    inputs = mac.batch_inputs(batch, start), batch.alive, start["hidden"], batch.acts
    fields = [batch[name] for name in ("avail_actions", "actions", "log_probs")]
    fields += [estimates.advantages, batch.decision_mask]
    loss = partial(
        policy_gradient,
        mac.spec.actions.branches,
        settings.eps_clip or math.inf,
        settings.entropy_coef,
    )
    names = "pg_loss", *PolicyLoss._fields[1:], "grad_norm"
    return _step(learner.optimiser, weights, inputs, loss, fields, names)


def critic_step(
    learner: "ActorCriticLearner", batch: EpisodeBatch, estimates: "Estimates"
) -> Step | None:
    """The twin of ``train_critic``, or None if only that will do."""
    critic, optimiser = learner.critic, learner.critic_optimiser
    if not isinstance(critic, StateValue) or type(critic).forward is not StateValue.forward:
        return None
    weights = None if is_hooked(critic) else shared_weights(critic.body)
    if not (weights and is_fixed(critic.inputs) and trains_just(optimiser, weights)):
        return None
    x, filled = critic.body_inputs(batch)
    memory = torch.empty(len(batch), 0, 0) if estimates.memory is None else estimates.memory
    fields = estimates.returns, batch.step_mask.expand_as(estimates.returns)
    names = "critic_loss", "critic_grad_norm"
    return _step(optimiser, weights, (x, filled, memory, filled), _squared_error, fields, names)


def _squared_error(
    count: int, values: np.ndarray, returns: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    errors, own = np.zeros_like(values), values[:, :-1, :, 0]
    require_shape("the critic's values", own, returns.shape)
    np.subtract(own, returns, out=errors[:, :-1, :, 0], where=mask)
    return np.square(errors).reshape(-1).sum(keepdims=True) / count, errors * (2 / count)


def _step(
    optimiser: Optimiser,
    weights: list[Tensor],
    inputs: Sequence[Tensor],
    loss: Loss,
    fields: Sequence[Tensor],
    names: Sequence[str],
) -> Step:
    """The last of ``fields`` is the mask. ``names`` are the means', then the gradient norm's."""
    given, read = [*map(array, inputs)], [*map(array, fields)]
    counts = read[-1].sum((1, 2))

    def gradient(episodes: Any, count: int) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        arrays = [*map(array, weights)]
        network, outputs = agent_forward(arrays, True, *(x[episodes] for x in given))
        means, d_outputs = loss(count, outputs, *(x[episodes] for x in read))
        return means, network.backward(d_outputs, None)[1]

    def step(chosen: Tensor | None) -> dict[str, Tensor]:
        episodes = np.arange(len(counts)) if chosen is None else chosen.numpy()
        count = max(int(counts[episodes].sum()), 1)
        shape = len(episodes), *given[0].shape[1:]
        shares = [
            (half if chosen is None else episodes[half], count) for half in halves(shape, weights)
        ]
        means, gradients = zip(*on_each(gradient, shares), strict=True)
        metrics = torch.from_numpy(np.sum(means, 0)).unbind()
        norm = step_along(optimiser, {names[0]: metrics[0]}, weights, summed(gradients))
        return dict(zip(names, (*metrics, norm), strict=True))

    return step
