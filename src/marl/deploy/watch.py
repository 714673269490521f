"""A checkpoint's test episodes, frame by frame."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from marl.checkpoints.checkpoint import Checkpoint
from marl.checkpoints.policy import load_controller
from marl.controllers.actor import Actor
from marl.controllers.base import Situation
from marl.core.errors import CheckpointError
from marl.core.seeding import Stream, generator
from marl.deploy.stage import Stage, require_fit
from marl.envs.contract import Environment
from marl.unity.settings import UnitySettings
from marl.viewing.camera import Camera
from marl.viewing.window import Window, pack_frame

# A Unity build draws itself: in real time, and in a window larger than training's.
_UNITY_FOR_WATCHING = {"test_time_scale": 1, "no_graphics": False, "width": 1280, "height": 720}


def stage_for_watching(checkpoint: Checkpoint, assignments: Sequence[str]) -> Stage:
    stage = Stage.of(checkpoint, assignments)
    if not isinstance(unity := stage.env.settings, UnitySettings):
        return stage
    if unity.stand_in:  # it has no window, but the task that it hosts can be drawn
        others = [word for word in assignments if not word.startswith(("env=", "env_args"))]
        return Stage.of(
            checkpoint, [*others, "env=skirmish", f"env_args.map_name={unity.map_name}"]
        )
    defaults = [f"env_args.{key}={value}" for key, value in _UNITY_FOR_WATCHING.items()]
    return Stage.of(checkpoint, [*defaults, *assignments])


def draws_itself(stage: Stage) -> bool:
    return isinstance(stage.env.settings, UnitySettings)


class Showing:
    """Plays every slot of ``env``, and follows slot 0."""

    def __init__(self, checkpoint: Checkpoint, stage: Stage, env: Environment) -> None:
        self._stage, self._env = stage, env
        self._rng = generator(stage.seed, Stream.TEST_ACTIONS, stage.t_env)
        self._take_up(checkpoint)
        self._camera = Camera(env)
        self._rows = env.reset(stage.seeds())
        self._opening = self._camera.take(self._rows).frames
        self.has_pictures = bool(self._opening)

    def episode(self, show: Callable[[np.ndarray], None]) -> tuple[float, int]:
        """Shows one to its end. Returns its common return and its length."""
        situation = Situation("test", self.checkpoint.t_env, self._rng)
        length, total = 0, 0.0
        while self._opening:
            show(self._opening.pop(0))
        while True:
            rows = self._rows = self._env.step(self._actor.decide(self._rows, situation).actions)
            # Of an ending row and a first row, it is the former that holds a reward.
            for row in (rows.slot == 0).nonzero()[0][:1]:
                if not rows.first[row]:
                    length += 1
                    total += self._stage.rewards.common(rows.team_reward[row], rows.rewards[row])[0]
            shots = self._camera.take(rows)
            for frame in shots.frames:
                show(frame)
            if shots.ended:
                return float(total), length

    def follow(self, find: Callable[[], Checkpoint]) -> None:
        """Take up what ``find`` gives, if that is new. Call it between episodes."""
        with suppress(CheckpointError, OSError):  # the run may delete one while it is being read
            if (found := find()).path != self.checkpoint.path:
                self._take_up(found)

    def _take_up(self, checkpoint: Checkpoint) -> None:
        require_fit(checkpoint, self._env.spec)
        self._actor = Actor(load_controller(checkpoint))
        self.checkpoint = checkpoint


class WindowClosed(Exception):
    pass


class PacedWindow:
    """Shows every frame, no faster than ``fps``."""

    def __init__(self, window: Window, fps: float) -> None:
        self.caption = "marl"
        self._window, self._period, self._due = window, 1 / fps, 0.0

    def show(self, frame: np.ndarray) -> None:
        time.sleep(max(0.0, self._due - time.monotonic()))
        self._due = time.monotonic() + self._period
        if not self._window.is_open:
            raise WindowClosed
        self._window.send(pack_frame(frame), self.caption)
