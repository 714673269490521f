"""What a player is asked and what it answers, in Python and as JSON. See ``docs/deploying.md``."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from marl.artifacts.inputs import InputError, numbers, shaped, team_view
from marl.core.errors import nearest
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions, View

MAX_BODY_BYTES = 16 * 2**20
MAX_ACTION_NUMBERS = 1_000_000  # over a team's masks and continuous actions

_MASKS = ("avail_actions", "alive", "acts")
_FIELDS = ("obs", *_MASKS, "actions", "memory", "rejected", "seed")
_KIND_BY_RANK: dict[int, Literal["vector", "entities", "image"]] = {
    2: "vector",
    3: "entities",
    4: "image",
}


@dataclass(frozen=True)
class Turn:
    """One request for the actions of a team of A agents."""

    obs: dict[str, np.ndarray]  # [A, ...] by sensor
    avail_actions: np.ndarray  # [A, choices] bool
    alive: np.ndarray  # [A] bool
    acts: np.ndarray  # [A] bool: the agents whose actions are wanted
    actions: ActionSpec
    memory: Any = None  # from the last accepted reply; None at an episode's start
    rejected: tuple[Mapping[str, Any], ...] = ()  # this turn's: discrete, continuous and why
    seed: int | None = None  # the same seed must give the same reply

    @staticmethod
    def of(view: View, spec: EnvSpec, **more: Any) -> "Turn":
        obs = {sensor.name: view[sensor.name] for sensor in spec.sensors}
        return Turn(obs, view["avail_actions"], view["alive"], view["acts"], spec.actions, **more)

    def view(self) -> View:
        return self.obs | {name: getattr(self, name) for name in _MASKS}


Reply = Mapping[str, Any]
"""``discrete`` ``[A, branches]``, ``continuous`` ``[A, size]``, and any JSON as ``memory``."""

Player = Callable[[Turn], Reply]
"""It keeps nothing between calls, so that a turn can be asked for again."""


def encode(value: Any) -> bytes:
    """Strict JSON, in which arrays are nested lists. ValueError or TypeError if it can't be."""
    return json.dumps(value, default=_plain, allow_nan=False, separators=(",", ":")).encode()


def write_turn(turn: Turn) -> bytes:
    return encode({**vars(turn), "actions": vars(turn.actions)})


def read_turn(request: Any, spec: EnvSpec | None) -> Turn:
    """With no ``spec``, for a player that takes any game, the request gives the sizes."""
    if not isinstance(request, dict):
        raise InputError("The body must be a JSON object.")
    if unknown := next((key[:100] for key in request if key not in _FIELDS), None):
        raise InputError(f"There is no field '{unknown}'.{nearest(unknown, _FIELDS)}")
    declared = _declared_actions(request.get("actions"))
    spec = spec or _implied_spec(request, declared)
    if declared not in (None, spec.actions):
        raise InputError(f"'actions' does not fit this policy, which is for {spec}.")
    seed, rejected = request.get("seed"), request.get("rejected") or []
    if seed is not None and not (type(seed) is int and 0 <= seed < 2**64):
        raise InputError("'seed' must be a whole number from 0 to 2^64 - 1.")
    if not isinstance(rejected, list) or not all(isinstance(move, dict) for move in rejected):
        raise InputError("'rejected' must be a list of objects.")
    view = team_view(spec, request.get("obs"), *map(request.get, _MASKS))
    return Turn.of(view, spec, memory=request.get("memory"), rejected=tuple(rejected), seed=seed)


def read_actions(reply: Any, turn: Turn) -> Actions:
    """A reply's actions, in the shapes that ``turn`` asks for. They may yet be illegal."""
    if not isinstance(reply, Mapping):
        raise InputError("A reply must map 'discrete' and 'continuous' to their arrays.")

    def part(name: str, width: int, dtype: str) -> np.ndarray:
        shape = (len(turn.acts), width)
        return shaped(reply.get(name), name, shape, dtype) if width else np.zeros(shape, dtype)

    return Actions(
        part("discrete", len(turn.actions.branches), "int64"),
        part("continuous", turn.actions.continuous, "float32"),
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} can't be written as JSON")


def _declared_actions(given: Any) -> ActionSpec | None:
    if given is None:
        return None
    if isinstance(given, dict) and set(given) <= {"branches", "continuous"}:
        branches, size = given.get("branches", []), given.get("continuous", 0)
        counts = [*branches, size] if isinstance(branches, list) else [None]
        if all(type(n) is int and n >= 0 for n in counts) and all(branches) and any(counts):
            return ActionSpec(tuple(branches), size)
    raise InputError('\'actions\' must be of the form {"branches": [3, 2], "continuous": 0}.')


def _implied_spec(request: dict[str, Any], actions: ActionSpec | None) -> EnvSpec:
    obs = request.get("obs")
    sensors, n_agents = [], 0
    for name, value in (obs if isinstance(obs, dict) and obs else {"obs": obs}).items():
        shape = numbers(value, name[:100]).shape
        if len(shape) not in _KIND_BY_RANK or not name.startswith("obs"):
            raise InputError(
                "Each sensor's name must start with 'obs', and its array must have a row per "
                "agent and 2 to 4 axes."
            )
        n_agents = shape[0]
        sensors.append(Sensor(name, shape[1:], _KIND_BY_RANK[len(shape)]))
    if actions is None:
        mask = request.get("avail_actions")
        shape = () if mask is None else numbers(mask, "avail_actions").shape
        if len(shape) != 2 or not shape[1]:
            raise InputError("Give 'actions', or 'avail_actions' with a row of choices per agent.")
        actions = ActionSpec(shape[1:])
    if n_agents * (actions.n_choices + actions.continuous) > MAX_ACTION_NUMBERS:
        raise InputError(f"A team may have at most {MAX_ACTION_NUMBERS:,} choices and numbers.")
    return EnvSpec(n_agents, tuple(sensors), actions)
