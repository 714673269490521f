"""Counting a scene's teams as they first appear."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from marl.core.errors import SettingError
from marl.core.teams import behaviour_key, is_called, side_of
from marl.unity.seating import Key, team_key
from marl.unity.side import Sent

logger = logging.getLogger(__name__)


class Census:
    def __init__(self, independent: bool) -> None:
        self._independent = independent
        self._groups: dict[Key, dict[int, str]] = defaultdict(dict)  # each agent's behaviour
        self.largest = 0  # the most agents that a group has had at once
        self._largest: dict[str, int] = {}  # the same of one behaviour's, by its full name

    @property
    def is_playing(self) -> bool:
        return any(self._groups.values())

    def count(self, sent: Sent) -> None:
        for behaviour, agents in sent:
            for agent in agents:
                members = self._groups[team_key(agent, self._independent)]
                members[agent.id] = behaviour.name
                if agent.done:
                    del members[agent.id]
        for members in self._groups.values():
            names = list(members.values())
            self.largest = max(self.largest, len(names))
            for name in set(names):
                self._largest[name] = max(self._largest.get(name, 0), names.count(name))

    def largest_like(self, team: str) -> int:
        """Teams that share a policy must have one size."""
        alike = (
            n for name, n in self._largest.items() if behaviour_key(name) == behaviour_key(team)
        )
        return max(alike, default=1)

    def warn_of_loners(self) -> None:
        groups = self._groups
        if self._independent and len(groups) > 1 and all(alone for alone, _ in groups):
            logger.warning(
                "The scene's %d agents are in no group, so each plays its own episodes. "
                "If they are one team, set env_args.ungrouped=team.",
                len(groups),
            )

    def check_opponents(self, names: Sequence[str]) -> None:
        """For one policy that plays all of ``names``."""
        teams = sorted(self._largest)
        if len({*map(side_of, teams)}) < 2:
            return
        ungrouped = set(self._groups.get((0, 0), {}).values())
        for name in names:
            if len(rivals := sorted(team for team in ungrouped if is_called(team, name))) > 1:
                raise SettingError(
                    "env_args.ungrouped",
                    f"it would make one team of the opponents {' and '.join(rivals)}. Name one "
                    "of them in env_args.behaviour, or set self_play=True.",
                )
        logger.warning(
            "%s have different team ids, but one policy plays them all, in tests too. If they are "
            "opponents, test returns and 'best' mean nothing: set self_play=True.",
            " and ".join(teams),
        )
