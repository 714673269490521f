"""``QLearner``'s step in kernels, where its networks are the usual ones.

Each half of the batch goes forward and back on a core of its own, and meets the other only once.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl.controllers.value import ValueController
from marl.core.batch import EpisodeBatch
from marl.learners.optimiser import step_along
from marl.learners.returns import Returns
from marl.learners.td import TDLoss
from marl.learners.usual import is_fixed, is_just, trains_just
from marl.nets.agents import shared_weights
from marl.nets.layers import is_hooked
from marl.nets.mixers.base import Mixer
from marl.nets.mixers.qmix import QMixer
from marl.nets.mixers.vdn import VDNMixer
from marl.ops.passes import Pass, array, halves, on_each, summed
from marl.ops.q_gradient import Method, Rows, SumPass, Weights, q_gradient
from marl.ops.qmix_pass import QMixPass

if TYPE_CHECKING:
    from marl.learners.q_learner import QLearner


class _Team(NamedTuple):
    agent: list[Tensor]
    mixer: list[Tensor]
    mixing: type[Pass] | None

    def arrays(self) -> Weights:
        return Weights([*map(array, self.agent)], [*map(array, self.mixer)])


@torch.no_grad()
def compiled_descent(
    learner: "QLearner", batch: EpisodeBatch, mask: Tensor
) -> tuple[TDLoss, Tensor] | None:
    """Step down the loss over ``mask``; return it and its gradient's norm. None needs autograd."""
    # Standardised returns need the moments of both halves before either's error.
    if not is_just(Returns, learner.returns, "td_lambda") or learner.returns.return_moments:
        return None
    online = _team(learner.mac, learner.mixer)
    target = _team(learner.target_mac, learner.target_mixer)
    if not (online and target) or online.mixing is not target.mixing:
        return None
    weights = online.agent + online.mixer
    if not trains_just(learner.optimiser, weights):
        return None

    counts = mask.sum((1, 2)).numpy()
    count = max(counts.sum(), 1)
    rows, settings = _rows(learner, batch, mask, count), learner.settings
    options = online.mixing, settings.double_q, float(settings.td_lambda)
    method = Method(online.arrays(), target.arrays(), *options)
    shares = [(method, Rows(*(x[half] for x in rows))) for half in halves(rows.x.shape, weights)]
    sums, gradients = zip(*on_each(q_gradient, shares), strict=True)
    td = _td_loss(np.concatenate(sums), counts, count)
    return td, step_along(learner.optimiser, {"loss": td.loss}, weights, summed(gradients))


def _team(mac: ValueController, mixer: Mixer | None) -> _Team | None:
    is_usual = is_just(ValueController, mac, "unroll") and is_fixed(mac.encoder)
    if not (is_usual and (agent := shared_weights(mac.agent))):
        return None
    if mixer is None:
        return _Team(agent, [], None)
    if is_hooked(mixer):
        return None
    if type(mixer) is VDNMixer:
        return _Team(agent, [], SumPass)
    if type(mixer) is QMixer and is_fixed(mixer.state) and (own := mixer.usual_weights()):
        return _Team(agent, own, QMixPass)
    return None


def _rows(learner: "QLearner", batch: EpisodeBatch, mask: Tensor, count: int) -> Rows:
    """The encoders have no weights, so the targets' inputs are the same as these."""
    mac, mixer, returns = learner.mac, learner.mixer, learner.returns
    start = mac.start_of(batch)
    fields: Sequence[Tensor] = (
        mac.batch_inputs(batch, start),
        start["hidden"],
        mixer.state(batch) if isinstance(mixer, QMixer) else torch.empty(len(batch), 0, 0),
        batch["filled"],
        batch.alive,
        batch.acts,
        learner.available(batch),
        mac.joint.index(batch["actions"]),
        returns.rewards(batch),
        returns.discounts(batch),
        mask,
    )
    importance = np.ones(len(batch)) if batch.weights is None else array(batch.weights.double())
    return Rows._make([*map(array, fields), importance / count])


def _td_loss(sums: np.ndarray, counts: np.ndarray, count: int) -> TDLoss:
    means = sums.sum(0) / (1, count, count, count)
    loss, *metrics = torch.from_numpy(means).float().unbind()
    names = "td_error_abs", "q_taken_mean", "target_mean"
    priorities = torch.from_numpy(sums[:, 1] / np.maximum(counts, 1)).float()
    return TDLoss(loss, priorities, dict(zip(names, metrics, strict=True)))
