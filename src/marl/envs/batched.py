"""Copies of a single-team environment as one batch."""

import logging
import zlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from marl.core.errors import CheckpointError
from marl.core.stateful import State
from marl.core.words import counted
from marl.envs.board import Board
from marl.envs.contract import Actions, View
from marl.envs.copies import Copies
from marl.envs.lockstep import LockstepEnvironment, Outcomes
from marl.envs.team import TeamEnv
from marl.envs.wrappers import Filmed


class TeamBatch(LockstepEnvironment):
    """Gives ``TeamEnv`` copies the rows contract, wherever they run.

    A snapshot is each open episode's seed and actions, which ``restore`` plays again.
    """

    def __init__(self, board: Board, repeatable: bool) -> None:
        super().__init__(board.spec, board.n_slots)
        self.board = board
        self._repeatable = repeatable
        self._info: Mapping[int, Mapping[str, float]] = {}
        self._episode_seeds = [0] * self.n_slots
        self._played: list[list[Actions]] = [[] for _ in range(self.n_slots)]

    @abstractmethod
    def reset_copies(self, slots: list[int], seeds: list[int]) -> None:
        """Have these copies show an episode's start on the board."""

    @abstractmethod
    def step_copies(self, slots: list[int]) -> Mapping[int, Mapping[str, float]]:
        """Have these copies play the board's actions. Returns the info of those that end."""

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._episode_seeds[slot], self._played[slot] = seed, []
        self.reset_copies(slots.tolist(), seeds.tolist())

    def advance(self, actions: Actions) -> Outcomes:
        self._play(self._every_slot, actions)
        return self.board.outcomes()

    def observe(self, slots: np.ndarray) -> View:
        return self.board.view(slots)

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        return [self._info[slot] for slot in slots.tolist()]

    def world(self) -> State | None:
        if not self._repeatable:
            return None
        return {
            "seeds": list(self._episode_seeds),
            "checksum": self._checksum(),
            "discrete": [np.array([a.discrete for a in played]) for played in self._played],
            "continuous": [np.array([a.continuous for a in played]) for played in self._played],
        }

    def load_world(self, world: State) -> None:
        if len(world["seeds"]) != self.n_slots:
            raise CheckpointError(
                f"The snapshot holds {counted(len(world['seeds']), 'environment')}, "
                f"not {self.n_slots}."
            )
        self.restart(self._every_slot, np.array(world["seeds"]))
        lengths = np.array([len(played) for played in world["discrete"]])
        for t in range(lengths.max()):
            slots = (lengths > t).nonzero()[0]
            if not len(slots):
                break
            parts = (np.array([world[part][slot][t] for slot in slots]) for part in Actions._fields)
            self._play(slots, Actions(*parts))
            # Only an environment that ignores its seed ends here, and it can't be stepped on.
            ended = np.array(list(self._info), np.int64)
            lengths[ended] = 0
            self.restart(ended, np.array(world["seeds"])[ended])
        if self._checksum() != world["checksum"]:
            logging.getLogger(__name__).warning(
                "The open episodes did not repeat from their seeds and actions, so this resume is "
                "not exact. marl check-env shows where they differ."
            )

    def _checksum(self) -> int:
        return zlib.crc32(b"".join(a.tobytes() for a in self.observe(self._every_slot).values()))

    def _play(self, slots: np.ndarray, actions: Actions) -> None:
        self.board.post(slots, actions)
        for slot in slots.tolist():
            self._played[slot].append(self.board.actions(slot))
        self._info = self.step_copies(slots.tolist())


class Batched(TeamBatch):
    """Steps the copies one after another in this process."""

    def __init__(self, make: Callable[[], TeamEnv], n_copies: int) -> None:
        self.copies = Copies(make, range(n_copies))
        super().__init__(Board(self.copies.spec, n_copies), self.copies.repeatable)

    def reset_copies(self, slots: list[int], seeds: list[int]) -> None:
        self.copies.reset(self.board, slots, seeds)

    def step_copies(self, slots: list[int]) -> Mapping[int, Mapping[str, float]]:
        return self.copies.step(self.board, slots)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self.copies.set_parameters(parameters)

    def render(self, slot: int) -> np.ndarray | None:
        return self.copies.envs[slot].render()

    def film(self, slot: int, show: Callable[[np.ndarray], None]) -> bool:
        """From now on, hand ``show`` every frame of ``slot``: repeated and last steps too."""
        self.copies.envs[slot] = Filmed.inside(self.copies.envs[slot], show)
        return True

    def close(self) -> None:
        self.copies.close()
