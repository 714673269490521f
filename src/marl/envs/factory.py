"""Building whichever kind of environment a run names."""

from functools import partial
from typing import Any

from marl.core.errors import SettingError
from marl.core.settings import Part
from marl.envs.batched import Batched
from marl.envs.contract import EnvContext, Environment
from marl.envs.team import TeamEnv
from marl.envs.wrappers import WrapperSettings, wrap


def make_env(part: Part[Any], context: EnvContext) -> Environment:
    if issubclass(part.factory, TeamEnv):
        return Batched(partial(make_team, part), context.n_copies)
    if issubclass(part.factory, Environment):
        return part.build(context)
    raise SettingError(
        "env",
        f"'{part.name}' must be a subclass of marl.TeamEnv. For a class written for PyMARL, "
        f"use env=pymarl with env_args.key={part.name}",
    )


def make_team(part: Part[TeamEnv]) -> TeamEnv:
    """One copy, inside the wrappers that its settings ask for."""
    env = part.build()
    return wrap(env, part.settings) if isinstance(part.settings, WrapperSettings) else env
