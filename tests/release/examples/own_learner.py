"""A learner from outside the package: REINFORCE, with the batch's mean return as its baseline.

python main.py with config=ia2c env=skirmish learner=examples.own_learner:Reinforce
"""

from dataclasses import dataclass

import torch

import marl


@dataclass(frozen=True)
class ReinforceSettings:
    gamma: float = marl.setting(0.99, "The discount per step.", at_least=0, at_most=1)
    optimiser: marl.OptimiserSettings = marl.group(marl.OptimiserSettings)
    rollout: marl.RolloutSettings = marl.group(marl.RolloutSettings)


class Reinforce(marl.Learner):
    """Maximises ``(G - mean G) log π(u)``. Its optimiser is checkpointed by being an attribute."""

    Settings = ReinforceSettings

    def __init__(self, settings: ReinforceSettings, controller: marl.StochasticController) -> None:
        super().__init__(settings, controller)
        self.optimiser = marl.Optimiser(settings.optimiser, [controller])

    @classmethod
    def supports(cls, settings: ReinforceSettings) -> marl.Supports:
        actions = frozenset({"discrete", "branched", "continuous", "mixed"})
        return marl.Supports(marl.StochasticController, actions, True, on_policy=True)

    def update(self, batch: marl.EpisodeBatch, clock: marl.Clock) -> marl.UpdateResult:
        returns = batch["reward"][:, :-1] * batch.real_steps  # [B, T - 1, 1 or A]
        for t in reversed(range(returns.shape[1] - 1)):
            returns[:, t] += self.settings.gamma * returns[:, t + 1]

        policy = self.mac.distribution(self.mac.unroll(batch).outputs, batch["avail_actions"])
        log_probs = policy.log_prob(batch["actions"], batch["unsquashed_actions"])[:, :-1]
        decisions = batch.decision_mask
        returns = returns.expand_as(decisions)[decisions]
        losses = {"pg_loss": -torch.mean((returns - returns.mean()) * log_probs[decisions])}
        return marl.UpdateResult({**losses, "grad_norm": self.optimiser.step(losses)})
