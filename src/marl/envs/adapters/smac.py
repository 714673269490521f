"""The StarCraft Multi-Agent Challenge, its second version, and SMAClite."""

import io
import logging
import re
from collections.abc import Mapping
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from marl.config.sources import flatten, nest
from marl.core.errors import EnvError, SettingError, nearest
from marl.core.settings import group, setting
from marl.envs.adapters.common import AdapterSettings, construct, draw
from marl.envs.adapters.pymarl import PyMARLEnv, ReplayKeys
from marl.envs.adapters.smac_imports import import_from_source, import_smac

# The unit mixes of the SMACv2 paper. No team consists of its exception types alone.
_RACES: dict[str, dict[str, Any]] = {
    "protoss": {"unit_types": ["stalker", "zealot", "colossus"], "weights": [0.45, 0.45, 0.1]},
    "terran": {
        "unit_types": ["marine", "marauder", "medivac"],
        "weights": [0.45, 0.45, 0.1],
        "exception_unit_types": ["medivac"],
    },
    "zerg": {
        "unit_types": ["zergling", "baneling", "hydralisk"],
        "weights": [0.45, 0.1, 0.45],
        "exception_unit_types": ["baneling"],
    },
}


@dataclass(frozen=True)
class MapSettings(AdapterSettings):
    map_name: str = setting("3m", "The map to fight on.")
    replay: ReplayKeys = group(ReplayKeys)

    def task(self) -> str:
        return self.map_name


class _Battle(PyMARLEnv):
    def send(self, choices: list[int]) -> tuple[Any, ...]:
        return self.env.step(np.array(choices))

    def who_lives(self, allowed: np.ndarray) -> np.ndarray:
        return ~allowed[:, 0]  # the no-op is for the dead alone


class StarCraft(_Battle):
    Settings = MapSettings
    package = "smac"

    def build(self, seed: int) -> Any:
        self._launched, self._built_with = False, seed
        return self.make(import_smac(self.package), seed)

    @property
    def game(self) -> Any:
        return getattr(self.env, "env", self.env)  # SMACv2 wraps it

    def make(self, smac: Any, seed: int) -> Any:
        return self.construct(smac, smac.StarCraft2Env, self.settings.map_name, seed=seed)

    def construct(self, smac: Any, factory: Any, map_name: str, **arguments: Any) -> Any:
        _check_map(map_name, list(smac.starcraft2.maps.smac_maps.get_smac_map_registry()))
        # Without continuing_episode, SMAC reports its time limit as termination.
        arguments |= {"map_name": map_name, "continuing_episode": True}
        return construct(map_name, factory, {**arguments, **self.settings.kwargs})

    def begin(self, seed: int) -> None:
        if self._launched:
            # SMAC launches another game on every reset, until one episode has run to its end.
            self.game._episode_count = max(self.game._episode_count, 1)
        from pysc2.lib.sc_process import SC2LaunchError

        try:
            super().begin(seed)
        except (SC2LaunchError, FileNotFoundError) as error:
            raise EnvError(f"StarCraft II did not start (is SC2PATH set?): {error}") from error
        self._launched = True

    def save_replay(self) -> None:
        """One file, of every episode that this copy has played."""
        # Files are named to the second, so copies would overwrite each other's.
        prefix = f"{self.settings.kwargs.get('replay_prefix') or self.settings.map_name}"
        self.game.replay_prefix = prefix = f"{prefix}_{self._built_with}"
        self.env.save_replay()
        folder = self.settings.kwargs.get("replay_dir") or "StarCraft II's Replays folder"
        logging.getLogger(__name__).warning("Saved %s_*.SC2Replay in %s.", prefix, folder)


@dataclass(frozen=True)
class StarCraftV2Settings(MapSettings):
    map_name: str = setting("protoss_5_vs_5", "A map, or RACE_N_vs_M for a standard scenario.")
    capability_config: dict[str, Any] = setting(
        {}, "SMACv2's description of teams and starts. It is laid over the scenario's."
    )


class StarCraftV2(StarCraft):
    Settings = StarCraftV2Settings
    package = "smacv2"

    def make(self, smac: Any, seed: int) -> Any:
        map_name, standard = scenario(self.settings.map_name)
        env = self.construct(
            smac,
            smac.StarCraftCapabilityEnvWrapper,
            map_name,
            seed=seed,
            capability_config=deepcopy(overlay(standard, self.settings.capability_config)),
            obs_own_pos=True,
            use_unit_ranges=True,
        )
        rng = np.random.default_rng(seed)
        for distribution in env.env_key_to_distribution_map.values():
            _use_generator(distribution, rng)
        return env

    def begin(self, seed: int) -> None:
        super().begin(seed)
        # SMACv2 scales all its rewards by the first enemies that it draws, so copies would differ.
        self.game.max_reward = most_reward(self.game)


@dataclass(frozen=True)
class SMACLiteSettings(MapSettings):
    map_name: str = setting("2s3z", "The map to fight on.")
    time_limit: int = setting(150, "Cut episodes short after this many steps.", at_least=1)


class SMACLite(_Battle):
    Settings = SMACLiteSettings

    def build(self, seed: int) -> Any:
        import_from_source("smaclite", "smaclite")
        ids = [re.fullmatch(r"smaclite/(.+)-v0", known) for known in gymnasium.registry]
        name = self.settings.map_name
        _check_map(name, [match[1] for match in ids if match])
        arguments = {"id": f"smaclite/{name}-v0", "render_mode": "rgb_array", "seed": seed}
        with redirect_stdout(io.StringIO()):  # every copy announces its collision library
            return construct(name, gymnasium.make, {**arguments, **self.settings.kwargs}).unwrapped

    def sizes(self) -> Mapping[str, Any]:
        return {
            "n_agents": self.env.n_agents,
            "n_actions": self.env.n_actions,
            "obs_shape": self.env.obs_size,
            "state_shape": self.env.state_size,
        }

    def begin(self, seed: int) -> None:
        self.env.last_actions = np.zeros_like(self.env.last_actions)  # its reset forgets to
        super().begin(seed)

    def send(self, choices: list[int]) -> tuple[Any, ...]:
        return self.env.step(choices)

    def render(self) -> np.ndarray | None:
        return draw(self.env)


def most_reward(game: Any) -> float:
    """What a win against this episode's enemies earns, before it is scaled."""
    strength = sum(unit.health_max + unit.shield_max for unit in game.enemies.values())
    return float(strength + game.n_enemies * game.reward_death_value + game.reward_win)


def scenario(name: str) -> tuple[str, dict[str, Any]]:
    """The map and ``capability_config`` of ``zerg_10_vs_11``; ``10gen_zerg`` is 5 against 5."""
    races = "|".join(_RACES)
    if match := re.fullmatch(rf"({races})_(\d+)_vs_(\d+)", name):
        race, n_units, n_enemies = match[1], int(match[2]), int(match[3])
    elif match := re.fullmatch(rf"10gen_({races})", name):
        race, n_units, n_enemies = match[1], 5, 5
    else:
        return name, {}
    starts = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
    return f"10gen_{race}", {
        "n_units": n_units,
        "n_enemies": n_enemies,
        "team_gen": {"dist_type": "weighted_teams", "observe": True, **_RACES[race]},
        "start_positions": starts,
    }


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A file may join keys with dots."""
    return nest([*flatten(base), *flatten(changes)])


def _use_generator(distribution: Any, rng: np.random.Generator) -> None:
    """SMACv2's distributions, and those inside them, each make an unseeded generator."""
    if hasattr(distribution, "rng"):
        distribution.rng = rng
    for inner in vars(distribution).values():
        if hasattr(inner, "generate"):
            _use_generator(inner, rng)


def _check_map(name: str, known: list[str]) -> None:
    if name not in known:
        raise SettingError(
            "env_args.map_name",
            f"there is no map '{name}'.{nearest(name, known)} Choose from {', '.join(known)}.",
        )
