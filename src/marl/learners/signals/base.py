"""What the reward signals have in common. Their scales are those of ML-Agents."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.episode import Episode
from marl.core.specs import EnvSpec
from marl.learners.bonus import RewardBonus
from marl.learners.optimiser import Optimiser
from marl.learners.signals.decisions import Decisions, draw, transitions_of
from marl.learners.signals.settings import SignalSettings
from marl.nets.encoders import Encoder
from marl.nets.moments import steps_of

MINIBATCH = 256  # decisions
REPLAYS = 2  # how often a collected decision is trained on


class Signal(RewardBonus):
    """Pays each agent ``strength * worth`` for a decision; a common reward gets the team's mean.

    A reward for novelty would teach a team to put off the end of an episode, and with it the
    game's reward. So it is *centred* on the batch's mean: what follows an ending, or a death, then
    counts as of average interest.
    """

    not_saved = ("latest_reward",)
    name: ClassVar[str]
    is_centred: ClassVar[bool] = True
    optimiser: Optimiser
    latest_reward: Tensor | float = 0.0  # for the log: a decision's mean, before centring

    def __init__(self, settings: SignalSettings, spec: EnvSpec, strength: float) -> None:
        super().__init__(settings, spec)
        self.strength = strength
        self.n_new = 0  # decisions collected since the last update

    @abstractmethod
    def worth(self, decisions: Decisions) -> Tensor:
        """``[N]``."""

    @abstractmethod
    def loss(self, decisions: Decisions) -> tuple[Tensor, dict[str, Tensor]]:
        """What its networks descend, and numbers to log."""

    def select(self, batch: EpisodeBatch) -> tuple[Tensor, Decisions]:
        """The decisions that it pays for, and where they stand."""
        return transitions_of(batch, self.spec)

    def forward(self, batch: EpisodeBatch) -> Tensor:
        mask, decisions = self.select(batch)
        paid = torch.zeros(mask.shape, device=mask.device)
        if len(decisions["action"]):
            rewards = self.strength * self.worth(decisions)
            self.latest_reward = rewards.mean()
            paid[mask] = rewards - self.latest_reward if self.is_centred else rewards
        return paid.mean(-1, keepdim=True) if batch["reward"].shape[-1] == 1 else paid

    def observe(self, episodes: Sequence[Episode]) -> None:
        self.n_new += int(steps_of(episodes, "acts").sum())

    def update(self, batch: EpisodeBatch) -> Mapping[str, Tensor | float]:
        """It keeps pace with what is collected, be the learner's updates few or many."""
        _, decisions = self.select(batch)
        if not (count := len(decisions["action"])):
            return {}
        n_steps, self.n_new = max(REPLAYS * min(self.n_new, count) // MINIBATCH, 1), 0
        history = []
        for _ in range(n_steps):
            loss, metrics = self.loss(draw(decisions, min(count, MINIBATCH)))
            self.optimiser.step({f"{self.name}_loss": loss})
            history.append(metrics)
        means = {k: torch.stack([step[k].detach() for step in history]).mean() for k in history[0]}
        return {f"{self.name}_{k}": x for k, x in {"reward": self.latest_reward, **means}.items()}


def layers(*sizes: int) -> nn.Sequential:
    """Each followed by a SiLU. Its starting weights set the size of a signal's first rewards."""
    stack: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(sizes):
        layer = nn.Linear(n_inputs, n_outputs)
        nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
        nn.init.zeros_(layer.bias)
        stack += [layer, nn.SiLU()]
    return nn.Sequential(*stack)


def embedding(settings: SignalSettings, spec: EnvSpec, width: int) -> nn.Sequential:
    """From one agent's readings to ``[N, width]``."""
    encoder = Encoder(settings.encoder, spec.sensors)
    return nn.Sequential(encoder, layers(encoder.size, width, width))
