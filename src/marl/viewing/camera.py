"""Every frame of one slot, sorted into episodes."""

from typing import NamedTuple

import numpy as np

from marl.envs.contract import Environment, Rows


class Shots(NamedTuple):
    """What one call of the environment showed."""

    frames: list[np.ndarray]  # of the episode in progress
    ended: bool  # the last of them is that episode's last


class Camera:
    """Set it up before ``reset``, and call ``take`` with each report."""

    def __init__(self, env: Environment, slot: int = 0) -> None:
        self._env, self._slot = env, slot
        self._frames: list[np.ndarray] = []
        self._filmed = env.film(slot, self._keep)

    def take(self, rows: Rows) -> Shots:
        own = rows.slot == self._slot
        ended, awaits = own[: rows.n_ended].any(), own[rows.n_ended :].any()
        if not self._filmed and awaits and (frame := self._env.render(self._slot)) is not None:
            self._keep(frame)
        # The first frame of the next episode waits for the next call.
        split = len(self._frames) - int(ended and awaits)
        frames, self._frames = self._frames[:split], self._frames[split:]
        return Shots(frames, bool(ended))

    def rewind(self) -> None:
        """Forget the frames that have not been taken."""
        self._frames = []

    def _keep(self, frame: np.ndarray) -> None:
        self._frames.append(frame.copy())  # an environment may draw the next in the same array
