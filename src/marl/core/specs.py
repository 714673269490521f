"""What an environment shows and accepts."""

from dataclasses import asdict, dataclass, field
from math import prod
from typing import Any, Literal, Self

DISCRETE = frozenset({"discrete", "branched"})
ANY_ACTIONS = DISCRETE | {"continuous", "mixed"}
"""Sets of ``ActionSpec.kind``."""
MAX_ACTION_WIDTH = 2**20
"""A player or a file that declares a wider action is taken to be damaged."""


@dataclass(frozen=True)
class Sensor:
    """One named array of an agent's observation, or of the global state.

    The name is also the array's field in a batch. It starts with ``obs`` or ``state``; by
    convention all flat readings are joined into one vector sensor of exactly that name.

    Shapes by kind: ``vector`` is ``(size,)``; ``image`` is ``(height, width, channels)``;
    ``entities`` is ``(most, size)``, where an all-zero row is padding. Bytes span 0 to 255.
    """

    name: str
    shape: tuple[int, ...]
    kind: Literal["vector", "image", "entities"] = "vector"
    dtype: Literal["float32", "uint8"] = "float32"

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        rank = {"vector": 1, "entities": 2, "image": 3}[self.kind]
        if len(self.shape) != rank:
            raise ValueError(
                f"Sensor '{self.name}' of kind '{self.kind}' needs {rank} axes, not {self.shape}."
            )


@dataclass(frozen=True)
class ActionSpec:
    """An action is one choice per discrete branch, plus ``continuous`` numbers in [-1, 1].

    ``targets`` names the ``entities`` sensor whose rows are, in order, the last choices of the
    only branch.
    """

    branches: tuple[int, ...] = ()
    continuous: int = 0
    targets: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "branches", tuple(int(size) for size in self.branches))
        object.__setattr__(self, "continuous", int(self.continuous))
        if self.targets is not None and len(self.branches) != 1:
            raise ValueError(f"Actions with targets need one branch, not {self.branches}.")

    @property
    def n_choices(self) -> int:
        """The width of an action mask: the branches laid side by side."""
        return sum(self.branches)

    @property
    def width(self) -> int:
        """The size of an action as networks see it: one-hot branches, then the continuous part."""
        return self.n_choices + self.continuous

    @property
    def n_joint(self) -> int:
        """The number of ways to choose in every branch at once."""
        return prod(self.branches)

    @property
    def kind(self) -> Literal["discrete", "branched", "continuous", "mixed"]:
        if self.continuous:
            return "mixed" if self.branches else "continuous"
        return "branched" if len(self.branches) > 1 else "discrete"


@dataclass(frozen=True)
class Wiring:
    """What a game gives and expects of a model for one kind of agent: a Unity behaviour.

    ``inputs`` has a pair for each of the game's sensors, in its order: the name of the sensor of
    ours that it goes into, and its shape in the game, where images are channel first.
    """

    name: str
    inputs: tuple[tuple[str, tuple[int, ...]], ...]
    actions: ActionSpec
    barracuda: bool = False  # the game runs models with it, as ML-Agents 2.x does

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        inputs = tuple((sensor, tuple(shape)) for sensor, shape in data["inputs"])
        return cls(
            data["name"], inputs, ActionSpec(**data["actions"]), data.get("barracuda") is True
        )


@dataclass(frozen=True)
class EnvSpec:
    """One team's sizes. Unequal agents are padded to the largest.

    With no ``state`` sensors, the state is the agents' observations joined, and is not stored.
    """

    n_agents: int
    sensors: tuple[Sensor, ...]
    actions: ActionSpec
    state: tuple[Sensor, ...] = ()
    wiring: tuple[Wiring, ...] = field(default=(), compare=False)  # for exported models alone

    def __post_init__(self) -> None:
        for prefix, sensors in (("obs", self.sensors), ("state", self.state)):
            names = [sensor.name for sensor in sensors]
            if len(set(names)) < len(names) or not all(n.startswith(prefix) for n in names):
                raise ValueError(f"Sensor names must differ and start with '{prefix}': {names}.")
        if (name := self.actions.targets) is not None:
            rows = [s.shape[0] for s in self.sensors if s.name == name and s.kind == "entities"]
            if not rows or rows[0] > self.actions.n_choices:
                raise ValueError(
                    f"The actions' targets, '{name}', must be a sensor of kind 'entities' with at "
                    f"most {self.actions.n_choices} rows."
                )

    @property
    def reading_names(self) -> list[str]:
        """Of the sensors, and those of the state."""
        return [sensor.name for sensor in (*self.sensors, *self.state)]

    def view_layout(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """Shape and dtype of each array that one team shows at one step."""
        team = (self.n_agents,)
        return {
            **{sensor.name: (team + sensor.shape, sensor.dtype) for sensor in self.sensors},
            **{sensor.name: (sensor.shape, sensor.dtype) for sensor in self.state},
            "avail_actions": ((*team, self.actions.n_choices), "bool"),
            "alive": (team, "bool"),
            "acts": (team, "bool"),
        }

    def to_dict(self) -> dict[str, Any]:
        data = asdict(self)
        for wiring in data["wiring"]:
            if not wiring["barracuda"]:  # earlier releases' checkpoints have no such key
                del wiring["barracuda"]
        for actions in (owner["actions"] for owner in (data, *data["wiring"])):
            if actions["targets"] is None:  # nor this one
                del actions["targets"]
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(
            n_agents=data["n_agents"],
            sensors=tuple(Sensor(**sensor) for sensor in data["sensors"]),
            actions=ActionSpec(**data["actions"]),
            state=tuple(Sensor(**sensor) for sensor in data["state"]),
            wiring=tuple(map(Wiring.from_dict, data.get("wiring", ()))),
        )

    def __str__(self) -> str:
        shown = [f"{s.name} {'x'.join(map(str, s.shape))}" for s in self.sensors + self.state]
        actions = ["x".join(map(str, self.actions.branches)) + " discrete"]
        actions = actions if self.actions.branches else []
        if self.actions.continuous:
            actions.append(f"{self.actions.continuous} continuous")
        agents = f"{self.n_agents} agent{'s' if self.n_agents > 1 else ''}"
        targets = f" that target {self.actions.targets}" if self.actions.targets else ""
        return f"{agents}, {', '.join(shown)}, {' and '.join(actions)} actions{targets}"
