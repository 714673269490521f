"""A ``TeamEnv`` whose agents belong to several teams: all of them apart, or one alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from marl.core.errors import SettingError, nearest
from marl.core.seeding import EpisodeSeeds
from marl.core.settings import setting
from marl.core.stateful import State
from marl.core.teams import Team, is_called, side_of, team_name
from marl.envs.contract import Actions, Environment, Rows
from marl.envs.match import Match
from marl.envs.random_play import random_actions
from marl.envs.team import Observation, Outcome, TeamEnv, readings
from marl.envs.wrappers import Wrapper


@dataclass(frozen=True)
class TeamsSettings:
    """For a ``TeamEnv`` that has ``teams``."""

    behaviour: str | None = setting(None, "Train only this team. The other agents act at random.")
    sides: dict[str, int] = setting(
        {}, "A side for some agents or behaviours. By default each behaviour is against the rest."
    )


def teams_of(agents: Sequence[object], sides: Mapping[str, int]) -> list[str]:
    """Each agent's team. ``adversary_0`` and ``adversary_1`` have the behaviour ``adversary``."""
    names = [str(agent) for agent in agents]
    behaviours = [re.sub(r"[_-]?\d+$", "", name) or "agent" for name in names]
    if unknown := sides.keys() - {*names, *behaviours}:
        raise SettingError(
            "env_args.sides", f"'{min(unknown)}' is not among the agents {', '.join(names)}."
        )
    first_free = max(sides.values(), default=-1) + 1
    own = {b: first_free + i for i, b in enumerate(dict.fromkeys(behaviours))} | dict(sides)
    return [
        team_name(b, sides.get(name, own[b])) for name, b in zip(names, behaviours, strict=True)
    ]


class SplitMatch(Match):
    """``names`` has each agent's team. Sizes stay padded to the largest agent of any team."""

    def __init__(self, env: Environment, names: Sequence[str]) -> None:
        self._env = env
        self._seats = {name: (np.array(names) == name).nonzero()[0] for name in names}
        self.teams = [
            Team(name, replace(env.spec, n_agents=len(seats)))
            for name, seats in self._seats.items()
        ]
        self._sides = np.array([side_of(name) for name in names])  # by agent
        self._shared = {sensor.name for sensor in env.spec.state}
        self._returns = np.zeros((env.n_slots, len(names)))
        self._final = self._returns[:0]  # of the latest report's ending rows

    def reset(self, seeds: EpisodeSeeds) -> list[Rows]:
        return self._split(self._env.reset(seeds))

    def step(self, actions: Sequence[Actions]) -> list[Rows]:
        order = np.concatenate(list(self._seats.values())).argsort()
        joined = (np.concatenate(parts, 1)[:, order] for parts in zip(*actions, strict=True))
        return self._split(self._env.step(Actions(*joined)))

    def alone(self, team: Team) -> dict[str, object]:
        return {"behaviour": team.name}

    def results(self, team: int, rows: Rows) -> np.ndarray:
        """The side whose agents have earned more on average wins: such games run to their limit."""
        own = self._sides == self.teams[team].side
        if own.all():
            return super().results(team, rows)
        return (np.sign(self._final[:, own].mean(1) - self._final[:, ~own].mean(1)) + 1) / 2

    def set_testing(self, testing: bool) -> None:
        self._env.set_testing(testing)

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        self._env.set_parameters(parameters)

    def snapshot(self) -> State | None:
        world = self._env.snapshot()
        return None if world is None else {"env": world, "returns": self._returns}

    def restore(self, snapshot: State) -> None:
        self._env.restore(snapshot["env"])
        self._returns = snapshot["returns"]

    def close(self) -> None:
        self._env.close()

    def _split(self, rows: Rows) -> list[Rows]:
        np.add.at(self._returns, rows.slot, rows.rewards)
        self._final = self._returns[rows.slot[: rows.n_ended]]
        self._returns[rows.slot[rows.first]] = 0
        return [
            replace(
                rows,
                view={k: x if k in self._shared else x[:, seats] for k, x in rows.view.items()},
                rewards=rows.rewards[:, seats],
            )
            for seats in self._seats.values()
        ]


class OneTeam(Wrapper):
    """The agents of the team ``name``. The others act at random."""

    def __init__(self, env: TeamEnv, name: str) -> None:
        super().__init__(env)
        known = list(dict.fromkeys(env.teams))
        found = [team for team in known if is_called(team, name)]
        if len(found) != 1:
            raise SettingError(
                "env_args.behaviour",
                f"'{name}' must name one of the teams {', '.join(known)}.{nearest(name, known)}",
            )
        self._seats = (np.array(env.teams) == found[0]).nonzero()[0]
        self.spec = replace(env.spec, n_agents=len(self._seats))
        self.teams = (found[0],) * len(self._seats)

    def reset(self, seed: int) -> Observation:
        self._rng = np.random.default_rng(seed)
        return self._own(self.env.reset(seed))

    def step(self, actions: Actions) -> tuple[Observation, Outcome]:
        every = random_actions(self.spec.actions, self._allowed, self._rng)
        every.discrete[self._seats], every.continuous[self._seats] = actions
        observation, outcome = self.env.step(every)
        rewards = None if outcome.rewards is None else np.asarray(outcome.rewards)[self._seats]
        return self._own(observation), replace(outcome, rewards=rewards)

    def _own(self, seen: Observation) -> Observation:
        whole, seats = self.env.spec, self._seats
        self._allowed = np.ones((whole.n_agents, whole.actions.n_choices), bool)
        if seen.avail_actions is not None:
            self._allowed[:] = seen.avail_actions
        obs = readings(seen.obs, whole.sensors, (whole.n_agents,))
        alive, acts = (None if x is None else np.asarray(x)[seats] for x in (seen.alive, seen.acts))
        own = {name: array[seats] for name, array in obs.items()}
        return Observation(own, seen.state, self._allowed[seats], alive, acts)
