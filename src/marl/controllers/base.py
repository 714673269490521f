"""The controller's interface. R is the rows that await actions, and A the agents."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.scheme import Scheme
from marl.core.specs import EnvSpec
from marl.envs.contract import Actions, View
from marl.nets.extras import Extras

Memory = dict[str, Tensor]
"""All that a controller carries from one step to the next, each ``[R, ...]``."""

START_PREFIX = "start_"
"""A batch of fragments holds the memory that each began with, under this prefix."""


class Situation(NamedTuple):
    """Why a controller is acting. All its randomness comes from ``rng``."""

    mode: Literal["train", "test", "random"]
    t_env: int
    rng: np.random.Generator


Occasion = Situation  # its name in the first release


class Decision(NamedTuple):
    actions: Actions
    extras: dict[str, np.ndarray]  # [R, ...] for each field of ``extra_scheme``


class Unrolled(NamedTuple):
    outputs: Tensor  # [B, T, A, n_outputs]
    features: Tensor  # [B, T, A, n_features]
    extras: Extras


class Controller(nn.Module, ABC):
    """Built as ``cls(settings, spec)``. It holds weights, and the caller holds its memory."""

    has_own_learner: bool = False  # True if the learners of its base class can't train it
    acts_alone: bool = True  # False if the agents choose together, whatever their network
    exploration_memory: tuple[str, ...] = ()  # the names in its memory on which no output depends

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.spec = spec

    @abstractmethod
    def initial_state(self, n_rows: int) -> Memory:
        """The memory at the start of an episode."""

    @abstractmethod
    def act(self, view: View, memory: Memory, situation: Situation) -> tuple[Decision, Memory]:
        """Choose for every row at once, on the CPU. ``memory`` is left as it was."""

    @abstractmethod
    def unroll(self, batch: EpisodeBatch) -> Unrolled:
        """The outputs that acting row by row would give, for whole sequences at once."""

    def extra_scheme(self) -> Scheme:
        """Fields to store beside each action, such as log-probabilities or roles."""
        return {}

    def exploration(self, t_env: int) -> dict[str, float]:
        """Numbers to log about how much it explores."""
        return {}

    @property
    def has_memory(self) -> bool:
        memory = self.initial_state(1).items()
        return any(x.numel() for name, x in memory if name not in self.exploration_memory)

    def start_of(self, batch: EpisodeBatch) -> Memory:
        """The memory at each sequence's first row."""
        return {
            name: batch[START_PREFIX + name] if START_PREFIX + name in batch else x.to(batch.device)
            for name, x in self.initial_state(len(batch)).items()
        }
