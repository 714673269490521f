"""QTRAN-base (Son et al., 2019). https://arxiv.org/abs/1905.05408"""

from dataclasses import dataclass

import torch

from marl.controllers.value import ValueController
from marl.core.batch import EpisodeBatch
from marl.core.catalog import MIXERS
from marl.core.settings import Part, group, part, setting
from marl.learners.base import Loss
from marl.learners.q_learner import QLearner, QSettings, team_value
from marl.learners.returns import td_loss
from marl.nets.critics.qtran import JointValues
from marl.nets.encoders import EncoderSettings
from marl.nets.mixers.base import Mixer
from marl.ops.masked import masked_argmax


@dataclass(frozen=True)
class QTranSettings(QSettings):
    mixer: Part[Mixer] = part(MIXERS, "vdn", "Joins the agents' values.")
    opt_loss: float = setting(1.0, "Weight of the loss at the greedy joint action.", at_least=0)
    nopt_min_loss: float = setting(1.0, "Weight of the loss at the others.", at_least=0)
    joint_embed_dim: int = setting(64, "Width of the joint networks.", at_least=1, at_most=16_384)
    encoder: EncoderSettings = group(EncoderSettings)


class QTranLearner(QLearner):
    """An unrestricted Q learns by TD. The agents' sum Q' follows it closely enough to share its
    best joint action û, with V making up the difference and Q held fixed:

        L_opt = (Q'(û) - Q(û) + V)²          L_nopt = min(Q'(u) - Q(u) + V, 0)²
    """

    Settings = QTranSettings
    settings: QTranSettings

    def __init__(self, settings: QTranSettings, controller: ValueController) -> None:
        sizes = controller.agent.n_features, settings.joint_embed_dim
        self.joint = JointValues(settings.encoder, controller.spec, *sizes)
        super().__init__(settings, controller, self.joint)
        self.target_joint = self.targets.copy_of(self.joint)

    def loss(self, batch: EpisodeBatch) -> Loss:
        settings, mask = self.settings, batch.step_mask
        online, available = self.mac.unroll(batch), self.available(batch)
        greedy = masked_argmax(online.outputs, available)
        with torch.no_grad():
            target = self.target_mac.unroll(batch)
            chosen = greedy if settings.double_q else masked_argmax(target.outputs, available)
            values = self.target_joint.q(batch, target.features, chosen)
            q_greedy = self.joint.q(batch, online.features, greedy)[:, :-1]
        returns = self.returns.td_lambda(batch, values[:, 1:], settings.td_lambda)

        taken = self.taken(batch, greedy)
        q_taken = self.joint.q(batch, online.features, taken)[:, :-1]
        v = self.joint.v(batch, online.features)[:, :-1]
        sum_greedy = team_value(self.mixer, batch, online, greedy, available)[:, :-1] + v
        sum_taken = team_value(self.mixer, batch, online, taken, available)[:, :-1] + v

        y = self.returns.scaled(returns, mask)
        td = td_loss(q_taken, y, mask, batch, huber_delta=settings.returns.huber_delta)
        optimal = td_loss(sum_greedy, q_greedy, mask, batch)
        other = td_loss(sum_taken, q_taken, mask, batch, emphasis=sum_taken < q_taken)
        losses = {
            "loss": td.loss,
            "opt_loss": settings.opt_loss * optimal.loss,
            "nopt_loss": settings.nopt_min_loss * other.loss,
            **online.extras.losses,
        }
        return Loss(losses, td.metrics | online.extras.metrics, td.priorities)
