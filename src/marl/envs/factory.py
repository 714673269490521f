"""Building whichever kind of environment a run names."""

from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import Any

from marl.core.errors import SettingError
from marl.core.settings import Part
from marl.envs.batched import Batched
from marl.envs.contract import Contest, EnvContext, Environment
from marl.envs.match import ContestMatch, Match
from marl.envs.once import warn_once
from marl.envs.split import OneTeam, SplitMatch, TeamsSettings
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


def make_match(part: Part[Any], context: EnvContext, expected: Collection[str] = ()) -> Match:
    """``expected`` are behaviours to wait for, in a game that does not list its own."""
    if make := getattr(part.factory, "as_match", None):
        return make(part.settings, context, expected)
    if issubclass(part.factory, Contest):
        return ContestMatch(part.build(context))
    if issubclass(part.factory, TeamEnv):
        make = partial(make_team, part, warns=False)
        with closing(make()) as one:
            if one.teams:
                return SplitMatch(Batched(make, context.n_copies), one.teams)
    raise SettingError(
        "env", f"'{part.name}' has one team, so it has no behaviours to train apart or to oppose."
    )


def make_team(part: Part[TeamEnv], warns: bool = True) -> TeamEnv:
    """One copy, inside the wrappers that its settings ask for.

    It ``warns`` if agents that may be opponents are about to be one team.
    """
    env = part.build()
    if isinstance(part.settings, TeamsSettings) and part.settings.behaviour:
        env = OneTeam(env, part.settings.behaviour)
    elif isinstance(part.settings, TeamsSettings) and warns and len(set(env.teams)) > 1:
        warn_once(
            f"{', '.join(dict.fromkeys(env.teams))} are trained as one team. If some are "
            "opponents, set self_play=True, policy_per_behaviour=True or env_args.behaviour."
        )
    return wrap(env, part.settings) if isinstance(part.settings, WrapperSettings) else env
