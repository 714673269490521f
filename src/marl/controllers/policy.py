"""What the controllers that output a policy have in common."""

import numpy as np
from torch import Tensor

from marl.controllers.base import Situation
from marl.controllers.network import NetworkController, NetworkSettings
from marl.core.specs import EnvSpec
from marl.ops.distributions import ActionDistribution


class PolicyController(NetworkController):
    """Outputs a logit for each choice, then a mean for each continuous part, before its tanh."""

    def __init__(self, settings: NetworkSettings, spec: EnvSpec, n_extra_outputs: int = 0) -> None:
        super().__init__(settings, spec, spec.actions.width + n_extra_outputs)

    def log_std(self, outputs: Tensor) -> Tensor:
        """The spread of the continuous parts; a deterministic policy never draws on it."""
        return outputs.new_zeros(())

    def distribution(self, outputs: Tensor, available: Tensor) -> ActionDistribution:
        actions = self.spec.actions
        if outputs.shape[-1] < actions.width:
            raise ValueError(f"Too few outputs for the policy's logits and means: {outputs.shape}.")
        logits, means = (
            outputs[..., : actions.n_choices],
            outputs[..., actions.n_choices : actions.width],
        )
        return ActionDistribution(logits, available, actions.branches, means, self.log_std(outputs))

    def choose(
        self, policy: ActionDistribution, available: np.ndarray, situation: Situation, greedy: bool
    ) -> np.ndarray:
        """``[R, A, branches]``. Adding Gumbel noise makes the arg-max a draw from the softmax."""
        noise = np.zeros(available.shape) if greedy else situation.rng.gumbel(size=available.shape)
        scores, start = np.where(available, noise, -np.inf), 0
        chosen = np.zeros((*available.shape[:2], len(policy.log_probs)), np.int64)
        for branch, log_probs in enumerate(policy.log_probs):
            own = scores[..., start : (start := start + log_probs.shape[-1])]
            liking = 0 if situation.mode == "random" else log_probs.numpy()
            chosen[..., branch] = (own + liking).argmax(-1)
        return chosen
