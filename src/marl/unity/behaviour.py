"""One Unity behaviour: its sensors and actions, and its agents' rows as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import Any, Literal, Self

import numpy as np

from marl.core.errors import EnvError
from marl.core.specs import MAX_ACTION_WIDTH, ActionSpec
from marl.core.teams import is_called
from marl.envs.contract import Actions
from marl.envs.random_play import random_actions
from marl.unity import png, wire

_MOST_AXES = 8  # Unity's own sensors have up to three


@dataclass(frozen=True)
class UnitySensor:
    """A sensor under Unity's name, with the shape and kind that we give it."""

    name: str
    shape: tuple[int, ...]
    kind: Literal["vector", "image", "entities"]
    compressed: bool = False
    channels_first: bool = False  # as sent
    unflattened: tuple[int, ...] = ()  # a flat sensor's shape in Unity

    @classmethod
    def declared(cls, observation: Any, channels_first: bool) -> Self:
        name, shape = observation.name, tuple(observation.shape)
        least = int(len(shape) == 3)  # only an image can't be empty
        if (
            len(shape) > _MOST_AXES
            or min(shape, default=1) < least
            or prod(filter(None, shape)) > png.MAX_VALUES
        ):
            raise EnvError(
                f"Sensor '{name}' has an impossible shape, {shape!s:.80}: a size is too small, "
                f"or it holds over {png.MAX_VALUES:,} values."
            )
        if len(shape) == 3:
            shape = (*shape[1:], shape[0]) if channels_first else shape
            return cls(
                name, shape, "image", observation.compression_type == wire.PNG, channels_first
            )
        if len(shape) == 2 and wire.VARIABLE_SIZE in observation.dimension_properties:
            return cls(name, shape, "entities")
        return cls(name, (prod(shape),), "vector", unflattened=shape)

    @property
    def model_shape(self) -> tuple[int, ...]:
        """As a model in the game gets it. There, every package version puts channels first."""
        if self.kind == "image":
            return (self.shape[2], *self.shape[:2])
        return self.unflattened or self.shape

    def read(self, observations: Sequence[Any]) -> np.ndarray:
        """``[N, *shape]``, uint8 if compressed and float32 if not. ValueError if they differ."""
        shape = (len(observations), *self.shape)
        if self.compressed:
            alike = groupby(observations, lambda seen: seen.compressed_channel_mapping[:])
            return np.concatenate(
                [
                    png.decode_batch([seen.compressed_data for seen in group], self.shape, mapping)
                    for mapping, group in alike
                ]
            )
        chunks = [observation.float_data.data for observation in observations]
        if wrong := set(map(len, chunks)) - {4 * prod(self.shape)}:
            raise ValueError(f"an agent sent {wrong.pop() // 4} numbers")
        values = np.frombuffer(b"".join(chunks), "<f4")
        if self.channels_first:
            return values.reshape(shape[0], shape[3], *shape[1:3]).transpose(0, 2, 3, 1)
        return values.reshape(shape)


@dataclass(frozen=True)
class Behaviour:
    """``agents`` are always ``AgentInfoProto`` rows of this behaviour, N of them."""

    name: str  # Name?team=N
    sensors: tuple[UnitySensor, ...]
    actions: ActionSpec
    barracuda: bool = False  # packages that send channels last run models with it

    @classmethod
    def declared(cls, brain: Any, agent: Any, channels_first: bool) -> Self:
        """Sensors are declared nowhere but in an agent's row."""
        stated = brain.action_spec
        actions = ActionSpec(tuple(stated.discrete_branch_sizes), stated.num_continuous_actions)
        if min(actions.branches, default=1) < 1 or not (
            actions.continuous >= 0 and actions.width <= MAX_ACTION_WIDTH
        ):
            raise EnvError(
                f"'{brain.brain_name}' has impossible actions in its Behavior Parameters: "
                f"{actions.continuous} continuous, and branches of sizes {actions.branches!s:.80}."
            )
        return cls(
            brain.brain_name,
            tuple(UnitySensor.declared(seen, channels_first) for seen in agent.observations),
            actions,
            barracuda=not channels_first,
        )

    def is_called(self, name: str) -> bool:
        return is_called(self.name, name)

    def readings(self, agents: Sequence[Any]) -> list[np.ndarray]:
        """An array ``[N, ...]`` for each sensor."""
        observations = [agent.observations for agent in agents]
        if set(map(len, observations)) != {len(self.sensors)}:
            raise EnvError(f"The agents of '{self.name}' do not all have the same sensors.")
        arrays = []
        for index, sensor in enumerate(self.sensors):
            try:
                array = sensor.read([seen[index] for seen in observations])
            except ValueError as error:
                raise EnvError(
                    f"Sensor '{sensor.name}' of '{self.name}' can't be read with the shape it "
                    f"first had, {sensor.shape}: {error}."
                ) from error
            if not sensor.compressed and not np.isfinite(array).all():
                row, *place = np.argwhere(~np.isfinite(array))[0].tolist()
                raise EnvError(
                    f"Sensor '{sensor.name}' of '{self.name}' sent NaN or infinity "
                    f"(agent {agents[row].id}, at index {place})."
                )
            arrays.append(array)
        return arrays

    def allowed(self, agents: Sequence[Any]) -> np.ndarray:
        """``[N, choices]`` bool. Unity's mask marks what is forbidden, and may be absent."""
        width = self.actions.n_choices
        nothing = bytes(width)
        masks = b"".join([agent.action_mask or nothing for agent in agents])
        if len(masks) != len(agents) * width:
            raise EnvError(f"An action mask of '{self.name}' does not have {width} entries.")
        return np.frombuffer(masks, np.uint8).reshape(len(agents), width) == 0

    def random_actions(self, agents: Sequence[Any], rng: np.random.Generator) -> Actions:
        """Uniform over what each agent is allowed."""
        return random_actions(self.actions, self.allowed(agents), rng)

    def write(self, actions: Actions, rl_input: Any) -> None:
        """Add one action per deciding agent, in their order. Padding is cut off."""
        listed = rl_input.agent_actions[self.name]
        discrete = actions.discrete[:, : len(self.actions.branches)].tolist()
        if not self.actions.continuous:
            listed.MergeFromString(b"".join(map(_list_of_one_action, map(tuple, discrete))))
            return
        continuous = actions.continuous[:, : self.actions.continuous].astype("<f4")
        for choices, numbers in zip(discrete, continuous, strict=True):
            listed.value.add(discrete_actions=choices, continuous_actions=numbers.tobytes())


@lru_cache(maxsize=4096)
def _list_of_one_action(choices: tuple[int, ...]) -> bytes:
    """Serialised. Joined end to end, such lists read as one, with no object made per agent."""
    listed = wire.Message().unity_input.rl_input.agent_actions[""]
    listed.value.add(discrete_actions=choices)
    return listed.SerializeToString()
