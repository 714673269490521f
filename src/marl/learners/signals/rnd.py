"""Random network distillation (Burda et al., 2018). https://arxiv.org/abs/1810.12894"""

from torch import Tensor

from marl.core.specs import EnvSpec
from marl.learners.optimiser import Optimiser, OptimiserSettings
from marl.learners.signals.base import Signal, embedding
from marl.learners.signals.decisions import Decisions, outcomes
from marl.learners.signals.settings import SignalSettings


class RND(Signal):
    """A decision is worth ``|f̂(o') - f(o')|²``. f is random and fixed, and f̂ learns to match it,
    which it does last where the team has seldom been."""

    name = "rnd"

    def __init__(self, settings: SignalSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec, settings.rnd_strength)
        self.target = embedding(settings, spec, settings.rnd_hidden_dim).requires_grad_(False)
        self.predictor = embedding(settings, spec, settings.rnd_hidden_dim)
        self.optimiser = Optimiser(OptimiserSettings(lr=settings.rnd_lr), [self.predictor])

    def worth(self, decisions: Decisions) -> Tensor:
        seen = outcomes(decisions)
        return (self.predictor(seen) - self.target(seen)).square().sum(-1)

    def loss(self, decisions: Decisions) -> tuple[Tensor, dict[str, Tensor]]:
        loss = self.worth(decisions).mean()
        return loss, {"loss": loss}
