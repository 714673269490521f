"""Which of the files' rows make up each episode, and what the team earned. No sensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from marl.unity.demos.format import DemoError
from marl.unity.demos.track import Track, is_whole


class Part(NamedTuple):
    """One file's share of an episode."""

    track: int  # in the team's list
    rows: np.ndarray  # [n], in the file
    steps: np.ndarray  # [n], in the episode
    dead: np.ndarray  # [n] bool


@dataclass(frozen=True)
class Play:
    """An episode of T rows. The rewards on row t were earned before it."""

    parts: list[Part]
    team_reward: np.ndarray  # [T]
    rewards: np.ndarray  # [T, seats]
    ended: bool  # False if the recording stopped first
    truncated: bool


def plays(team: Sequence[Track]) -> Iterator[Play]:
    return _together(team) if is_whole(team) else _alone(team[0])


def _alone(track: Track) -> Iterator[Play]:
    columns, done = track.columns, track.columns["done"]
    for start, stop in pairwise(sorted({0, *(done.nonzero()[0] + 1).tolist(), len(track)})):
        rows, ended = np.arange(start, stop), bool(done[stop - 1])
        yield Play(
            [Part(0, rows, rows - start, np.zeros(len(rows), bool))],
            columns["group_reward"][rows],
            columns["reward"][rows, None],
            ended,
            truncated=bool(columns["max_step_reached"][stop - 1]) or not ended,
        )


def _together(team: Sequence[Track]) -> Iterator[Play]:
    """Our own recordings hold only whole episodes, and number each row's episode and step."""
    joined = {
        name: np.concatenate([track.columns[name] for track in team])
        for name in ("when", "rewards", "done", "dead", "max_step_reached")
    }
    owner = np.repeat(range(len(team)), [len(track) for track in team])
    place = np.concatenate([np.arange(len(track)) for track in team])
    seats = np.array([track.brain.seat for track in team])[owner]
    episode, step = joined["when"].T
    order = np.lexsort((step, episode))
    for rows in np.split(order, np.diff(episode[order]).nonzero()[0] + 1):
        steps = step[rows]
        numbers, firsts = np.unique(steps, return_index=True)
        last = rows[steps == numbers[-1]]
        if (
            numbers[-1] != len(numbers) - 1
            or not joined["done"][last].all()
            or len(np.unique(np.stack([steps, seats[rows]]), axis=1).T) < len(rows)
        ):
            raise DemoError(
                f"The recording {team[0].path} and its team's other files are damaged: the steps "
                f"of episode {episode[rows[0]]} don't fit together."
            )
        parts = [
            Part(n, place[own], step[own], joined["dead"][own])
            for n in range(len(team))
            if len(own := rows[owner[rows] == n])
        ]
        rewards = joined["rewards"][rows[firsts]]
        truncated = bool(joined["max_step_reached"][last].any())
        yield Play(parts, rewards[:, 0], rewards[:, 1:], True, truncated)
