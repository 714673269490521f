"""What the controllers that output a policy have in common."""

import numpy as np
from torch import Tensor

from marl.controllers.base import Situation
from marl.controllers.network import NetworkController, NetworkSettings
from marl.core.specs import EnvSpec
from marl.ops import step_kernels
from marl.ops.distributions import ActionDistribution
from marl.ops.passes import require_shape


class PolicyController(NetworkController):
    """Outputs a logit for each choice, then a mean for each continuous part, before its tanh."""

    def __init__(self, settings: NetworkSettings, spec: EnvSpec, n_extra_outputs: int = 0) -> None:
        super().__init__(settings, spec, spec.actions.width + n_extra_outputs)
        self._bounds = np.cumsum([0, *spec.actions.branches])

    @property
    def is_plain_softmax(self) -> bool:
        """Whether the outputs are logits and nothing else, as the kernels take them."""
        return not (self.spec.actions.continuous or self.has_own_distribution)

    @property
    def has_own_distribution(self) -> bool:
        return type(self).distribution is not PolicyController.distribution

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
        self, outputs: np.ndarray, available: np.ndarray, situation: Situation, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """``[R, A, branches]``, and their log-probabilities under the policy, ``[R, A]``.

        Adding Gumbel noise makes the arg-max a draw from the softmax.
        """
        shape = available.shape
        require_shape("the policy's logits", outputs[..., : shape[-1]], shape)
        require_shape("the action masks", available, (*shape[:2], self.spec.actions.n_choices))
        noise = np.zeros(shape) if greedy else situation.rng.gumbel(size=shape)
        if situation.mode == "random":
            noise -= outputs[..., : shape[-1]]
        logits, available = np.ascontiguousarray(outputs), np.ascontiguousarray(available)
        return step_kernels.choose(logits, noise, available, self._bounds)
