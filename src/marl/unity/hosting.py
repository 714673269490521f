"""Any ``Environment`` as a Unity scene: our rows out as agents' rows, and their actions back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from marl.core.errors import EnvError
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import Sensor
from marl.envs.contract import Actions, Contest, Environment, Rows
from marl.unity import png, wire


@dataclass(frozen=True)
class Appearance:
    """How the scene presents itself."""

    behaviour: str | None = None  # by default, the environment's own name for it
    package_version: str = "4.0.0"  # decides the layout of images
    compress: bool = False  # images as PNG
    state_sensor: str | None = None  # the name under which every agent also senses the state


@dataclass(slots=True)
class _Agent:
    """An enabled agent, with what it has earned since its last row."""

    id: int
    reward: float = 0.0
    group_reward: float = 0.0


class _Outlet:
    """Writes one sensor's readings as Unity would."""

    def __init__(
        self, sensor: Sensor, name: str, appearance: Appearance, part: slice = slice(None)
    ) -> None:
        """``part`` is this sensor's share of the view's array of that name."""
        self.sensor, self.name, self._part = sensor, name, part
        self.per_agent = not sensor.name.startswith("state")
        image = sensor.kind == "image"
        self._compress = image and appearance.compress
        self._channels_first = image and wire.channels_come_first(appearance.package_version)
        axes = {
            "vector": [wire.FIXED],
            "entities": [wire.VARIABLE_SIZE, wire.FIXED],
            "image": [wire.TRANSLATES, wire.TRANSLATES, wire.FIXED],
        }[sensor.kind]
        order = (2, 0, 1) if self._channels_first else range(len(axes))
        agent = wire.Message().unity_output.rl_output.agentInfos[""].value.add()
        self._template = agent.observations.add(
            name=name,
            shape=[sensor.shape[axis] for axis in order],
            dimension_properties=[axes[axis] for axis in order],
        )
        if self._compress:
            self._template.compression_type = wire.PNG
            self._template.compressed_channel_mapping.extend(png.channel_map(sensor.shape[2]))

    def write(self, reading: np.ndarray, observations: Any) -> None:
        # A message frees nothing that is overwritten in it, so the template is only ever copied.
        observations.append(self._template)
        observation, reading = observations[-1], reading[self._part]
        if self._compress:
            if reading.dtype != np.uint8:
                if not 0 <= reading.min() <= reading.max() <= 1:
                    raise EnvError(f"PNG can't hold '{self.name}': it has values outside [0, 1].")
                reading = np.rint(reading * 255).astype(np.uint8)
            observation.compressed_data = png.encode(reading)
        else:
            if reading.dtype == np.uint8:
                reading = reading / 255
            if self._channels_first:
                reading = reading.transpose(2, 0, 1)
            observation.float_data.data = reading.astype("<f4", copy=False).tobytes()


def _outlets(env: Environment, appearance: Appearance) -> list[_Outlet]:
    """In the order of their names, as Unity sorts its sensors."""
    appearance = replace(appearance, compress=appearance.compress or env.staging.png)
    outlets, start = [], 0
    for sensor in env.spec.sensors:
        parts = env.staging.flat_sensors if sensor.name == "obs" else ()
        for name, size in parts:
            part = slice(start, start := start + size)
            outlets.append(_Outlet(replace(sensor, shape=(size,)), name, appearance, part))
        if not parts:
            outlets.append(_Outlet(sensor, sensor.name, appearance))
    if appearance.state_sensor is not None:
        if len(env.spec.state) != 1:
            raise EnvError("A state sensor needs an environment whose state is one array.")
        outlets.append(_Outlet(env.spec.state[0], appearance.state_sensor, appearance))
    return sorted(outlets, key=lambda outlet: outlet.name)


class HostedScene:
    """One behaviour, or a contest's two. No message is sent until some agent ends or decides."""

    def __init__(self, env: Environment, seed: int, appearance: Appearance) -> None:
        envs = [env, env.rival()] if isinstance(env, Contest) else [env]
        if appearance.behaviour and len({side.staging.behaviour for side in envs}) > 1:
            raise EnvError("The two teams are unlike, so they can't share one --behaviour.")
        ids = count()
        self.sides = [HostedSide(side, seed, appearance, ids, len(envs)) for side in envs]
        first = self.sides[0]  # the only one, unless it is a contest
        self.env, self.name, self.declaration = env, first.name, first.declaration

    def advance(self, rl_input: Any, rl_output: Any) -> list[tuple[str, float]]:
        """Obey a command and write the next message's rows. Returns its episodes' statistics."""
        if rl_input.command == wire.RESET or self.sides[0].rows is None:
            for side in self.sides:
                side.rows = side.env.reset(side.seeds)
        else:
            self._step([rl_input.agent_actions[side.name].value for side in self.sides])
        infos = [rl_output.agentInfos[side.name].value for side in self.sides]
        stats: list[tuple[str, float]] = []
        while True:
            for side, own in zip(self.sides, infos, strict=True):
                stats += side.report(own)
            if any(infos):
                return stats
            self._step([[]] * len(self.sides))

    def _step(self, sent: Sequence[Any]) -> None:
        actions = [side.actions(own) for side, own in zip(self.sides, sent, strict=True)]
        for side, own, others in zip(self.sides, actions, reversed(actions), strict=True):
            if isinstance(side.env, Contest):
                side.env.expect(others)
            side.rows = side.env.step(own)


class HostedSide:
    """Teams appear as groups, and the copies of a one-agent task as agents in no group.

    As in Unity, an agent that dies sends a terminal row and comes back under a new id.
    """

    def __init__(
        self, env: Environment, seed: int, appearance: Appearance, ids: Iterator[int], n_sides: int
    ) -> None:
        self.env, self.seeds = env, EpisodeSeeds(seed)
        self._team, self._n_sides = env.staging.team, n_sides
        self.name = f"{appearance.behaviour or env.staging.behaviour}?team={self._team}"
        self._grouped = env.spec.n_agents > 1 or n_sides > 1
        self._outlets = _outlets(env, appearance)
        self._ids = ids
        self._teams: dict[int, list[_Agent | None]] = {}
        self._deciding: list[tuple[int, int]] = []  # row and seat, in the order sent
        self.rows: Rows | None = None

    def declaration(self) -> dict[str, Any]:
        """The fields of its ``BrainParametersProto``."""
        actions = self.env.spec.actions
        return {
            "brain_name": self.name,
            "is_training": True,
            "action_spec": {
                "num_continuous_actions": actions.continuous,
                "num_discrete_actions": len(actions.branches),
                "discrete_branch_sizes": actions.branches,
            },
        }

    def actions(self, sent: Any) -> Actions:
        """As in Unity, an action that was not sent is 0."""
        assert self.rows is not None
        rows, spec = self.rows, self.env.spec
        shape = (len(rows) - rows.n_ended, spec.n_agents)
        discrete = np.zeros((*shape, len(spec.actions.branches)), np.int64)
        continuous = np.zeros((*shape, spec.actions.continuous), np.float32)
        if not sent:
            return Actions(discrete, continuous)
        where = tuple(np.array(self._deciding).T)
        n_sent = len(self._deciding)
        try:
            choices = np.array([action.discrete_actions[:] for action in sent], np.int64)
            discrete[where] = choices.reshape(n_sent, discrete.shape[2])
            numbers = np.frombuffer(b"".join([a.continuous_actions for a in sent]), "<f4")
            continuous[where] = numbers.reshape(n_sent, continuous.shape[2]).clip(-1, 1)
        except ValueError as error:
            raise EnvError(f"The trainer's actions don't fit {n_sent} agents of {spec}.") from error
        if ((discrete < 0) | (discrete >= spec.actions.branches)).any():
            raise EnvError(f"The trainer chose an action outside {spec.actions.branches}.")
        return Actions(discrete, continuous)

    def report(self, infos: Any) -> list[tuple[str, float]]:
        """Write the agents' rows. Returns the statistics of the episodes that end."""
        assert self.rows is not None
        rows = self.rows
        forbidden = ~rows.view["avail_actions"]
        alive, acts = rows.view["alive"].tolist(), rows.view["acts"].tolist()
        rewards, team_rewards = rows.rewards.tolist(), rows.team_reward.tolist()
        slots, n_ended = rows.slot.tolist(), rows.n_ended

        def put(agent: _Agent, row: int, seat: int, **flags: bool) -> None:
            info = infos.add(id=agent.id, action_mask=forbidden[row, seat].tobytes(), **flags)
            if self._grouped:
                info.group_id = slots[row] * self._n_sides + self._team + 1
                info.reward, info.group_reward = agent.reward, agent.group_reward
            else:
                info.reward = agent.reward + agent.group_reward
            agent.reward = agent.group_reward = 0.0
            for outlet in self._outlets:
                place = (row, seat) if outlet.per_agent else row
                outlet.write(rows.view[outlet.sensor.name][place], info.observations)

        deciding = []
        for row, (slot, first) in enumerate(zip(slots, rows.first.tolist(), strict=True)):
            team = self._teams.setdefault(slot, [None] * self.env.spec.n_agents)
            for seat, agent in enumerate(team):
                if agent is None:
                    if alive[row][seat] and row >= n_ended:
                        team[seat] = _Agent(next(self._ids))
                    continue
                agent.reward += rewards[row][seat]
                agent.group_reward += team_rewards[row]
                if first:  # after a reset, what was owed is dropped
                    agent.reward = agent.group_reward = 0.0
                if not alive[row][seat]:
                    if not first:
                        put(agent, row, seat, done=True)
                    team[seat] = None
            for seat, agent in enumerate(team):
                if agent is not None and row < n_ended:
                    put(agent, row, seat, done=True, max_step_reached=bool(rows.truncated[row]))
                elif agent is not None and acts[row][seat]:
                    deciding.append((agent.id, row, seat, agent))

        deciding.sort()  # Unity asks agents in the order in which they were enabled
        for _, row, seat, agent in deciding:
            put(agent, row, seat)
        self._deciding = [(row - n_ended, seat) for _, row, seat, _ in deciding]
        prefix = f"team{self._team}_" if self._n_sides > 1 else ""
        return [(prefix + name, value) for info in rows.info for name, value in info.items()]
