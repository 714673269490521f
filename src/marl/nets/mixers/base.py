"""What a mixer is given, and what it must return."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.nets.extras import Extras


class MixerContext(NamedTuple):
    """All that a mixer may ask for, beside the utilities. Time matches theirs."""

    batch: EpisodeBatch  # state, observations and masks; read the state with a StateEncoder
    extras: Extras
    # The rest come from value-based learners only.
    features: Tensor | None = None  # [B, T, A, H]: the agents' hidden states
    actions: Tensor | None = None  # [B, T, A]: whose utilities these are, as flat indices
    values: Tensor | None = None  # [B, T, A, U]: the utility of every action
    available: Tensor | None = None  # [B, T, A, U] bool


class Mixer(nn.Module, ABC):
    """Built as ``cls(settings, spec)``."""

    needs_action_values: bool = False  # True if it reads more of its context than batch and extras

    @abstractmethod
    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        """``[B, T, A]`` to ``[B, T, 1]``. A dead agent's utility is zero."""
