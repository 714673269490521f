"""The keys of ``env=jaxmarl``, ``env=smax`` and ``env=overcooked``."""

from dataclasses import dataclass
from typing import Any

from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.envs.adapters.common import AdapterSettings, KeyedSettings


@dataclass(frozen=True)
class JaxMarlSettings(KeyedSettings):
    example = "hanabi"
    key: str = setting("", "A name in JaxMARL's registry, or module:Class for your own.")

    def task(self) -> str:
        return f"jaxmarl-{self.key}"

    def recipe(self) -> tuple[str, dict[str, Any]]:
        """The package's name for the task, and its arguments."""
        return self.key, self.kwargs


@dataclass(frozen=True)
class SmaxSettings(AdapterSettings):
    map_name: str = setting("2s3z", "The map, such as 3s5z or smacv2_5_units.")
    compiled: bool = setting(True, "Step our compiled copy of its rules; if False, the package's.")
    entities: bool = setting(False, "Show allies and enemies as lists, for `agent=entity`.")

    def __post_init__(self) -> None:
        if "scenario" in self.kwargs:
            raise SettingError("kwargs.scenario", "env_args.map_name says this.")

    def task(self) -> str:
        return f"smax-{self.map_name}"

    def recipe(self) -> tuple[str, dict[str, Any]]:
        return "HeuristicEnemySMAX", {"scenario": self.map_name, **self.kwargs}


@dataclass(frozen=True)
class OvercookedSettings(AdapterSettings):
    layout: str = setting("cramped_room", "The kitchen, such as coord_ring or counter_circuit.")

    def __post_init__(self) -> None:
        if "layout" in self.kwargs:
            raise SettingError("kwargs.layout", "env_args.layout says this.")

    def task(self) -> str:
        return f"overcooked-{self.layout}"

    def recipe(self) -> tuple[str, dict[str, Any]]:
        return "overcooked", {"layout": self.layout, **self.kwargs}
