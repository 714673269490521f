"""Games small enough to solve by hand, for checking what a method can represent."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import BLUE, INK, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, View
from marl.envs.lockstep import Outcomes
from marl.tasks.toolkit.arrays import ArrayEnvironment

END = -1

PAYOFFS = {
    "nonmonotonic": [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]],
    "climbing": [[11, -30, 0], [-30, 7, 6], [0, 0, 5]],
    "penalty": [[10, 0, -100], [0, 2, 0], [-100, 0, 10]],
    "unlike": [[0, 2], [2, -1]],
    "distinct": np.reshape([int(len({*u}) == 4) for u in np.ndindex(4, 4, 4, 4)], [4] * 4).tolist(),
}


class Progress(NamedTuple):
    stage: np.ndarray  # [S] int64, or END


class StagedGame(ArrayEnvironment):
    """Play starts at stage 0. All players see the stage, one-hot; it is also the state.

    ``payoff`` and ``following`` are ``[stage, first player's action, second player's, ...]``:
    the team's reward, and the next stage or END.
    """

    def __init__(self, payoff: np.ndarray, following: np.ndarray, n_slots: int) -> None:
        n_stages, n_actions, *others = payoff.shape
        spec = EnvSpec(
            n_agents=1 + len(others),
            sensors=(Sensor("obs", (n_stages,)),),
            actions=ActionSpec((n_actions,)),
            state=(Sensor("state", (n_stages,)),),
        )
        super().__init__(spec, n_slots, Progress(np.zeros(n_slots, np.int64)))
        self._payoff = payoff.astype(np.float32)
        self._following = following
        self._one_hot = np.eye(n_stages + 1, n_stages, dtype=np.float32)  # END's row is zero

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self.arrays.stage[slots] = 0

    def advance(self, actions: Actions) -> Outcomes:
        stage = self.arrays.stage
        played = (stage, *self.choices(actions).T)
        reward = self._payoff[played]
        stage[:] = self._following[played]
        return Outcomes(self._no_rewards, reward, stage == END, self._nowhere)

    def observe(self, slots: np.ndarray) -> View:
        state = self._one_hot[self.arrays.stage[slots]]
        return {**self.unmasked(state[:, None].repeat(self.spec.n_agents, 1)), "state": state}

    def render(self, slot: int) -> np.ndarray:
        """The payoffs of the stage in play: the first half of the players pick the row."""
        payoff = self._payoff[self.arrays.stage[slot]]
        payoff = payoff.reshape(len(payoff) ** (payoff.ndim // 2), -1)
        canvas = Canvas(*payoff.shape)
        canvas.grid(*payoff.shape)
        for (row, column), value in np.ndenumerate(payoff):
            colour = BLUE if value == self._payoff.max() else INK
            canvas.label((column + 0.5, row + 0.5), f"{value:g}", 0.3, colour)
        return canvas.pixels()


class TwoStep(StagedGame):
    """The QMIX paper's game. The first player picks a branch: A pays 7, B pays [[0, 1], [1, 8]]."""

    def __init__(self, settings: EnvSettings, context: EnvContext) -> None:
        payoff = np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])
        following = np.full_like(payoff, END)
        following[0] = [[1, 1], [2, 2]]
        super().__init__(payoff, following, context.n_copies)


@dataclass(frozen=True)
class MatrixSettings(EnvSettings):
    game: Literal["nonmonotonic", "climbing", "penalty", "unlike", "distinct"] = setting(
        "nonmonotonic", "Which table of payoffs is played."
    )

    def task(self) -> str:
        return f"matrix-{self.game}"


class MatrixGame(StagedGame):
    """One step: the team gets the table's entry for its actions."""

    Settings = MatrixSettings

    def __init__(self, settings: MatrixSettings, context: EnvContext) -> None:
        payoff = np.array([PAYOFFS[settings.game]])
        super().__init__(payoff, np.full_like(payoff, END), context.n_copies)
