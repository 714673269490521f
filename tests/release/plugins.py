"""Learners as a user of version 0.1.0 wrote them. Leave them as they are."""

import torch
from torch import nn

import marl


class Unchanged(marl.QLearner):
    def action_loss(self, batch, mask):
        return super().action_loss(batch, mask)


class Conservative(marl.QLearner):
    """Pulls the values towards zero."""

    def action_loss(self, batch, mask):
        td, extras = super().action_loss(batch, mask)
        penalty = self.mac.unroll(batch).outputs.square().mean()
        metrics = {**td.metrics, "penalty": penalty}
        return td._replace(loss=td.loss + 10 * penalty, metrics=metrics), extras


class Predicting(marl.QLearner):
    """Also learns the reward from the state, with an optimiser of its own."""

    def __init__(self, settings, controller):
        super().__init__(settings, controller)
        self.state = marl.StateEncoder(marl.EncoderSettings(), self.spec)
        self.predictor = nn.Linear(self.state.size, 1)
        self.own_optimiser = marl.Optimiser(marl.OptimiserSettings(lr=0.1), [self.predictor])

    def update(self, batch, clock):
        errors = (self.predictor(self.state(batch)) - batch["reward"])[:, :-1]
        losses = {"reward_loss": torch.mean(errors[batch.step_mask] ** 2)}
        self.own_optimiser.step(losses)
        result = super().update(batch, clock)
        return marl.UpdateResult({**result.metrics, **losses}, result.priorities)
