"""Two teams and a ball: two against two, or two strikers against a goalie."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from marl.core.compiled import compiled
from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import BLUE, FAINT, INK, RED, Canvas
from marl.envs.contract import Actions, Contest, EnvContext, EnvSettings, Staging, View
from marl.envs.lockstep import Outcomes
from marl.tasks.scenes.plane import (
    AGENT_RADIUS,
    TICKS,
    TURN,
    Room,
    bearing,
    confine,
    drive,
    gap,
    jostle,
    part,
    scatter,
    turns_to,
)
from marl.tasks.scenes.scene import Scene
from marl.tasks.scenes.sensors import Fan, cast
from marl.tasks.toolkit.dice import below, uniform

LENGTH, BREADTH, MOUTH, TIME_LIMIT = 36.0, 16.0, 4.0, 1000
BALL_RADIUS = 0.5
KICK, ROLL = 0.3, 0.93  # its speed after a touch, and the share that a tick leaves
BRANCHES = 3, 3, 3  # ahead or back, left or right, anticlockwise or clockwise; 0 is neither
SIGNS = np.array([0.0, 1.0, -1.0])
NOBODY = -1
# After the agents, the bodies are the ball, and the goals that teams 0 and 1 defend.
BALL, GOALS = -3, -2


class Kit(NamedTuple):
    """One team's part in a match."""

    behaviour: str
    size: int
    fans: tuple[Fan, ...]
    tags: tuple[int, ...]  # of a teammate, an opponent, the ball, its own goal and the other one


def _front_and_back(n_tags: int) -> tuple[Fan, Fan]:
    return Fan.of(11, 60, 30.0, n_tags), Fan.of(3, 45, 30.0, n_tags, facing=180)


_PLAYERS = Kit("Soccer", 2, _front_and_back(6), (1, 2, 3, 4, 5))
KITS = {
    "alike": (_PLAYERS, _PLAYERS),
    "unlike": (
        Kit("Striker", 2, _front_and_back(5), (1, 2, 3, 0, 4)),
        Kit("Goalie", 1, (Fan.of(41, 175, 30.0, 4),), (0, 1, 2, 3, 0)),
    ),
}


@dataclass(frozen=True)
class SoccerSettings(EnvSettings):
    teams: Literal["alike", "unlike"] = setting(
        "alike", "Two against two, or two strikers against a goalie, whose goal is the only one."
    )
    team: int = setting(
        0, "The team to train. `marl unity-player` hosts both.", at_least=0, at_most=1
    )
    opponent: Literal["random", "scripted"] = setting("random", "How the other team then plays.")

    def task(self) -> str:
        return f"soccer-{self.teams}"


class Pitches(NamedTuple):
    position: np.ndarray  # [S, N, 2]: team 0's agents, then team 1's
    heading: np.ndarray  # [S, both teams' agents]
    velocity: np.ndarray  # [S, 2]: the ball's, a tick
    scorer: np.ndarray  # [S]: the team whose goal it counts as
    rays: np.ndarray  # [S, A, size]: of the team that is trained
    steps: np.ndarray  # [S]
    dice: np.ndarray  # [S]


@compiled()
def _kick_off(room: Room, pitches: Pitches, slots: np.ndarray, seeds: np.ndarray) -> None:
    """Each team starts in its own half, and the ball near the middle."""
    dice, n_agents = pitches.dice, pitches.heading.shape[1]
    for slot, seed in zip(slots, seeds):  # noqa: B905
        dice[slot], pitches.steps[slot], pitches.scorer[slot] = seed, 0, NOBODY
        position = pitches.position[slot]
        for bodies, left, right in (
            (range(2), 4.0, 12.0),
            (range(2, n_agents), LENGTH - 12, LENGTH - 4),
            (range(n_agents, n_agents + 1), LENGTH / 2 - 1, LENGTH / 2 + 1),
        ):
            scatter(room, position, bodies, (left, 3.0, right, BREADTH - 3), dice, slot)
        for agent in range(n_agents):
            pitches.heading[slot, agent] = math.tau * uniform(dice, slot)
        position[GOALS], position[GOALS + 1] = (-1.0, BREADTH / 2), (LENGTH + 1, BREADTH / 2)
        pitches.velocity[slot], pitches.rays[slot] = 0, 0


@compiled()
def _roll(room: Room, position: np.ndarray, velocity: np.ndarray, n_agents: int) -> int:
    """One tick of the ball. Returns the goal that it has entered, if any."""
    for agent in range(n_agents):
        if gap(room, position, agent, BALL) < 0:
            angle = bearing(position, agent, position[BALL, 0], position[BALL, 1])
            velocity[0], velocity[1] = KICK * math.cos(angle), KICK * math.sin(angle)
            part(room, position, agent, BALL, 1.0)
    x, y = position[BALL] + velocity
    position[BALL] = x, y
    confine(room, position, BALL)
    velocity[0] *= ROLL if position[BALL, 0] == x else -ROLL
    velocity[1] *= ROLL if position[BALL, 1] == y else -ROLL
    is_in = position[BALL, 0] != x and abs(y - BREADTH / 2) < MOUTH / 2
    return int(x > LENGTH / 2) if is_in else NOBODY


@compiled()
def _play(room: Room, present: np.ndarray, pitches: Pitches, choices: np.ndarray) -> None:
    n_agents = choices.shape[1]
    for slot in range(len(choices)):
        position, controls = pitches.position[slot], np.empty((n_agents, 3))
        for agent in range(n_agents):
            controls[agent] = SIGNS[choices[slot, agent]]
        for _ in range(TICKS):
            for agent in range(n_agents):
                drive(position, pitches.heading[slot], agent, controls[agent])
            goal = _roll(room, position, pitches.velocity[slot], n_agents)
            jostle(room, position, present, n_agents)
            if goal != NOBODY and present[GOALS + goal]:
                pitches.scorer[slot] = 1 - goal
                break
        pitches.steps[slot] += 1


@compiled()
def _look(
    room: Room,
    fan: Fan,
    present: np.ndarray,
    pitches: Pitches,
    slots: np.ndarray,
    at: tuple[int, int, int],
) -> None:
    """``at``: the team's first agent, and where this fan's readings start and stop."""
    first, start, stop = at
    for slot in slots:
        for seat in range(pitches.rays.shape[1]):
            heading = pitches.heading[slot, first + seat]
            readings = pitches.rays[slot, seat, start:stop]
            cast(room, fan, pitches.position[slot], present, first + seat, heading, readings)


@compiled()
def _at_random(dice: np.ndarray, n_agents: int) -> np.ndarray:
    choices = np.empty((len(dice), n_agents, len(BRANCHES)), np.int64)
    for slot, agent, branch in np.ndindex(choices.shape):
        choices[slot, agent, branch] = below(dice, slot, 3)
    return choices


class Soccer(Scene, Contest):
    """A goal ends the match: 1 to one team, -1 to the other. It has the sizes of Unity's soccer."""

    Settings = SoccerSettings
    arrays: Pitches

    def __init__(self, settings: SoccerSettings, context: EnvContext) -> None:
        self.settings, self._context, team = settings, context, settings.team
        self._kits = kits = KITS[settings.teams]
        self._kit = kit = kits[team]
        self._side = np.repeat([0, 1], [kits[0].size, kits[1].size])  # by agent
        mate, opponent, ball, *goals = kit.tags
        self.room = Room(
            LENGTH,
            BREADTH,
            radius=np.array([AGENT_RADIUS] * len(self._side) + [BALL_RADIUS] + [MOUTH / 2] * 2),
            tag=np.array(
                [*np.where(self._side == team, mate, opponent), ball, *np.roll(goals, team)]
            ),
        )
        self._present = np.ones(len(self.room.tag), bool)
        self._present[GOALS] = settings.teams == "alike"
        self._expected: np.ndarray | None = None
        parts = tuple((f"rays_{i}", fan.size) for i, fan in enumerate(kit.fans))
        self.staging = Staging(kit.behaviour, team, parts)
        n, size = context.n_copies, sum(fan.size for fan in kit.fans)
        pitches = Pitches(
            position=np.zeros((n, len(self.room.tag), 2)),
            heading=np.zeros((n, len(self._side))),
            velocity=np.zeros((n, 2)),
            scorer=np.zeros(n, np.int64),
            rays=np.zeros((n, kit.size, size), np.float32),
            steps=np.zeros(n, np.int64),
            dice=np.zeros(n, np.int64),
        )
        spec = EnvSpec(kit.size, (Sensor("obs", (size,)),), ActionSpec(BRANCHES))
        super().__init__(spec, n, pitches)

    def rival(self) -> "Soccer":
        return Soccer(replace(self.settings, team=1 - self.settings.team), self._context)

    def expect(self, actions: Actions) -> None:
        self._expected = actions.discrete

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        _kick_off(self.room, self.arrays, slots, seeds)
        self._look(slots)

    def advance(self, actions: Actions) -> Outcomes:
        pitches, team = self.arrays, self.settings.team
        choices = np.empty((self.n_slots, len(self._side), len(BRANCHES)), np.int64)
        choices[:, self._side != team] = self._opponents_choices()
        choices[:, self._side == team] = self.branches(actions)
        _play(self.room, self._present, pitches, choices.clip(0, 2))
        self._look(self._every_slot)
        over = pitches.scorer != NOBODY
        reward = np.where(pitches.scorer == team, 1, -1) * over
        truncated = (pitches.steps >= TIME_LIMIT) & ~over
        return Outcomes(self._no_rewards, reward.astype(np.float32), over, truncated)

    def observe(self, slots: np.ndarray) -> View:
        return self.unmasked(self.arrays.rays[slots])

    def succeeded(self, slots: np.ndarray) -> np.ndarray:
        """To score; or, for the goalie, who can't, to let nobody."""
        is_goalie = self.settings.teams == "unlike" and self.settings.team == 1
        return self.arrays.scorer[slots] == (NOBODY if is_goalie else self.settings.team)

    def scripted_choices(self) -> np.ndarray:
        return self._script(self.settings.team)

    def render(self, slot: int) -> np.ndarray:
        """Team 0 in blue, and team 1 in red, each with its goal."""
        canvas, position = Canvas(LENGTH, BREADTH), self.arrays.position[slot]
        canvas.line((LENGTH / 2, 0), (LENGTH / 2, BREADTH), FAINT)
        for team, x in enumerate((0, LENGTH)):
            if self._present[GOALS + team]:
                posts = (x, (BREADTH - MOUTH) / 2), (x, (BREADTH + MOUTH) / 2)
                canvas.line(*posts, (BLUE, RED)[team], 8)
        canvas.disc(position[BALL], BALL_RADIUS, INK)
        for agent, team in enumerate(self._side):
            self.draw_agent(canvas, slot, agent, (BLUE, RED)[team])
        return canvas.pixels()

    def _opponents_choices(self) -> np.ndarray:
        other = 1 - self.settings.team
        if self._expected is not None:
            return self._expected
        if self.settings.opponent == "scripted":
            return self._script(other)
        return _at_random(self.arrays.dice, self._kits[other].size)

    def _script(self, team: int) -> np.ndarray:
        """Each gets behind the ball, as seen from the goal, and then runs at it."""
        position, own = self.arrays.position, self._side == team
        agents, ball = position[:, :BALL][:, own], position[:, None, BALL]
        to_goal, to_ball = _unit(position[:, None, GOALS + 1 - team] - ball), _unit(ball - agents)
        is_behind = (to_goal * to_ball).sum(-1, keepdims=True) > 0.8
        spot = (ball - 2 * to_goal).clip(AGENT_RADIUS, np.array([LENGTH, BREADTH]) - AGENT_RADIUS)
        is_there = np.linalg.norm(spot - agents, axis=-1, keepdims=True) < 1
        goals = np.where(is_behind | is_there, ball, spot)
        turn = turns_to(agents, self.arrays.heading[:, own], goals)
        turns = np.where(np.abs(turn) <= 0.6 * TICKS * TURN, 0, np.where(turn > 0, 1, 2))
        return np.stack([np.abs(turn) < 0.8, np.zeros_like(turns), turns], -1)

    def _look(self, slots: np.ndarray) -> None:
        first, start = self.settings.team * self._kits[0].size, 0
        for fan in self._kit.fans:
            at = first, start, start + fan.size
            _look(self.room, fan, self._present, self.arrays, slots, at)
            start += fan.size


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
