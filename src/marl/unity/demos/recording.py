"""Playing an environment, and gathering each slot's rows into whole episodes."""

from collections.abc import Callable, Iterator

import numpy as np

from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import Actions, Environment, Rows
from marl.unity.demos.writer import Step


def play(
    env: Environment, answer: Callable[[Rows], Actions], seeds: EpisodeSeeds, n_episodes: int
) -> Iterator[tuple[list[Step], bool]]:
    """Each episode's steps, and whether it was truncated.

    They are the first to start. The first to end, among several slots, would be the short ones.
    """
    playing: dict[int, list[Step]] = {}
    rows, to_start = env.reset(seeds), n_episodes
    while True:
        n_ended = rows.n_ended
        for row, slot in enumerate(rows.slot[:n_ended].tolist()):
            if slot in playing:
                yield [*playing.pop(slot), _step(rows, row, None)], bool(rows.truncated[row])
        if not (playing or to_start):
            return
        actions = answer(rows)
        for row, slot in enumerate(rows.slot[n_ended:].tolist(), n_ended):
            if rows.first[row] and (to_start or slot in playing):  # a reset drops an open episode
                to_start -= slot not in playing
                playing[slot] = []
            if slot in playing:
                own = Actions(*(part[row - n_ended].copy() for part in actions))
                playing[slot].append(_step(rows, row, own))
        rows = env.step(actions)


def _step(rows: Rows, row: int, actions: Actions | None) -> Step:
    view = {name: array[row].copy() for name, array in rows.view.items()}
    return Step(view, np.append(rows.team_reward[row], rows.rewards[row]), actions)
