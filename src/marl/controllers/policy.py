"""What the controllers that output a policy have in common."""

from itertools import accumulate, pairwise

import numpy as np
from torch import Tensor

from marl.controllers.base import Occasion
from marl.controllers.network import NetworkController, NetworkSettings
from marl.core.specs import EnvSpec
from marl.ops.distributions import ActionDistribution


class PolicyController(NetworkController):
    """Outputs a logit for each choice, then a mean for each continuous part, before its tanh."""

    def __init__(self, settings: NetworkSettings, spec: EnvSpec, n_extra_outputs: int = 0) -> None:
        super().__init__(settings, spec, spec.actions.width + n_extra_outputs)
        self._spans = list(pairwise([0, *accumulate(spec.actions.branches)]))

    def log_std(self, outputs: Tensor) -> Tensor:
        """The spread of the continuous parts; a deterministic policy never draws on it."""
        return outputs.new_zeros(())

    def distribution(self, outputs: Tensor, available: Tensor) -> ActionDistribution:
        actions = self.spec.actions
        logits, means = (
            outputs[..., : actions.n_choices],
            outputs[..., actions.n_choices : actions.width],
        )
        return ActionDistribution(logits, available, actions.branches, means, self.log_std(outputs))

    def choose(
        self, outputs: np.ndarray, available: np.ndarray, occasion: Occasion, greedy: bool
    ) -> np.ndarray:
        """``[R, A, branches]``. Adding Gumbel noise makes the arg-max a draw from the softmax."""
        scores = outputs[..., : self.spec.actions.n_choices] * (occasion.mode != "random")
        if not greedy:
            scores = scores + occasion.rng.gumbel(size=scores.shape)
        scores = np.where(available, scores, -np.inf)
        chosen = np.empty((*scores.shape[:-1], len(self._spans)), np.int64)
        for branch, (start, stop) in enumerate(self._spans):
            chosen[..., branch] = scores[..., start:stop].argmax(-1)
        return chosen
