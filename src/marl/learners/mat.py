"""The Multi-Agent Transformer's learner. https://arxiv.org/abs/2205.14953"""

from marl.config.run import RunSettings
from marl.controllers.transformer import TransformerController
from marl.core.errors import SettingError
from marl.learners.actor_critic import ActorCriticLearner, ActorCriticSettings
from marl.learners.base import Supports
from marl.nets.critics.poca import PocaCritic


class MATLearner(ActorCriticLearner):
    """PPO as it is, with each agent's ratio that of ``π_i(u_i | τ, u_<i)``, which the controller
    gives. An action sways those that follow it, so no baseline may depend on any of them, and
    all agents must share one advantage."""

    @classmethod
    def supports(cls, settings: ActorCriticSettings) -> Supports:
        usual = super().supports(settings)
        return usual._replace(controller=TransformerController, individual_rewards=False)

    @classmethod
    def check_pairing(cls, run: RunSettings) -> None:
        super().check_pairing(run)
        critic = run.learner.settings.critic_type.factory
        if critic.judges_actions or issubclass(critic, PocaCritic):
            raise SettingError(
                "critic_type",
                "it holds the teammates' actions fixed, but MAT's agents answer each other's.",
            )
