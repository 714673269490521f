"""Recordings as a run's episodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marl.core.episode import Episode
from marl.core.rewards import RewardSettings
from marl.core.specs import EnvSpec
from marl.unity.demos import format
from marl.unity.demos.fitting import Arrays, fit, idle_mask
from marl.unity.demos.format import DemoError
from marl.unity.demos.plays import Play, plays
from marl.unity.demos.track import Track, is_whole, read_teams


def read_episodes(path: Path, spec: EnvSpec, rewards: RewardSettings) -> list[Episode]:
    """The episodes in a ``.demo`` file or a folder of them, with the fields of ``team_layout``.

    A team's recording gives whole teams. A lone agent fills one seat, and the others are not
    alive. An episode that the recording left open is truncated. Raises ``DemoError``.
    """
    teams = read_teams(Path(path).expanduser())
    found = [[play for play in plays(team) if len(play.rewards) > 1] for team in teams]
    row_bytes = sum(np.dtype(t).itemsize * np.prod(s) for s, t in spec.view_layout().values())
    n_rows = sum(len(play.rewards) for own in found for play in own)
    if n_rows * int(row_bytes) > format.MAX_UNPACKED_BYTES:
        raise DemoError(
            f"As episodes of this team, {path} goes over the limit of "
            f"{format.MAX_UNPACKED_BYTES:,} bytes."
        )
    episodes = []
    for team, own in zip(teams, found, strict=True):
        arrays, seats = [fit(track, spec) for track in team], _seats(team, spec)
        for play in own:
            rows = _shown(play, arrays, seats, spec)
            rows |= _outcomes(play, 0 if is_whole(team) else seats[0], spec, rewards)
            episodes.append(Episode(rows))
    if not episodes:
        raise DemoError(f"The recording {path} holds no whole step: an action and what followed.")
    return episodes


def _seats(team: Sequence[Track], spec: EnvSpec) -> list[int]:
    if is_whole(team) and (size := team[0].brain.n_seats) > spec.n_agents:
        raise DemoError(
            f"The recording {team[0].path} is of a team of {size}, and this environment's has "
            f"{spec.n_agents}. To learn from one agent, name one file."
        )
    return [track.brain.seat if track.brain.seat < spec.n_agents else 0 for track in team]


def _shown(play: Play, arrays: Sequence[Arrays], seats: Sequence[int], spec: EnvSpec) -> Arrays:
    """What the team saw and did, ``[T, ...]``. An agent that waits repeats its last reading."""
    n_rows, actions = len(play.rewards), spec.actions
    layout = spec.view_layout() | {
        "actions": ((spec.n_agents, len(actions.branches)), "int64"),
        "continuous_actions": ((spec.n_agents, actions.continuous), "float32"),
    }
    rows = {name: np.zeros((n_rows, *shape), dtype) for name, (shape, dtype) in layout.items()}
    rows["avail_actions"][:] = idle_mask(actions)
    for part in play.parts:
        own, seat = arrays[part.track], seats[part.track]
        latest = part.steps.searchsorted(np.arange(n_rows), "right") - 1
        (present,) = ((latest >= 0) & ~part.dead[latest]).nonzero()
        rows["alive"][present, seat] = True
        rows["acts"][part.steps[~part.dead], seat] = True
        for name in (*(sensor.name for sensor in spec.sensors), "avail_actions"):
            rows[name][present, seat] = own[name][part.rows[latest[present]]]
        for name in ("actions", "continuous_actions"):
            rows[name][part.steps, seat] = own[name][part.rows]
            rows[name][-1] = 0
        for sensor in spec.state:
            rows[sensor.name][part.steps] = own[sensor.name][part.rows]
    return rows


def _outcomes(play: Play, first_seat: int, spec: EnvSpec, rewards: RewardSettings) -> Arrays:
    """What followed each action. A reward on the first row precedes any action, and is dropped."""
    n_rows, n_seats = play.rewards.shape
    team, agents = np.zeros((n_rows, 1), np.float32), np.zeros((n_rows, spec.n_agents), np.float32)
    team[:-1, 0] = play.team_reward[1:]
    agents[:-1, first_seat : first_seat + n_seats] = play.rewards[1:]
    last = np.arange(n_rows)[:, None] == n_rows - 2
    return {
        "team_reward": team,
        "agent_rewards": agents,
        "reward": rewards.learned_from(team, agents),
        "terminated": last & (not play.truncated),
        "truncated": last & play.truncated,
    }
