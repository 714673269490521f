"""What a recording holds, in plain values."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from marl.unity.demos.format import DemoError
from marl.unity.demos.plays import plays
from marl.unity.demos.track import is_whole, read_teams
from marl.unity.layout import Layout


def summarise(path: Path) -> dict[str, Any]:
    """``steps`` counts every agent's rows. A return has every row's reward, the group's once."""
    teams = read_teams(path)
    specs = []
    for team in teams:
        kinds = {track.behaviour.name: track.behaviour for track in team}
        size = team[0].brain.n_seats if is_whole(team) else 1
        specs.append(Layout([kinds[name] for name in sorted(kinds)], None).spec(size))
        if (specs[-1].sensors, specs[-1].actions) != (specs[0].sensors, specs[0].actions):
            raise DemoError(
                f"The folder mixes recordings: {teams[0][0].path} has {specs[0]}, and "
                f"{team[0].path} has {specs[-1]}."
            )
    spec = max(specs, key=lambda spec: spec.n_agents)
    returns = [
        float(play.team_reward.sum(dtype=float) + play.rewards.sum(dtype=float))
        for team in teams
        for play in plays(team)
        if play.ended
    ]
    tracks = [track for team in teams for track in team]
    return {
        "files": len(tracks),
        "behaviours": sorted({track.behaviour.name for track in tracks}),
        "spec": {
            "n_agents": spec.n_agents,
            "sensors": [asdict(sensor) for sensor in spec.sensors],
            "actions": spec.to_dict()["actions"],
        },
        "steps": sum(map(len, tracks)),
        "episodes": len(returns),
        "return_mean": fmean(returns) if returns else None,
    }
