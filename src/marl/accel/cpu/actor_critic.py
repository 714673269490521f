"""Plans for ``ActorCriticLearner``: each loss with its gradient, and both at once on two cores."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from marl.accel.cpu import layers
from marl.accel.cpu.acting import softmax_bounds
from marl.accel.cpu.agent_passes import agent_forward
from marl.accel.cpu.passes import (
    array,
    halves,
    on_each,
    require_cpu,
    require_shape,
    summed,
    with_gradients,
)
from marl.accel.cpu.policy_gradient import policy_gradient
from marl.accel.cpu.second_core import both
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.learners.actor_critic import ActorCriticLearner, Estimates
from marl.learners.base import Loss, UpdateResult
from marl.learners.optimiser import Optimiser
from marl.nets.critics.value import StateValue

POLICY_LOSS = Restated(ActorCriticLearner, "policy_loss")
CRITIC_LOSS = Restated(ActorCriticLearner, "critic_loss", "_assess")
STATE_VALUE, STEP = Restated(StateValue, "forward", "body_inputs"), Restated(Optimiser, "step")
UPDATE = Restated(
    ActorCriticLearner,
    *("update", "improve_critic", "improve_policy", "train_critic", "train_policy"),
    *("finish_advantages", "clip_range", "entropy_weight"),
)

Head = Callable[..., tuple[np.ndarray, np.ndarray]]
"""From the mask's count, outputs and fields, to shares of some means and the first's gradient."""


def policy_loss(witness: Witness, learner: ActorCriticLearner) -> Kernel:
    witness.methods(learner, POLICY_LOSS)
    bounds = softmax_bounds(witness, mac := witness.attribute(learner, "mac"))
    weights = require_cpu(witness, layers.controller_weights(witness, mac))

    def loss(batch: EpisodeBatch, estimates: Estimates) -> Loss:
        start, mask = mac.start_of(batch), batch.decision_mask
        inputs = mac.batch_inputs(batch, start), batch.alive, start["hidden"], batch.acts
        fields = [batch[name] for name in ("avail_actions", "actions", "log_probs")]
        fields += [estimates.advantages.expand_as(mask), mask]
        terms = float(learner.clip_range()), float(learner.entropy_weight())
        value, *means = _means(weights, inputs, partial(policy_gradient, bounds, *terms), fields)
        names = "entropy", "kl", "clip_fraction"
        return Loss({"pg_loss": value}, dict(zip(names, means, strict=True)))

    return loss


def critic_loss(witness: Witness, learner: ActorCriticLearner) -> Kernel:
    witness.methods(learner, CRITIC_LOSS)
    settings = witness.attribute(learner, "settings")
    if settings.value_clip or settings.returns.huber_delta:
        raise DeclinedError("none is written for value_clip or huber_delta")
    witness.module(critic := witness.attribute(learner, "critic"), STATE_VALUE)
    layers.require_no_weights(witness, witness.attribute(critic, "inputs"))
    witness.module(body := witness.attribute(critic, "body"), layers.AGENT)
    weights = layers.only_weights_of(witness, critic, layers.shared_weights(witness, body))
    require_cpu(witness, weights)

    def loss(batch: EpisodeBatch, estimates: Estimates) -> Loss:
        x, filled = critic.body_inputs(batch)
        memory = torch.empty(len(batch), 0, 0) if estimates.memory is None else estimates.memory
        fields = estimates.returns, batch.step_mask.expand_as(estimates.returns)
        (value,) = _means(weights, (x, filled, memory, filled), _squared_error, fields)
        return Loss({"critic_loss": value}, {})

    return loss


def update(witness: Witness, learner: ActorCriticLearner) -> Kernel:
    """Only code that is as shipped surely shares nothing between the critic and the policy."""
    witness.methods(learner, UPDATE)
    policy_loss(witness, learner)
    critic_loss(witness, learner)
    optimisers = [witness.attribute(learner, n) for n in ("optimiser", "critic_optimiser")]
    for optimiser in optimisers:
        witness.methods(optimiser, STEP)
        if type(witness.attribute(optimiser, "torch")) not in vars(torch.optim).values():
            raise DeclinedError("the optimiser is not one of torch's")
    shared = set(learner.mac.parameters()) & set(learner.critic.parameters())
    if shared or learner.critic.judges_actions:
        raise DeclinedError("the policy depends on the critic")

    def at_once(batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        settings, (estimates, metrics) = learner.settings, learner.estimate(batch)
        for_critic = learner.shuffle(batch, settings.critic_epochs or settings.epochs)
        for_policy = learner.shuffle(batch, settings.epochs)
        of_critic, of_policy = both(
            partial(learner.improve_critic, batch, estimates, for_critic),
            partial(learner.improve_policy, batch, estimates, for_policy),
        )
        return UpdateResult(metrics | of_critic | of_policy)

    return at_once


def _squared_error(
    count: int, values: np.ndarray, returns: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    errors, own = np.zeros_like(values), values[:, :-1, :, 0]
    require_shape("the critic's values", own, returns.shape)
    np.subtract(own, returns, out=errors[:, :-1, :, 0], where=mask)
    return np.square(errors).reshape(-1).sum(keepdims=True) / count, errors * (2 / count)


def _means(
    weights: list[Tensor], inputs: Sequence[Tensor], head: Head, fields: Sequence[Tensor]
) -> list[Tensor]:
    """Those of ``head`` on an agent's outputs. The last of ``fields`` is the mask."""
    arrays, given, read = ([*map(array, tensors)] for tensors in (weights, inputs, fields))
    count = max(int(read[-1].sum()), 1)

    def gradient(half: slice) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        network, outputs = agent_forward(arrays, True, *(x[half] for x in given))
        means, d_outputs = head(count, outputs, *(x[half] for x in read))
        return means, network.backward(d_outputs, None)[1]

    shares = [(half,) for half in halves(given[0].shape, weights)]
    means, gradients = zip(*on_each(gradient, shares), strict=True)
    value, *others = torch.from_numpy(np.sum(means, 0)).unbind()
    return [with_gradients(value, weights, summed(gradients)), *others]
