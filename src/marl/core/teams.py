"""Naming the teams of a game that has several, as Unity does: ``Behaviour?team=N``."""

import re
from dataclasses import dataclass

from marl.core.specs import EnvSpec

_SIDE = "?team="


@dataclass(frozen=True)
class Team:
    """Teams of one ``behaviour`` share a policy, and teams of one ``side`` are allies."""

    name: str
    spec: EnvSpec

    @property
    def behaviour(self) -> str:
        return behaviour_key(self.name)

    @property
    def side(self) -> int:
        return side_of(self.name)


def team_name(behaviour: str, side: int) -> str:
    return f"{behaviour}{_SIDE}{side}"


def side_of(team: str) -> int:
    match = re.search(r"\?team=(-?\d+)$", team)
    return int(match[1]) if match else 0


def is_called(team: str, name: str) -> bool:
    """A name without ``?team=N`` means every team."""
    return name in (team, team.rpartition(_SIDE)[0])


def behaviour_key(team: str) -> str:
    """Its behaviour's name, fit to be a key and a folder that is not taken for a step's."""
    key = re.sub(r"[^\w-]+", "_", team.rpartition(_SIDE)[0] or team)[:60]
    return f"_{key}" if key.isdigit() else key
