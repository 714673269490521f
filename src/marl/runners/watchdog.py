"""Noticing play that can't go well: episodes that never end, and agents with nothing to choose."""

import logging

import numpy as np

from marl.core.errors import ConfigError
from marl.core.memory import describe_bytes
from marl.core.specs import ActionSpec
from marl.envs.contract import Rows

logger = logging.getLogger(__name__)

SHORT_EPISODE, LONGEST_EPISODE = 1024, 30_000  # steps
MOST_OPEN_BYTES = 1e9


class Watchdog:
    """One serves all the environments of a runner, so that it warns once."""

    def __init__(self, actions: ActionSpec, longest: int | None = None) -> None:
        self._starts = np.cumsum([0, *actions.branches])[:-1]
        self._longest = longest
        self._warned = not actions.branches
        self._saw_an_ending = False

    def check(self, rows: Rows, steps: int, bytes_held: int) -> None:
        """``steps`` of the longest stretch that is kept whole, and the bytes to hold all such."""
        self._saw_an_ending |= rows.n_ended > 0
        self._check_masks(rows)
        self._check_length(steps, bytes_held)

    def _check_masks(self, rows: Rows) -> None:
        allowed = rows.view["avail_actions"]
        if self._warned or 0 not in allowed.tobytes():  # far quicker than NumPy's all()
            return
        can_choose = np.logical_or.reduceat(allowed[rows.n_ended :], self._starts, -1).all(-1)
        if len(stuck := np.argwhere(rows.view["acts"][rows.n_ended :] > can_choose)):
            self._warned = True
            logger.warning(
                "Agent %d must act, but its mask forbids every action of a branch. It takes that "
                "branch's first, here and whenever this happens again.",
                stuck[0, 1],
            )

    def _check_length(self, steps: int, bytes_held: int) -> None:
        is_in_doubt = steps > SHORT_EPISODE and not (self._longest or self._saw_an_ending)
        if steps > (self._longest or LONGEST_EPISODE):
            problem = f"An episode has not ended in {steps - 1:,} steps."
        elif is_in_doubt and bytes_held > MOST_OPEN_BYTES:
            problem = (
                f"No episode has ended in {steps:,} steps, and the open ones take "
                f"{describe_bytes(bytes_held)}."
            )
        else:
            return
        raise ConfigError(
            f"{problem} Tests and replay need whole episodes. End them with env_args.time_limit, "
            "or in the environment itself (in Unity, with Max Step). If they do end, set "
            "longest_episode."
        )
