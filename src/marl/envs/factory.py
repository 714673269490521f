"""Building whichever kind of environment a run names."""

from typing import Any

from marl.core.errors import SettingError
from marl.core.settings import Part
from marl.envs.batched import Batched
from marl.envs.contract import EnvContext, Environment
from marl.envs.team import TeamEnv


def make_env(part: Part[Any], context: EnvContext) -> Environment:
    if issubclass(part.factory, TeamEnv):
        return Batched(part.build, context.n_copies)
    if issubclass(part.factory, Environment):
        return part.build(context)
    raise SettingError("env", f"'{part.name}' must be a subclass of marl.TeamEnv.")
