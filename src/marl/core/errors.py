"""Errors whose message says it all: the command line prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class MarlError(Exception):
    """A problem that the user can put right."""


class ConfigError(MarlError):
    """The configuration can't be run."""


class SettingError(ConfigError):
    """A key has an impossible value. The configuration reader adds where it was set.

    Where keys clash, name the others in ``also``: the one that was set last takes the blame.
    """

    def __init__(self, key: str, problem: str, also: Sequence[str] = ()) -> None:
        super().__init__(key, problem, also)
        self.also = also
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class EnvError(MarlError):
    """An environment could not start, broke its contract or stopped."""


class CheckpointError(MarlError):
    """A checkpoint is missing, damaged or made for another run."""


class DivergedError(MarlError):
    """A quantity in training is no longer finite."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or "" if none is close."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower_case[matches[0]]}'?" if matches else ""
