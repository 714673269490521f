"""Telling a PyMARL run that finished from one that was killed.

PyMARL leaves by ``os._exit``, so Sacred records no ending, nor what followed its last heartbeat.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from marl.core.paths import tail

_FAREWELL = re.compile(r"(Finished Training|^Exiting Main|^Exiting script)\s*$", re.MULTILINE)
_TAIL_BYTES = 8192
# A short run's silence could hide most of it. These shares of t_max must have been logged.
_LEAST_LOGGED = 0.5
_LEAST_LOGGED_IF_OVERDUE = 0.9


def says_it_finished(output: Path) -> bool:
    """Whether Sacred happened to save the last lines that the run printed."""
    return bool(_FAREWELL.search(tail(output, _TAIL_BYTES)))


def logged_to_the_end(series: Iterable[Sequence[float]], t_max: float, unsaved: float) -> bool:
    """Whether no statistic was due again before ``t_max``, unless after the last heartbeat.

    ``series`` has the steps at which each was logged. ``unsaved`` is the time between heartbeats,
    as a share of the run's.
    """
    repeated = [steps for steps in series if len(steps) > 1]
    if not repeated:
        return False
    first, last = min(steps[0] for steps in repeated), max(steps[-1] for steps in repeated)
    due = min(steps[-1] + max(b - a for a, b in pairwise(steps)) for steps in repeated)
    if due > t_max:
        return last >= _LEAST_LOGGED * t_max
    return last >= _LEAST_LOGGED_IF_OVERDUE * t_max and due + unsaved * (last - first) > t_max
