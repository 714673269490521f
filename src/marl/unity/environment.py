"""``env=unity``: builds, the editor or the stand-in player, behind the rows contract."""

import logging
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from marl.core.errors import EnvError, SettingError
from marl.core.memory import require_room_for_copies
from marl.core.parameters import Value
from marl.core.seeding import EpisodeSeeds, derive_seed
from marl.envs.contract import Actions, EnvContext, Environment, Rows
from marl.unity import wire
from marl.unity.link import Link
from marl.unity.process import find_executable
from marl.unity.scene import Scene
from marl.unity.settings import UnitySettings
from marl.unity.side import join_rows, take_rows

logger = logging.getLogger(__name__)

LEAST_PLAYER_BYTES = 100e6


class UnityEnv(Environment):
    """``context.n_copies`` players, which simulate at the same time. Each area is a slot.

    Scenes restart their own episodes and take one seed at launch, so ``reset`` uses none.
    """

    Settings = UnitySettings
    can_replay = False

    def __init__(self, settings: UnitySettings, context: EnvContext) -> None:
        self.exclusive = settings.editor or bool(settings.port)
        if self.exclusive and context.n_copies > 1:
            reason = "there is one editor" if settings.editor else "env_args.port serves one player"
            raise SettingError("batch_size_run", f"must be 1, since {reason}.")
        require_room_for_copies(context.n_copies, LEAST_PLAYER_BYTES)
        self._settings = settings
        self._opened = ExitStack()
        self._close = weakref.finalize(self, self._opened.close)  # also runs at exit
        try:
            self.scenes = self._launch(context)
            for scene in self.scenes:
                scene.connect(settings.num_areas or (8 if settings.stand_in else 1))
            parts = [scene.discover() for scene in self.scenes]
            self.spec, *others = (scene.side.spec for scene in self.scenes)
            if other := next((spec for spec in others if spec != self.spec), None):
                raise EnvError(
                    f"Copies of the build began differently: {self.spec}, and {other}. "
                    "If teams vary in size, set env_args.team_size."
                )
        except BaseException:
            self.close()
            raise
        self.n_slots = 0
        self._slots: list[list[int]] = [[] for _ in self.scenes]  # our numbers for each scene's
        self._started = self._must_restart = False
        self._resets: dict[str, int] = {}  # that each parameter's lessons have asked for
        self._merge(parts)

    def reset(self, seeds: EpisodeSeeds) -> Rows:
        # The scenes were reset to learn their sizes. Only parameters set since call for another.
        if self._must_restart:
            self._restart()
        self._started = True
        return take_rows(self._rows, slice(self._rows.n_ended, None), ())

    def step(self, actions: Actions) -> Rows:
        if self._must_restart:
            self._restart()
            return self._rows
        deadline = time.monotonic() + self.scenes[0].link.timeout
        while True:
            for scene, own in zip(self.scenes, self._awaiting, strict=True):
                scene.send(Actions(actions.discrete[own], actions.continuous[own]))
            self._merge([scene.receive() for scene in self.scenes])
            if len(self._rows):
                return self._rows
            if time.monotonic() > deadline:
                raise self.scenes[0].link.error(
                    "The scene runs, but the team has stopped asking for decisions "
                    "(env_args.timeout). Are its agents enabled again after an episode?"
                )

    def set_testing(self, testing: bool) -> None:
        scale = self._settings.test_time_scale if testing else self._settings.learning_time_scale
        for scene in self.scenes:
            scene.channels.engine.set_configuration_parameters(time_scale=scale)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """They reach the scene's ``EnvironmentParameters`` with the next actions."""
        for name, value in parameters.items():
            resets = Value.of(value).resets
            self._must_restart |= not self._started or resets > self._resets.get(name, resets)
            self._resets[name] = resets
        for scene in self.scenes:
            scene.channels.set_parameters(parameters)

    def close(self) -> None:
        self._close()

    def _restart(self) -> None:
        self._must_restart = False
        self._merge([scene.restart() for scene in self.scenes])

    def _launch(self, context: EnvContext) -> list[Scene]:
        settings, opened = self._settings, self._opened
        command = _command(settings)
        logs = context.log_dir or Path(
            opened.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        )
        port = wire.EDITOR_PORT * settings.editor if settings.port is None else settings.port
        timeout = settings.timeout or (600 if settings.editor else 60)
        scenes = []
        for copy in range(context.n_copies):
            link = Link(command, port, logs / f"player-{copy}.log", timeout)
            opened.callback(link.close)
            scenes.append(Scene(link, settings, context, derive_seed(context.seed, copy)))
        for scene in scenes:  # these run first, so that the players quit side by side
            opened.callback(scene.link.hang_up)
        if settings.editor:
            logger.warning("Waiting on port %d: press Play in the Unity editor.", link.port)
        return scenes

    def _merge(self, parts: list[Rows]) -> None:
        """Join the scenes' rows, and note which of the coming actions are whose."""
        self._awaiting: list[slice | np.ndarray]
        if len(parts) == 1:
            self._rows, self._awaiting = parts[0], [slice(None)]
            self.n_slots = self.scenes[0].side.seating.n_slots
            return
        for index, (scene, slots) in enumerate(zip(self.scenes, self._slots, strict=True)):
            revealed = scene.side.seating.n_slots - len(slots)
            slots += range(self.n_slots, self.n_slots + revealed)
            self.n_slots += revealed
            parts[index] = replace(parts[index], slot=np.array(slots, np.int64)[parts[index].slot])
        rows = join_rows(parts)
        ends = rows.terminated | rows.truncated
        order = np.lexsort((rows.slot, ~ends))
        info = [rows.info[index] for index in rows.slot[ends].argsort()]
        self._rows = take_rows(rows, order, info)
        owners = np.repeat(range(len(parts)), [len(part) for part in parts])[order[len(info) :]]
        self._awaiting = [(owners == index).nonzero()[0] for index in range(len(parts))]


def _command(settings: UnitySettings) -> list[str] | None:
    if settings.editor:
        return None
    if settings.path is not None:
        program = [str(find_executable(settings.path))]
    else:  # -P: a file in the working directory must not shadow a module
        program = [sys.executable, "-P", "-m", "marl.unity.stand_in", settings.map_name]
        program += ["--state-sensor", settings.state_sensor] if settings.state_sensor else []
    return [*program, *(["-nographics", "-batchmode"] * settings.no_graphics), *settings.args]
