"""What a player is asked and what it answers, in Python and as JSON. See ``docs/deploying.md``."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np

from marl.checkpoints.inputs import InputError, numbers, shaped, team_view
from marl.core.errors import nearest
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.contract import Actions, View

MAX_BODY_BYTES = 16 * 2**20
MAX_ACTION_NUMBERS = 1_000_000  # over a team's masks and continuous actions

_MASKS = ("avail_actions", "alive", "acts")
_FIELDS = ("obs", *_MASKS, "actions", "memory", "rejected", "seed")
_OF_A_REJECTED_MOVE = ("discrete", "continuous", "why")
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
    sizes = {"branches": turn.actions.branches, "continuous": turn.actions.continuous}
    return encode({**vars(turn), "actions": sizes})


def read_turn(request: Any, spec: EnvSpec | None) -> Turn:
    """With no ``spec``, for a player that takes any game, the request gives the sizes."""
    if not isinstance(request, dict):
        raise InputError("The body must be a JSON object.")
    require_known(request, _FIELDS)
    obs = request.get("obs")
    if spec and isinstance(obs, dict):
        require_known(obs, [sensor.name for sensor in spec.sensors], "obs.")
    arrays = (
        {f"obs.{name}": one for name, one in obs.items()} if isinstance(obs, dict) else {"obs": obs}
    )
    refuse_text(arrays | {name: request.get(name) for name in _MASKS})
    declared = _declared_actions(request.get("actions"))
    spec = spec or _implied_spec(request, declared)
    if declared not in (None, replace(spec.actions, targets=None)):
        raise InputError(f"'actions' does not fit this policy, which is for {spec}.")
    seed, rejected = request.get("seed"), request.get("rejected")
    rejected = [] if rejected is None else rejected
    if seed is not None and not (type(seed) is int and 0 <= seed < 2**64):
        raise InputError("'seed' must be a whole number from 0 to 2^64 - 1.")
    if not isinstance(rejected, list) or not all(isinstance(move, dict) for move in rejected):
        raise InputError("'rejected' must be a list of objects.")
    for move in rejected:
        require_known(move, _OF_A_REJECTED_MOVE, "rejected.")
    view = team_view(spec, obs, *map(request.get, _MASKS))
    return Turn.of(view, spec, memory=request.get("memory"), rejected=tuple(rejected), seed=seed)


def read_actions(reply: Any, turn: Turn) -> Actions:
    """A reply's actions, in the shapes that ``turn`` asks for. They may yet be illegal."""
    if not isinstance(reply, Mapping):
        raise InputError("A reply must map 'discrete' and 'continuous' to their arrays.")

    def part(name: str, width: int, dtype: str) -> np.ndarray:
        shape = (len(turn.acts), width)
        refuse_text({name: reply.get(name)} if width else {})
        return shaped(reply.get(name), name, shape, dtype) if width else np.zeros(shape, dtype)

    return Actions(
        part("discrete", len(turn.actions.branches), "int64"),
        part("continuous", turn.actions.continuous, "float32"),
    )


def require_known(given: Mapping[str, Any], fields: Collection[str], within: str = "") -> None:
    for key in given:
        if key not in fields:
            hint = nearest(key[:100], fields) or f" The fields are {', '.join(fields)}."
            raise InputError(f"There is no field '{within}{key[:100]}'.{hint}")


def refuse_text(arrays: Mapping[str, Any]) -> None:
    """NumPy would read "1.5" as a number."""
    for name, value in arrays.items():
        level = [value]
        while level:
            if str in set(map(type, level)):
                raise InputError(f"'{name[:100]}' must be an array of numbers, but holds text.")
            level = list(chain.from_iterable(row for row in level if isinstance(row, list)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} can't be written as JSON")


def _declared_actions(given: Any) -> ActionSpec | None:
    if given is None:
        return None
    if isinstance(given, dict):
        require_known(given, ("branches", "continuous"), "actions.")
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
