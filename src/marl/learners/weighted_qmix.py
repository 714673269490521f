"""Weighted QMIX (Rashid et al., 2020). https://arxiv.org/abs/2006.10800"""

from dataclasses import dataclass
from typing import Literal

import torch

from marl.controllers.value import ValueController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import MIXERS
from marl.core.settings import Part, group, part, setting
from marl.learners.base import Loss
from marl.learners.q_learner import QLearner, QSettings, team_value
from marl.learners.returns import td_loss
from marl.learners.targets import independent_copy
from marl.nets.encoders import EncoderSettings
from marl.nets.mixers.base import Mixer
from marl.nets.mixers.unrestricted import UnrestrictedMixer
from marl.ops.masked import masked_argmax, masked_mean


@dataclass(frozen=True)
class WeightedSettings(QSettings):
    mixer: Part[Mixer] = part(MIXERS, "qmix", "Joins the agents' values.")
    weighting: Literal["optimistic", "central"] = setting("optimistic", "OW-QMIX or CW-QMIX.")
    weighting_alpha: float = setting(
        0.1, "The weight of joint actions that don't look best.", above=0, at_most=1
    )
    central_mixing_embed_dim: int = setting(
        256, "Width of the unrestricted mixer.", at_least=1, at_most=16_384
    )
    central_mixing_layers: int = setting(3, "Its hidden layers.", at_least=1, at_most=8)
    encoder: EncoderSettings = group(EncoderSettings)


class WeightedQLearner(QLearner):
    """QMIX need only be right about the best joint action, so errors elsewhere weigh α.

    An unrestricted Q*, with agent networks of its own, gives both the target
    ``y = r + γ Q*'(s', û')``, where û is QMIX's greedy joint action. The weight is 1:

    - optimistic: where ``Q_tot(s, u) < y``;
    - central: where ``y > Q*'(s, û)`` or ``u = û``.
    """

    Settings = WeightedSettings
    settings: WeightedSettings

    def __init__(self, settings: WeightedSettings, controller: ValueController) -> None:
        shape = settings.central_mixing_embed_dim, settings.central_mixing_layers
        self.central_mac = independent_copy(controller)
        self.central_mixer = UnrestrictedMixer(settings.encoder, controller.spec, *shape)
        super().__init__(settings, controller, self.central_mac, self.central_mixer)
        self.target_central_mac = self.targets.copy_of(self.central_mac)
        self.target_central_mixer = self.targets.copy_of(self.central_mixer)

    def loss(self, batch: EpisodeBatch) -> Loss:
        online, available, mask = self.mac.unroll(batch), self.available(batch), batch.step_mask
        with torch.no_grad():
            chooser = online if self.settings.double_q else self.target_mac.unroll(batch)
            greedy = masked_argmax(chooser.outputs, available)
            target = self.target_central_mac.unroll(batch)
            values = team_value(self.target_central_mixer, batch, target, greedy, available)
        returns = self.returns.td_lambda(batch, values[:, 1:], self.settings.td_lambda)
        y = self.returns.scaled(returns, mask)

        taken = self.taken(batch, greedy)
        q_tot = team_value(self.mixer, batch, online, taken, available)[:, :-1]
        central = self.central_mac.unroll(batch)
        q_star = team_value(self.central_mixer, batch, central, taken, available)[:, :-1]
        if self.settings.weighting == "optimistic":
            counts_fully = q_tot < y
        else:
            is_greedy = (taken == greedy).all(-1, keepdim=True)
            counts_fully = (y > values[:, :-1]) | is_greedy[:, :-1]
        weights = torch.where(counts_fully, 1.0, self.settings.weighting_alpha)

        huber_delta = self.settings.returns.huber_delta
        td = td_loss(q_tot, y, mask, batch, weights, huber_delta)
        central_td = td_loss(q_star, y, mask, batch, huber_delta=huber_delta)
        losses = {"loss": td.loss, "central_loss": central_td.loss, **online.extras.losses}
        losses |= {f"central_{name}": loss for name, loss in central.extras.losses.items()}
        metrics = td.metrics | online.extras.metrics | {"weight_mean": masked_mean(weights, mask)}
        return Loss(losses, metrics, central_td.priorities)
