"""Plans for ``QLearner``: its loss with the gradient, and the whole update.

Each share of the batch goes forward and back by itself, and meets the others only once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl.accel.cpu import layers
from marl.accel.cpu.autograd import with_gradients
from marl.accel.cpu.descent import Descent
from marl.accel.cpu.passes import Pass, require_shape
from marl.accel.cpu.q_gradient import Method, Rows, SumPass, Weights, q_gradient
from marl.accel.cpu.qmix_pass import QMixPass
from marl.accel.cpu.shares import on_each, shares_of, size_of, summed
from marl.accel.cpu.tensors import Views, constants, require_cpu
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.learners.base import UpdateResult
from marl.learners.q_learner import QLearner
from marl.learners.returns import Returns, TDLoss
from marl.nets.extras import Extras
from marl.nets.mixers.qmix import QMixer
from marl.nets.mixers.vdn import VDNMixer

LOSS = Restated(QLearner, "action_loss", "lambdas", "taken")
RETURNS = Restated(Returns, "td_lambda", "discounts", "raw", "scaled")
STEPS, VDN = Restated(EpisodeBatch, "real_steps"), Restated(VDNMixer, "forward")
UPDATE = Restated(QLearner, "update", "loss", "descend")

Gradient = Callable[[EpisodeBatch, Tensor], tuple[TDLoss, list[np.ndarray]]]
"""From a batch and its mask to the loss, and its gradient for each weight."""


def action_loss(witness: Witness, learner: QLearner) -> Kernel:
    weights, gradient = _gradient(witness, learner)

    def loss(batch: EpisodeBatch, mask: Tensor) -> Any:
        td, gradients = gradient(batch, mask)
        return td._replace(loss=with_gradients(td.loss, weights, gradients)), Extras()

    return loss


def update(witness: Witness, learner: QLearner) -> Kernel:
    """On networks this small, autograd's own bookkeeping would take a tenth of the time."""
    witness.methods(learner, UPDATE)
    weights, gradient = _gradient(witness, learner)
    descent = Descent(witness, witness.attribute(learner, "optimiser"), weights)

    def directly(batch: EpisodeBatch, clock: Clock) -> Any:
        descent.require_plain()
        td, gradients = gradient(batch, batch.step_mask if learner.mixer else batch.decision_mask)
        losses = {"loss": td.loss}
        grad_norm = descent.step(gradients, losses)
        learner.targets.follow(clock.updates + 1)
        return UpdateResult({**losses, **td.metrics, "grad_norm": grad_norm}, td.priorities)

    return directly


def _gradient(witness: Witness, learner: QLearner) -> tuple[list[Tensor], Gradient]:
    witness.methods(learner, LOSS)
    witness.methods(returns := witness.attribute(learner, "returns"), RETURNS)
    witness.code(STEPS)
    settings = witness.attribute(learner, "settings")
    # Standardised returns need the moments of all shares before any error.
    if witness.attribute(returns, "return_moments") or settings.returns.huber_delta:
        raise DeclinedError("none is written for standardise_returns or huber_delta")
    agent, target_agent = (
        layers.controller_weights(witness, witness.attribute(learner, name))
        for name in ("mac", "target_mac")
    )
    (mixing, mixer), (target_mixing, target_mixer) = (
        _mixer(witness, witness.attribute(learner, name)) for name in ("mixer", "target_mixer")
    )
    if mixing is not target_mixing:
        raise DeclinedError("the target mixer is of another kind")
    weights = require_cpu(witness, agent + mixer)
    views = (Views(agent), Views(mixer)), (Views(target_agent), Views(target_mixer))

    def gradient(batch: EpisodeBatch, mask: Tensor) -> tuple[TDLoss, list[np.ndarray]]:
        if mask.shape != (batch.step_mask if mixing else batch.decision_mask).shape:
            raise DeclinedError("none is written for a mask of that shape")
        counts = np.count_nonzero(mask.numpy(), (1, 2))
        count = max(counts.sum(), 1)
        rows = _rows(learner, batch, mask, count)
        online, target = (Weights(one.now(), other.now()) for one, other in views)
        method = Method(online, target, mixing, settings.double_q, float(settings.td_lambda))
        n_weights = size_of(online.agent) + size_of(online.mixer) // rows.x.shape[2]
        parts = shares_of(rows.x.shape, n_weights)
        shares = [(method, Rows(*[x[part] for x in rows])) for part in parts]
        by_share, gradients = zip(*on_each(q_gradient, shares), strict=True)
        sums = np.concatenate(by_share)
        totals = (sums.sum(0) / (1, count, count, count)).astype(np.float32)
        value, *means = [torch.from_numpy(totals[i, ...]) for i in range(4)]
        metrics = dict(zip(("td_error_abs", "q_taken_mean", "target_mean"), means, strict=True))
        priorities = torch.from_numpy((sums[:, 1] / np.maximum(counts, 1)).astype(np.float32))
        return TDLoss(value, priorities, metrics), summed(gradients)

    return weights, gradient


def _mixer(witness: Witness, mixer: nn.Module | None) -> tuple[type[Pass] | None, list[Tensor]]:
    if mixer is None:
        return None, []
    if not isinstance(mixer, QMixer):
        witness.module(mixer, VDN)
        return SumPass, []
    witness.module(mixer, layers.QMIXER)
    layers.require_no_weights(witness, witness.attribute(mixer, "state"))
    return QMixPass, layers.qmix_weights(witness, mixer)


def _rows(learner: QLearner, batch: EpisodeBatch, mask: Tensor, count: int) -> Rows:
    """The encoders have no weights, so the targets' inputs are the same as these."""
    mac, mixer, start = learner.mac, learner.mixer, learner.mac.start_of(batch)
    rewards = learner.returns.rewards(batch).detach().float()
    require_shape("the rewards", rewards, (*mask.shape[:2], rewards.shape[2]))
    fields = (
        mac.batch_inputs(batch, start),
        start["hidden"],
        mixer.state(batch) if isinstance(mixer, QMixer) else torch.empty(len(batch), 0, 0),
        batch["filled"],
        batch.alive,
        batch.acts,
        learner.available(batch),
        mac.joint.index(batch["actions"]),
        rewards,
        learner.returns.discounts(batch),
        mask,
    )
    importance = np.ones(len(batch)) if batch.weights is None else constants([batch.weights])[0]
    return Rows._make([*constants(fields), importance.astype(float) / count])
