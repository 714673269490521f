"""What the controllers that output a policy have in common."""

import numpy as np
import torch
from torch import Tensor

from marl.controllers.base import Situation
from marl.controllers.network import NetworkController, NetworkSettings
from marl.core.specs import EnvSpec
from marl.ops.distributions import ActionDistribution


class PolicyController(NetworkController):
    """Outputs a logit for each choice, then a mean for each continuous part, before its tanh."""

    def __init__(
        self,
        settings: NetworkSettings,
        spec: EnvSpec,
        n_extra_outputs: int = 0,
        n_outputs: int | None = None,
    ) -> None:
        """``n_outputs`` is for an agent network whose outputs are not yet the policy."""
        width = n_outputs or spec.actions.width + n_extra_outputs
        super().__init__(settings, spec, width, by_choice=not n_outputs)

    @property
    def is_plain_softmax(self) -> bool:
        """Whether the outputs are logits and nothing else."""
        return not (self.spec.actions.continuous or self.has_own_distribution)

    @property
    def has_own_distribution(self) -> bool:
        return type(self).distribution is not PolicyController.distribution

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
        self, outputs: np.ndarray, available: np.ndarray, occasion: Situation, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """From logits to ``[R, A, branches]``, and their log-probability ``[R, A]``.

        Adding Gumbel noise makes the arg-max a draw from the softmax.
        """
        branches, logits = self.spec.actions.branches, outputs[..., : available.shape[-1]]
        if not branches:
            return np.zeros(logits.shape, np.int64), np.zeros(logits.shape[:2], np.float32)
        scores = np.zeros(logits.shape) if greedy else occasion.rng.gumbel(size=logits.shape)
        scores = np.where(available, scores + (0 if occasion.mode == "random" else logits), -np.inf)
        by_branch = np.split(scores, np.cumsum(branches[:-1], dtype=int), -1)
        chosen = np.stack([own.argmax(-1) for own in by_branch], -1)
        given, mask = torch.from_numpy(logits), torch.from_numpy(available)
        policy = ActionDistribution(given, mask, branches, none := given[..., :0], none)
        return chosen, policy.log_prob(torch.from_numpy(chosen), none).numpy()
