"""Joining reports, and taking parts of them."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from marl.envs.contract import Rows, View

_COLUMNS = ("slot", "first", "terminated", "truncated", "rewards", "team_reward")


def join_views(views: Sequence[View]) -> View:
    if len(views) == 1:
        return views[0]
    return {name: np.concatenate([view[name] for view in views]) for name in views[0]}


def join_rows(parts: Sequence[Rows]) -> Rows:
    """One after another."""
    if len(parts) == 1:
        return parts[0]
    return Rows(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS},
        view=join_views([part.view for part in parts]),
        info=[info for part in parts for info in part.info],
    )


def take_rows(rows: Rows, index: np.ndarray | slice, info: Sequence[Mapping[str, float]]) -> Rows:
    return Rows(
        **{name: getattr(rows, name)[index] for name in _COLUMNS},
        view={name: array[index] for name, array in rows.view.items()},
        info=info,
    )


def rows_where(rows: Rows, chosen: np.ndarray) -> Rows:
    """``chosen`` is ``[R]`` bool."""
    return take_rows(rows, chosen, list(compress(rows.info, chosen)))


def rows_state(rows: Rows) -> dict[str, object]:
    """For a checkpoint. ``Rows(**state)`` gives them back."""
    columns = {name: getattr(rows, name) for name in _COLUMNS}
    return {**columns, "view": rows.view, "info": [dict(info) for info in rows.info]}
