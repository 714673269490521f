"""Which fields a batch has."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple, Required, TypedDict

import torch

from marl.core.specs import EnvSpec
from marl.core.transforms import OneHot, Transform, join_agents


class FieldSpec(TypedDict, total=False):
    vshape: Required[int | tuple[int, ...]]  # of one member of the group at one step
    group: str  # adds an axis of that group's size, such as "agents"
    dtype: torch.dtype  # default: float32
    store_dtype: torch.dtype  # a smaller type for the replay buffer
    episode_const: bool  # one value per episode, with no time axis


Scheme = Mapping[str, FieldSpec]
Preprocess = Mapping[str, tuple[str, Sequence[Transform]]]
"""Source field -> (derived field, the transforms that make it)."""


class Field(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    store_dtype: torch.dtype
    episode_const: bool

    @property
    def stored_bytes(self) -> int:
        return prod(self.shape) * self.store_dtype.itemsize


class Layout:
    """A scheme with its groups and preprocessing, checked and worked out."""

    def __init__(
        self, scheme: Scheme, groups: Mapping[str, int], preprocess: Preprocess | None = None
    ) -> None:
        self.scheme, self.groups, self.preprocess = scheme, groups, preprocess or {}
        if "filled" in scheme:
            raise ValueError("'filled' is the batch's own field; leave it out of the scheme.")
        self.fields = {name: self._field(name, spec) for name, spec in scheme.items()}
        if missing := self.preprocess.keys() - self.fields.keys():
            raise ValueError(f"Can't preprocess {sorted(missing)}: not in the scheme.")
        self.derived = {new: (source, steps) for source, (new, steps) in self.preprocess.items()}

    @property
    def row_bytes(self) -> int:
        """What one step of one team takes in a buffer."""
        return sum(f.stored_bytes for f in self.fields.values() if not f.episode_const)

    def extended(self, scheme: Scheme) -> "Layout":
        return Layout({**self.scheme, **scheme}, self.groups, self.preprocess)

    def _field(self, name: str, spec: FieldSpec) -> Field:
        shape = (spec["vshape"],) if isinstance(spec["vshape"], int) else tuple(spec["vshape"])
        if "group" in spec:
            if spec["group"] not in self.groups:
                raise ValueError(f"Field '{name}' names the unknown group '{spec['group']}'.")
            shape = (self.groups[spec["group"]], *shape)
        dtype = spec.get("dtype", torch.float32)
        return Field(shape, dtype, spec.get("store_dtype", dtype), spec.get("episode_const", False))


def team_layout(spec: EnvSpec, common_reward: bool = True) -> Layout:
    """The fields of every run. A controller extends them with its own."""
    scheme: dict[str, FieldSpec] = {}
    for sensor in spec.sensors:
        dtype = getattr(torch, sensor.dtype)
        scheme[sensor.name] = {"vshape": sensor.shape, "dtype": dtype, "group": "agents"}
    for sensor in spec.state:
        scheme[sensor.name] = {"vshape": sensor.shape, "dtype": getattr(torch, sensor.dtype)}
    actions = spec.actions
    scheme |= {
        "avail_actions": {"vshape": actions.n_choices, "dtype": torch.bool, "group": "agents"},
        "alive": {"vshape": (), "dtype": torch.bool, "group": "agents"},
        "acts": {"vshape": (), "dtype": torch.bool, "group": "agents"},
        "actions": {
            "vshape": len(actions.branches),
            "dtype": torch.long,
            "store_dtype": torch.uint8 if max(actions.branches, default=0) <= 256 else torch.int32,
            "group": "agents",
        },
        "continuous_actions": {"vshape": actions.continuous, "group": "agents"},
        "reward": {"vshape": 1 if common_reward else spec.n_agents},
        "team_reward": {"vshape": 1},
        "agent_rewards": {"vshape": (), "group": "agents"},
        "terminated": {"vshape": 1, "dtype": torch.bool},
        "truncated": {"vshape": 1, "dtype": torch.bool},
    }
    preprocess: dict[str, tuple[str, Sequence[Transform]]] = {
        "actions": ("actions_onehot", [OneHot(actions.branches)])
    }
    if not spec.state and "obs" in scheme:
        preprocess["obs"] = ("state", [join_agents])
    return Layout(scheme, {"agents": spec.n_agents}, preprocess)
