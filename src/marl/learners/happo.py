"""Heterogeneous-agent PPO (Kuba et al., 2022). https://arxiv.org/abs/2109.11251"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from marl.config.run import RunSettings
from marl.controllers import alone
from marl.controllers.stochastic import StochasticController
from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.learners.actor_critic import (
    MAX_LOG_RATIO,
    ActorCriticLearner,
    ActorCriticSettings,
    Estimates,
    Minibatches,
    _means,
    _minibatch,
)
from marl.learners.base import Loss, Supports
from marl.learners.optimiser import Optimiser
from marl.learners.targets import independent_copy
from marl.nets.critics.base import CriticSettings


class HappoLearner(ActorCriticLearner):
    """The agents make PPO's passes in turn, in a new random order on each rollout. Each sees the
    advantages as the updates before its own have left them:

        A_i = A Π_{j before i} π_j(u_j) / π_j,old(u_j)

    For its turn, an agent's weights move into ``single``, a controller for a team of one, where
    an optimiser of its own steps them. So no other agent's can move, by momentum or by decay.
    """

    def __init__(self, settings: ActorCriticSettings, controller: StochasticController) -> None:
        critic = settings.critic_type
        if isinstance(
            critic.settings, CriticSettings
        ):  # the agents are apart, but it is the team's
            critic = replace(critic, settings=replace(critic.settings, share_parameters=True))
        super().__init__(replace(settings, critic_type=critic), controller)
        self.single = alone.reduced_to_one(independent_copy(controller))
        del self.optimiser
        self.optimisers = [
            Optimiser(settings.optimiser, [self.single]) for _ in range(self.spec.n_agents)
        ]

    @classmethod
    def supports(cls, settings: ActorCriticSettings) -> Supports:
        return super().supports(settings)._replace(individual_rewards=False)

    @classmethod
    def check_pairing(cls, run: RunSettings) -> None:
        super().check_pairing(run)
        network = run.mac.settings.network
        if network.sharing.share_parameters:
            raise SettingError("share_parameters", "HAPPO steps each agent's own weights in turn.")
        if network.sharing.obs_agent_id:
            raise SettingError("obs_agent_id", "each of HAPPO's networks serves one agent only.")
        if not network.agent.factory.acts_alone:
            raise SettingError("agent", "HAPPO can't update agents in turn if they communicate.")

    def improve_policy(
        self, batch: EpisodeBatch, estimates: Estimates, epochs: Minibatches
    ) -> dict[str, Tensor]:
        estimates, metrics = self.finish_advantages(batch, estimates)
        log_factor, turns = torch.zeros_like(estimates.advantages[..., :1]), []
        for agent in torch.randperm(self.spec.n_agents).tolist():
            own = alone.batch_of(batch, agent)
            factor = log_factor.clamp(max=MAX_LOG_RATIO).exp()
            seen = estimates._replace(advantages=factor * estimates.advantages[..., agent, None])
            with self.turn_of(agent):
                turns.append(self.improve_agent(agent, own, seen, epochs))
                log_factor = log_factor + self.log_ratios(own)
        return _means(turns) | metrics

    def improve_agent(
        self, agent: int, batch: EpisodeBatch, estimates: Estimates, epochs: Minibatches
    ) -> dict[str, Tensor]:
        history = []
        for episodes in (episodes for epoch in epochs for episodes in epoch):
            terms, metrics, _ = self.policy_loss(*_minibatch(batch, estimates, episodes))
            history.append({**terms, **metrics, "grad_norm": self.optimisers[agent].step(terms)})
            if self.settings.target_kl and metrics["kl"] > self.settings.target_kl:
                break
        return _means(history)

    def policy_loss(self, batch: EpisodeBatch, estimates: Estimates) -> Loss:
        """PPO's, for the agent whose turn it is. The batch is of that agent alone."""
        team, self.mac = self.mac, self.single
        try:
            return super().policy_loss(batch, estimates)
        finally:
            self.mac = team

    @torch.no_grad()
    def log_ratios(self, batch: EpisodeBatch) -> Tensor:
        """``log π(u) / π_old(u)`` of that agent, ``[B, T - 1, 1]``; 0 where it made no choice."""
        policy = self.single.distribution(self.single.unroll(batch).outputs, batch["avail_actions"])
        log_probs = policy.log_prob(batch["actions"], batch["unsquashed_actions"])
        return torch.where(batch.decision_mask, (log_probs - batch["log_probs"])[:, :-1], 0)

    @contextmanager
    def turn_of(self, agent: int) -> Iterator[None]:
        pairs = [*zip(self.single.parameters(), alone.weights_of(self.mac, agent), strict=True)]
        for trained, kept in pairs:
            trained.data.copy_(kept)
        yield
        for trained, kept in pairs:
            kept.copy_(trained.data)
