"""Q-learning on a deep coordination graph. https://arxiv.org/abs/1910.00091"""

from dataclasses import dataclass

import torch

from marl.controllers.graph import GraphController
from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.core.specs import DISCRETE
from marl.learners.base import Loss, Supports
from marl.learners.q_learner import QLearner, QSettings
from marl.learners.returns import td_loss
from marl.ops.masked import on_real_rows


@dataclass(frozen=True)
class DCGSettings(QSettings):
    def __post_init__(self) -> None:
        if self.mixer:
            raise SettingError("mixer", "DCG's graph joins the agents' values, so it takes none.")


class DCGLearner(QLearner):
    """``QLearner``'s loss, with the graph's Q for Q_tot, and max-plus for the arg-max."""

    Settings = DCGSettings
    mac: GraphController
    target_mac: GraphController

    @classmethod
    def supports(cls, settings: QSettings) -> Supports:
        return Supports(GraphController, DISCRETE, individual_rewards=False)

    def loss(self, batch: EpisodeBatch) -> Loss:
        settings, mask, alive, acts = self.settings, batch.step_mask, batch.alive, batch.acts
        online, _, extras = self.mac.unroll(batch)
        with torch.no_grad():
            target = self.target_mac.unroll(batch).outputs
            judge = online if settings.double_q else target
            rows = judge, self.available(batch), acts
            greedy = on_real_rows(self.mac.greedy, batch["filled"][..., 0], *rows)
            values = self.target_mac.value(target, greedy, alive, acts)
            returns = self.returns.td_lambda(batch, values[:, 1:], settings.td_lambda)
        q_taken = self.mac.value(online, self.taken(batch, greedy), alive, acts)
        y, huber_delta = self.returns.scaled(returns, mask), settings.returns.huber_delta
        td = td_loss(q_taken[:, :-1], y, mask, batch, huber_delta=huber_delta)
        return Loss({"loss": td.loss, **extras.losses}, td.metrics | extras.metrics, td.priorities)
