"""The intrinsic curiosity module (Pathak et al., 2017). https://arxiv.org/abs/1705.05363"""

import torch
from torch import Tensor, nn

from marl.core.specs import EnvSpec
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.signals.base import Signal, embedding, layers
from marl.learners.signals.decisions import Decisions, outcomes
from marl.learners.signals.settings import SignalSettings

MODEL_WIDTH = 256
FORWARD_SHARE = 0.2


class Curiosity(Signal):
    """A decision is worth its surprise, ``½ |f(φ(o), u) - φ(o')|²``, but is paid at most 1.

    The forward model f lowers that. An inverse model guesses u from φ(o) and φ(o'), so that the
    features φ keep what the agent can change, and drop what it can't.
    """

    name = "curiosity"

    def __init__(self, settings: SignalSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec, settings.curiosity_strength)
        width, action = settings.curiosity_hidden_dim, spec.actions.width
        self.features = embedding(settings, spec, width)
        self.forward_model = layers(width + action, MODEL_WIDTH).append(
            nn.Linear(MODEL_WIDTH, width)
        )
        self.inverse_model = layers(2 * width, MODEL_WIDTH).append(nn.Linear(MODEL_WIDTH, action))
        self.optimiser = Optimiser(OptimiserSettings(lr=settings.curiosity_lr), [self])

    def worth(self, decisions: Decisions) -> Tensor:
        before, after = self.features(decisions), self.features(outcomes(decisions))
        return self._surprise(before, decisions["action"], after).clamp(max=1 / self.strength)

    def loss(self, decisions: Decisions) -> tuple[Tensor, dict[str, Tensor]]:
        before, after = self.features(decisions), self.features(outcomes(decisions))
        forward = self._surprise(before, decisions["action"], after).mean()
        guess = self.inverse_model(torch.cat([before, after], -1))
        inverse = self._misses(guess, decisions["action"]).mean()
        loss = FORWARD_SHARE * forward + (1 - FORWARD_SHARE) * inverse
        return loss, {"forward_loss": forward, "inverse_loss": inverse}

    def _surprise(self, before: Tensor, action: Tensor, after: Tensor) -> Tensor:
        return 0.5 * (self.forward_model(torch.cat([before, action], -1)) - after).square().sum(-1)

    def _misses(self, guess: Tensor, action: Tensor) -> Tensor:
        """``[N]``: each branch's cross-entropy, plus the continuous part's squared error."""
        sizes = [*self.spec.actions.branches, self.spec.actions.continuous]
        *branches, (mean, taken) = zip(guess.split(sizes, -1), action.split(sizes, -1), strict=True)
        entropies = (-(logits.log_softmax(-1) * chosen).sum(-1) for logits, chosen in branches)
        return sum(entropies, (mean - taken).square().sum(-1))
