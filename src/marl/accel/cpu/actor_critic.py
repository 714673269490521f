"""Plans for ``ActorCriticLearner``: each loss with its gradient, and the whole update."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from marl.accel.cpu import layers
from marl.accel.cpu.acting import softmax_bounds
from marl.accel.cpu.agent_passes import agent_forward
from marl.accel.cpu.autograd import with_gradients
from marl.accel.cpu.descent import Descent
from marl.accel.cpu.passes import require_shape
from marl.accel.cpu.policy_gradient import policy_gradient
from marl.accel.cpu.shares import on_each, shares_of, size_of, summed
from marl.accel.cpu.spare_cores import together
from marl.accel.cpu.tensors import array, constants, require_cpu
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.learners.actor_critic import ActorCriticLearner, Estimates, Minibatches
from marl.learners.base import Loss, UpdateResult
from marl.nets.critics.value import StateValue

POLICY_LOSS = Restated(ActorCriticLearner, "policy_loss")
CRITIC_LOSS = Restated(ActorCriticLearner, "critic_loss", "_assess")
STATE_VALUE = Restated(StateValue, "forward", "body_inputs")
UPDATE = Restated(
    ActorCriticLearner,
    *("update", "improve_critic", "improve_policy", "train_critic", "train_policy"),
    *("finish_advantages", "clip_range", "entropy_weight"),
)
MINIBATCH = Restated(EpisodeBatch, "__getitem__", "_is_constant")

Head = Callable[..., tuple[np.ndarray, np.ndarray]]
"""From the mask's count, outputs and fields, to shares of some means and the first's gradient."""


class Rollout(NamedTuple):
    """One network's loss on a batch. Its inputs serve every epoch, as no encoder has weights."""

    weights: list[Tensor]
    inputs: list[np.ndarray]  # x, alive, h0 and acts
    head: Head
    fields: list[np.ndarray]  # the last is the mask
    names: tuple[str, ...]  # of the head's means, the loss first

    def means(self, episodes: Tensor | None) -> tuple[np.ndarray, list[np.ndarray]]:
        """And the weights' gradients."""
        arrays, (x, alive, h0, acts) = [*map(array, self.weights)], self.inputs
        chosen = np.arange(len(x)) if episodes is None else episodes.numpy()
        counted = self.fields[-1][chosen]
        count = max(int(counted.sum()), 1)
        unread = counted[:, ::-1].max(-1).argmax(1)  # the steps after each one's last that counts

        def gradient(share: np.ndarray) -> tuple[np.ndarray, Sequence[np.ndarray]]:
            own, stop = chosen[share], -unread[share].min() or None

            def cut(by_row: np.ndarray) -> np.ndarray:
                return np.ascontiguousarray(by_row[own, :stop])

            network, outputs = agent_forward(arrays, True, cut(x), cut(alive), h0[own], cut(acts))
            means, d_outputs = self.head(count, outputs, *map(cut, self.fields))
            return means, network.backward(d_outputs, None)[1]

        parts = shares_of((len(chosen), *x.shape[1:]), size_of(arrays))
        # Among episodes of like length there is little padding. But two shares must be equal work.
        order = unread.argsort(kind="stable") if len(parts) > 2 else np.arange(len(chosen))
        means, gradients = zip(*on_each(gradient, [(order[part],) for part in parts]), strict=True)
        return np.sum(means, 0), summed(gradients)

    def loss(self) -> Loss:
        means, gradients = self.means(None)
        value, *others = torch.from_numpy(means).unbind()
        terms = {self.names[0]: with_gradients(value, self.weights, gradients)}
        return Loss(terms, dict(zip(self.names[1:], others, strict=True)))

    def improve(
        self, descent: Descent, epochs: Minibatches, norm_name: str, target_kl: float | None
    ) -> dict[str, Tensor]:
        history = []
        for episodes in (episodes for epoch in epochs for episodes in epoch):
            means, gradients = self.means(episodes)
            loss = {self.names[0]: torch.from_numpy(means[:1])}
            norm = descent.step(gradients, loss)
            history.append([*means, float(norm)])
            if target_kl and means[self.names.index("kl")] > target_kl:
                break
        overall = torch.from_numpy(np.mean(history, 0, dtype=np.float32)).unbind()
        return dict(zip((*self.names, norm_name), overall, strict=True))


Reader = Callable[[EpisodeBatch, Estimates], Rollout]


def _policy(witness: Witness, learner: ActorCriticLearner) -> tuple[list[Tensor], Reader]:
    witness.methods(learner, POLICY_LOSS)
    bounds = softmax_bounds(witness, mac := witness.attribute(learner, "mac"))
    weights = require_cpu(witness, layers.controller_weights(witness, mac))

    def read(batch: EpisodeBatch, estimates: Estimates) -> Rollout:
        start, mask = mac.start_of(batch), batch.decision_mask
        alive, acts = (_before_last_rows(own, batch) for own in (batch.alive, batch.acts))
        inputs = mac.batch_inputs(batch, start), alive, start["hidden"], acts
        fields = [batch[name] for name in ("avail_actions", "actions", "log_probs")]
        fields += [estimates.advantages.expand_as(mask), mask]
        terms = float(learner.clip_range()), float(learner.entropy_weight())
        head, names = partial(policy_gradient, bounds, *terms), ("entropy", "kl", "clip_fraction")
        return Rollout(weights, constants(inputs), head, constants(fields), ("pg_loss", *names))

    return weights, read


def _critic(witness: Witness, learner: ActorCriticLearner) -> tuple[list[Tensor], Reader]:
    witness.methods(learner, CRITIC_LOSS)
    settings = witness.attribute(learner, "settings")
    if settings.value_clip or settings.returns.huber_delta:
        raise DeclinedError("none is written for value_clip or huber_delta")
    witness.module(critic := witness.attribute(learner, "critic"), STATE_VALUE)
    layers.require_no_weights(witness, witness.attribute(critic, "inputs"))
    witness.module(body := witness.attribute(critic, "body"), layers.AGENT)
    weights = layers.only_weights_of(witness, critic, layers.shared_weights(witness, body))

    def read(batch: EpisodeBatch, estimates: Estimates) -> Rollout:
        x, filled = critic.body_inputs(batch)
        filled = _before_last_rows(filled, batch)
        memory = torch.empty(len(batch), 0, 0) if estimates.memory is None else estimates.memory
        inputs = constants([x, filled, memory, filled])
        fields = constants([estimates.returns, batch.step_mask.expand_as(estimates.returns)])
        return Rollout(weights, inputs, _squared_error, fields, ("critic_loss",))

    return require_cpu(witness, weights), read


def _before_last_rows(mask: Tensor, batch: EpisodeBatch) -> Tensor:
    """No loss reads an episode's last row, so the network may skip it like padding."""
    return mask & nn.functional.pad(batch["filled"][:, 1:], (0, 0, 0, 1))


def policy_loss(witness: Witness, learner: ActorCriticLearner) -> Kernel:
    _, read = _policy(witness, learner)
    return lambda batch, estimates: read(batch, estimates).loss()


def critic_loss(witness: Witness, learner: ActorCriticLearner) -> Kernel:
    _, read = _critic(witness, learner)
    return lambda batch, estimates: read(batch, estimates).loss()


def update(witness: Witness, learner: ActorCriticLearner) -> Kernel:
    """The critic and the policy at once, and without autograd."""
    witness.methods(learner, UPDATE)
    witness.code(MINIBATCH)
    of_policy, read_policy = _policy(witness, learner)
    of_critic, read_critic = _critic(witness, learner)
    if {*of_policy} & {*of_critic} or learner.critic.judges_actions:
        raise DeclinedError("the policy depends on the critic")
    down_policy = Descent(witness, witness.attribute(learner, "optimiser"), of_policy)
    down_critic = Descent(witness, witness.attribute(learner, "critic_optimiser"), of_critic)

    def at_once(batch: EpisodeBatch, clock: Clock) -> Any:
        given = *batch._data.values(), *learner.mac.initial_state(1).values()
        if any(x.requires_grad for x in given):
            raise DeclinedError("an input needs a gradient")
        down_policy.require_plain()
        down_critic.require_plain()
        settings, (estimates, metrics) = learner.settings, learner.estimate(batch)
        for_critic = learner.shuffle(batch, settings.critic_epochs or settings.epochs)
        for_policy = learner.shuffle(batch, settings.epochs)

        def critic() -> dict[str, Tensor]:
            rollout = read_critic(batch, estimates)
            return rollout.improve(down_critic, for_critic, "critic_grad_norm", None)

        def policy() -> dict[str, Tensor]:
            finished, own = learner.finish_advantages(batch, estimates)
            rollout = read_policy(batch, finished)
            return rollout.improve(down_policy, for_policy, "grad_norm", settings.target_kl) | own

        one, other = together(critic, policy)
        return UpdateResult(metrics | one | other)

    return at_once


def _squared_error(
    count: int, values: np.ndarray, returns: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    errors, own = np.zeros_like(values), values[:, :-1, :, 0]
    require_shape("the critic's values", own, returns.shape)
    np.subtract(own, returns, out=errors[:, :-1, :, 0], where=mask)
    return np.square(errors).reshape(-1).sum(keepdims=True) / count, errors * (2 / count)
