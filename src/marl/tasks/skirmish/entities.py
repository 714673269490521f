"""The flat observation of ``rules.look``, cut into an agent's own features and two lists."""

from dataclasses import replace

import numpy as np

from marl.core.specs import EnvSpec, Sensor
from marl.envs.contract import View
from marl.tasks.skirmish.maps import Roster
from marl.tasks.skirmish.rules import OWN_FEATURES, SEEN_FEATURES

_BLANK = -1  # the row of zeros that follows those of the other units


class EntityView:
    """Row j of ``obs_enemies`` is whom target j names. So for a healer the lists trade places."""

    def __init__(self, roster: Roster, flat: EnvSpec) -> None:
        n_agents, (n_units, n_kinds) = roster.n_agents, roster.kind.shape
        self._own, self._seen = OWN_FEATURES + n_kinds, SEEN_FEATURES + n_kinds
        enemies, team = [*range(n_units - n_agents)], [*range(n_units - n_agents, n_units - 1)]
        heals = roster.heals[:n_agents]
        self._rows = {  # each [A, most]
            "obs_allies": _table([enemies if healer else team for healer in heals]),
            "obs_enemies": _table(
                [[*team[:i], _BLANK, *team[i:]] if heals[i] else enemies for i in range(n_agents)]
            ),
        }
        lists = (Sensor(n, (x.shape[1], self._seen), "entities") for n, x in self._rows.items())
        self.spec = replace(
            flat,
            sensors=(Sensor("obs", (self._own,)), *lists),
            actions=replace(flat.actions, targets="obs_enemies"),
        )

    def split(self, obs: np.ndarray) -> View:
        """``[S, A, size]`` to each sensor's ``[S, A, ...]``."""
        n_slots, n_agents, size = obs.shape
        others = np.zeros((n_slots, n_agents, size - self._own + self._seen), np.float32)
        others[..., : -self._seen] = obs[..., self._own :]
        others = others.reshape(n_slots, n_agents, others.shape[2] // self._seen, self._seen)
        agents = np.arange(n_agents)[:, None]
        view = {name: others[:, agents, rows] for name, rows in self._rows.items()}
        view["obs"] = obs[..., : self._own]
        return {name: np.ascontiguousarray(array) for name, array in view.items()}


def _table(lists: list[list[int]]) -> np.ndarray:
    most = max(map(len, lists))
    return np.array([rows + [_BLANK] * (most - len(rows)) for rows in lists], np.int64)
