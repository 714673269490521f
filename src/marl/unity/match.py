"""Builds, the editor or the stand-in player, with every team that a run plays in them."""

import logging
import sys
import tempfile
import time
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from marl.core.errors import EnvError, SettingError
from marl.core.memory import require_room_for_copies
from marl.core.parameters import Value
from marl.core.seeding import EpisodeSeeds, derive_seed
from marl.core.teams import Team
from marl.envs.contract import Actions, EnvContext, Rows
from marl.envs.match import Match
from marl.envs.rows import join_rows, take_rows
from marl.unity import wire
from marl.unity.link import Link
from marl.unity.process import find_executable
from marl.unity.scene import Scene
from marl.unity.settings import UnitySettings
from marl.unity.side import Side

logger = logging.getLogger(__name__)

LEAST_PLAYER_BYTES = 100e6


class UnityMatch(Match):
    """``context.n_copies`` players, which simulate at the same time. Each area is a slot.

    Scenes restart their own episodes and take one seed at launch, so ``reset`` uses none.
    Unless the teams are kept ``apart``, those of ``env_args.behaviour`` count as one.
    """

    def __init__(
        self,
        settings: UnitySettings,
        context: EnvContext,
        expected: Collection[str] = (),
        apart: bool = True,
    ) -> None:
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
            parts = [scene.discover(apart, expected) for scene in self.scenes]
            specs, *others = ([side.spec for side in scene.sides] for scene in self.scenes)
            if other := next((theirs for theirs in others if theirs != specs), None):
                raise EnvError(
                    f"Copies of the build began differently: {'; '.join(map(str, specs))}, and "
                    f"{'; '.join(map(str, other))}. If teams vary in size, set env_args.team_size."
                )
        except BaseException:
            self.close()
            raise
        self.teams = [Team(spec.wiring[0].name, spec) for spec in specs]
        self.joined = [Joined(own) for own in zip(*(s.sides for s in self.scenes), strict=True)]
        self._started = self._must_restart = False
        self._resets: dict[str, int] = {}  # that each parameter's lessons have asked for
        self._join(parts)

    def reset(self, seeds: EpisodeSeeds) -> list[Rows]:
        # The scenes were reset to learn their sizes. Only parameters set since call for another.
        if self._must_restart:
            self._restart()
        self._started = True
        return [take_rows(rows, slice(rows.n_ended, None), ()) for rows in self._rows]

    def step(self, actions: Sequence[Actions]) -> list[Rows]:
        if self._must_restart:
            self._restart()
            return self._rows
        deadline = time.monotonic() + self.scenes[0].link.timeout
        while True:
            for index, scene in enumerate(self.scenes):
                teams = zip(self.joined, actions, strict=True)
                scene.send([team.share(own, index) for team, own in teams])
            self._join([scene.receive() for scene in self.scenes])
            if any(map(len, self._rows)):
                return self._rows
            if time.monotonic() > deadline:
                raise self.scenes[0].link.error(
                    "The scene runs, but the team has stopped asking for decisions "
                    "(env_args.timeout). Are its agents enabled again after an episode?"
                )

    def alone(self, team: Team) -> dict[str, object]:
        return {"behaviour": team.name}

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
        self._join([scene.restart() for scene in self.scenes])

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

    def _join(self, by_scene: list[list[Rows]]) -> None:
        teams = zip(self.joined, zip(*by_scene, strict=True), strict=True)
        self._rows = [team.join(parts) for team, parts in teams]


class Joined:
    """One team's areas in every scene, under one numbering."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self.n_slots, self._sides = 0, sides
        self._slots: list[list[int]] = [[] for _ in sides]  # our numbers for each scene's
        self._awaiting: Sequence[slice | np.ndarray] = [slice(None)]

    def join(self, parts: Sequence[Rows]) -> Rows:
        """Also notes which of the coming actions are whose."""
        if len(parts) == 1:
            self.n_slots = self._sides[0].seating.n_slots
            return parts[0]
        renumbered = []
        for side, slots, part in zip(self._sides, self._slots, parts, strict=True):
            revealed = side.seating.n_slots - len(slots)
            slots += range(self.n_slots, self.n_slots + revealed)
            self.n_slots += revealed
            renumbered.append(replace(part, slot=np.array(slots, np.int64)[part.slot]))
        rows = join_rows(renumbered)
        ends = rows.terminated | rows.truncated
        order = np.lexsort((rows.slot, ~ends))
        info = [rows.info[index] for index in rows.slot[ends].argsort()]
        owners = np.repeat(range(len(parts)), [len(part) for part in parts])[order[len(info) :]]
        self._awaiting = [(owners == index).nonzero()[0] for index in range(len(parts))]
        return take_rows(rows, order, info)

    def share(self, actions: Actions, scene: int) -> Actions:
        own = self._awaiting[scene]
        return Actions(actions.discrete[own], actions.continuous[own])


def _command(settings: UnitySettings) -> list[str] | None:
    if settings.editor:
        return None
    if settings.path is not None:
        program = [str(find_executable(settings.path))]
    else:  # -P: a file in the working directory must not shadow a module
        program = [sys.executable, "-P", "-m", "marl.unity.stand_in", settings.map_name]
        program += ["--state-sensor", settings.state_sensor] if settings.state_sensor else []
    return [*program, *(["-nographics", "-batchmode"] * settings.no_graphics), *settings.args]
