"""Reading ``maps.yaml`` into the tables that the rules use."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import yaml

SPACING = 2.5  # between neighbours in a rank, and between ranks
WIDEST_RANK = 14.0


class Roster(NamedTuple):
    """A map's U units: the team's A agents, then the enemy's."""

    n_agents: int
    time_limit: int
    health: np.ndarray  # [U] float64, at the start
    power: np.ndarray  # [U] float64: damage dealt or health restored in a step
    range: np.ndarray  # [U] float64
    speed: np.ndarray  # [U] float64
    heals: np.ndarray  # [U] bool
    kind: np.ndarray  # [U, kinds] float32, one-hot; no columns if all units are alike
    post: np.ndarray  # [U, 2] float64: behind the front rank, and aside from the team's centre


@cache
def _data() -> dict[str, Any]:
    text = files("marl.tasks.skirmish").joinpath("maps.yaml").read_text(encoding="utf-8")
    return yaml.safe_load(text)


def map_names() -> list[str]:
    return list(_data()["maps"])


def unit_kinds(map_name: str) -> tuple[list[str], list[str]]:
    """The kind of each of the team's units, and of each of the enemy's."""
    layout = _data()["maps"][map_name]
    team, enemy = (
        [kind for kind, count in layout[side].items() for _ in range(count)]
        for side in ("team", "enemy")
    )
    return team, enemy


def load_roster(map_name: str) -> Roster:
    team, enemy = unit_kinds(map_name)
    kinds = team + enemy
    distinct = list(dict.fromkeys(kinds))
    one_hot = np.array([[kind == other for other in distinct] for kind in kinds], np.float32)

    def column(key: str) -> np.ndarray:
        return np.array([_data()["units"][kind].get(key, 0) for kind in kinds], np.float64)

    ranks = np.split(column("rank"), [len(team)])
    return Roster(
        n_agents=len(team),
        time_limit=_data()["maps"][map_name]["time_limit"],
        health=column("health"),
        power=column("power"),
        range=column("range"),
        speed=column("speed"),
        heals=column("heals").astype(bool),
        kind=one_hot if len(distinct) > 1 else np.zeros((len(kinds), 0), np.float32),
        post=np.concatenate([_formation(side) for side in ranks]),
    )


def _formation(ranks: np.ndarray) -> np.ndarray:
    """Each unit's post, with every rank centred."""
    post = np.zeros((len(ranks), 2))
    post[:, 0] = SPACING * ranks
    for rank in np.unique(ranks):
        count = int((ranks == rank).sum())
        half_width = min(SPACING * (count - 1), WIDEST_RANK) / 2
        post[ranks == rank, 1] = np.linspace(-half_width, half_width, count)
    return post
