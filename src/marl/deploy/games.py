"""What a referee runs: one game at a time, whose agents each have a named seat."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl.core.errors import EnvError
from marl.core.specs import EnvSpec
from marl.deploy.stage import Stage
from marl.envs.contract import Actions, Rows, View
from marl.envs.random_play import random_actions


def finite(values: Any, name: str) -> Any:
    """A game's own fault must not be laid at a player's door."""
    if not np.isfinite(values).all():
        raise EnvError(f"The environment's '{name}' holds NaN or infinity.")
    return values


class Game(ABC):
    seats: list[str]
    spec: EnvSpec  # of the views that players get
    over: bool

    @abstractmethod
    def start(self, number: int) -> None:
        """Begin the game of this number, whatever became of the last."""

    @abstractmethod
    def sides(self, endpoints: Sequence[str]) -> list[list[int]]:
        """The groups of seats that are asked together and share a memory, given who plays each."""

    @abstractmethod
    def view(self, side: list[int]) -> View | None:
        """What these seats see, or None if they need not be asked now."""

    @abstractmethod
    def step(self, moves: Sequence[tuple[list[int], Actions]]) -> None:
        """Play the legal actions of each side that had a view."""

    @abstractmethod
    def score(self) -> dict[str, Any]:
        """For the record: ``returns`` by seat so far, and whatever else the game counts."""

    @abstractmethod
    def close(self) -> None: ...

    def remarks(self, actions: Actions) -> dict[str, Any]:
        """More fields for the record of a move."""
        return {}


class TeamGame(Game):
    """Any environment that can be trained on. Its agents sit in seats 0, 1, ...

    A game is one episode of one slot. A scene's other areas act at random meanwhile.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage, self._env = stage, stage.open()
        self._rng = np.random.default_rng(stage.seed)
        self.spec = self._env.spec
        self.seats = [str(seat) for seat in range(self.spec.n_agents)]

    def start(self, number: int) -> None:
        self.over, self._team_return = False, 0.0
        self._own_returns = np.zeros(self.spec.n_agents)
        self._info: dict[str, float] = {}
        self._rows = self._env.reset(self._stage.seeds(number))
        while not self._rows.first.any():  # a scene that can't be restarted plays itself out
            self._rows = self._env.step(self._at_random())
        self._row = int(self._rows.first.argmax())

    def sides(self, endpoints: Sequence[str]) -> list[list[int]]:
        sides: dict[str, list[int]] = {}
        for seat, endpoint in enumerate(endpoints):
            sides.setdefault(endpoint, []).append(seat)
        return list(sides.values())

    def view(self, side: list[int]) -> View | None:
        """To a side, the agents in other seats look dead: it gets nothing that they see."""
        view = {}
        for name in (*(s.name for s in self.spec.sensors), "avail_actions", "alive", "acts"):
            shown = self._rows.view[name][self._row]
            view[name] = np.zeros_like(shown)
            view[name][side] = finite(shown[side], name)
        return view if view["acts"].any() else None

    def step(self, moves: Sequence[tuple[list[int], Actions]]) -> None:
        slot, row = self._rows.slot[self._row], self._row - self._rows.n_ended
        joint, acts = self._at_random(), self._rows.view["acts"][self._row]
        for side, actions in moves:
            acting = [seat for seat in side if acts[seat]]
            for whole, part in zip(joint, actions, strict=True):
                whole[row, acting] = part[acting]
        self._rows = self._env.step(joint)
        while slot not in self._rows.slot:
            self._rows = self._env.step(self._at_random())
        self._take(self._rows, int((self._rows.slot == slot).argmax()))

    def score(self) -> dict[str, Any]:
        common = self._stage.rewards.common(np.array([self._team_return]), self._own_returns)
        returns = dict(zip(self.seats, self._team_return + self._own_returns, strict=True))
        info = {name: x if np.isfinite(x) else None for name, x in self._info.items()}
        return {"return": common[0], "returns": returns, "info": info}

    def close(self) -> None:
        self._env.close()

    def _take(self, rows: Rows, row: int) -> None:
        self._row, self.over = row, row < rows.n_ended
        self._team_return += float(finite(rows.team_reward[row], "team_reward"))
        self._own_returns += finite(rows.rewards[row], "rewards")
        if self.over:
            self._info = dict(rows.info[row])

    def _at_random(self) -> Actions:
        allowed = self._rows.view["avail_actions"][self._rows.n_ended :]
        return random_actions(self.spec.actions, allowed, self._rng)
