"""An environment, set up as a checkpoint's tests had it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from marl.checkpoints.checkpoint import Checkpoint
from marl.config.resolve import resolve_layer
from marl.config.sources import COMMAND_LINE, Entry, from_assignments
from marl.core.curriculum import Curriculum
from marl.core.errors import CheckpointError, SettingError
from marl.core.rewards import RewardSettings
from marl.core.seeding import EpisodeSeeds, Stream, derive_seed
from marl.core.settings import Part
from marl.core.specs import EnvSpec
from marl.envs.contract import EnvContext, Environment, RowPolicy
from marl.envs.factory import make_env, make_match
from marl.envs.match import Match

Game = TypeVar("Game", Environment, Match)
_KEYS = ("env", "env_args", "env_parameters", "reward_scalarisation", "seed")
_OF_ONE_TEAM = ("behaviour", "others")


@dataclass(frozen=True)
class Stage:
    env: Part[Any]
    seed: int = 0
    t_env: int = 0
    parameters: dict[str, float] = field(default_factory=dict)
    rewards: RewardSettings = field(default_factory=RewardSettings)
    n_copies: int = 1

    @staticmethod
    def of(
        checkpoint: Checkpoint, assignments: Sequence[str] = (), every_team: bool = False
    ) -> "Stage":
        """What ``evaluate=True`` would play, given the same ``key=value`` words.

        With ``every_team``, not only the one that a checkpoint of one policy was trained as.
        """
        values = checkpoint.config
        if every_team and not checkpoint.behaviours:
            arguments = {k: v for k, v in values["env_args"].items() if k not in _OF_ONE_TEAM}
            values = values | {"env_args": arguments}
        given = from_assignments(assignments)
        for key in given:
            if key.partition(".")[0] not in _KEYS:
                raise SettingError(key, f"it has no effect here. These have: {', '.join(_KEYS)}.")
        given["checkpoint_path"] = Entry(str(checkpoint.path), COMMAND_LINE)
        run = resolve_layer(given, lambda _: values).settings
        curriculum = Curriculum(run.env_parameters, run.seed)
        if run.env_parameters:
            with checkpoint.fitting():
                curriculum.load_state_dict(checkpoint.read("loop")["curriculum"])
        parameters = curriculum.values(checkpoint.t_env)
        rewards = run.runner.settings.rewards
        n_copies = getattr(run.runner.settings, "batch_size_run", 1)
        return Stage(run.env, 0, checkpoint.t_env, parameters, rewards, n_copies).seeded(run.seed)

    @property
    def task(self) -> str:
        return str(getattr(self.env.settings, "task", lambda: None)() or self.env.name)

    def seeded(self, seed: int | None) -> "Stage":
        """With the streams that ``evaluate=True`` draws from ``seed``."""
        return self if seed is None else replace(self, seed=derive_seed(seed, Stream.EVALUATION))

    def seeds(self, first: int = 0) -> EpisodeSeeds:
        """The seeds of the test's episodes, from number ``first`` on."""
        return EpisodeSeeds(derive_seed(self.seed, Stream.TEST_ENV, self.t_env), first)

    def open(self) -> Environment:
        """One copy. It may still hold several slots."""
        context = EnvContext(seed=self.seeds().root, load_policy=self._other_team)
        return self._for_testing(make_env(self.env, context))

    def open_match(self, expected: Collection[str]) -> Match:
        """With as many copies as the run had."""
        context = EnvContext(self.n_copies, self.seeds().root, load_policy=self._other_team)
        return self._for_testing(make_match(self.env, context, expected))

    def _for_testing(self, env: Game) -> Game:
        try:
            if self.parameters:
                env.set_parameters(self.parameters)
            env.set_testing(True)
        except BaseException:
            env.close()
            raise
        return env

    def _other_team(self, path: Path) -> RowPolicy:
        from marl.checkpoints.policy import CheckpointPlayer  # imports torch

        return CheckpointPlayer(path, derive_seed(self.seed, Stream.OTHER_TEAMS))


def require_fit(checkpoint: Checkpoint, spec: EnvSpec) -> None:
    """The global state serves training alone, so it need not match."""
    if replace(spec, state=()) != replace(checkpoint.spec, state=()):
        raise CheckpointError(
            f"The checkpoint {checkpoint.path} was trained on {checkpoint.spec}, "
            f"but here it would play {spec}."
        )
