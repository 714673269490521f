"""A whole trainer file as one layer of our keys."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from marl.config import per_agent
from marl.config.coerce import is_nothing
from marl.config.mlagents.parameters import translate_parameters
from marl.config.mlagents.run import translate_run
from marl.config.mlagents.section import Row, Section
from marl.config.mlagents.trainer import translate_behaviour
from marl.config.sources import Entry, Layer, Placed, merge, placed_from_file
from marl.core.errors import ConfigError
from marl.core.teams import behaviour_key

DEFAULTS = "default_settings"
SECTIONS = (
    *("behaviors", DEFAULTS, "environment_parameters"),
    *("env_settings", "engine_settings", "checkpoint_settings", "torch_settings"),
)
# In the old format these stood right under a behaviour's name; the last in files of curricula.
_OLD_KEYS = {"trainer", "time_horizon", "hidden_units", "use_recurrent", "thresholds"}
_OUR_MAPPINGS = ("env_args", "env_parameters", "optimizer_args", "behaviours")
_OPTIONAL = ("memory", "self_play", "behavioral_cloning", "init_path")  # null turns these off
# A run has one of each, whatever its behaviours say.
_RUN_WIDE = {
    "log_interval": min,
    "save_model_interval": min,
    "keep_checkpoints": max,
    "save_buffer": max,
    "self_play": max,
}


class TrainerFile(NamedTuple):
    path: Path
    parts: dict[str, list[Row]]  # each behaviour's rows, by its name
    run: list[Row]
    layer: Layer  # `extends` names the preset beneath it

    @property
    def has_several(self) -> bool:
        return len(self.parts.keys() - {DEFAULTS}) > 1


def prefix_of(behaviour: str) -> str:
    return f"behaviours.{behaviour_key(behaviour)}."


def is_theirs(keys: Iterable[str]) -> bool:
    """By dotted keys. A misspelt or missing ``behaviors`` still leaves ``trainer_type``."""
    paths = (key.split(".") for key in keys)
    return any(
        path[0] in SECTIONS or (path[-1] == "trainer_type" and path[0] not in _OUR_MAPPINGS[:-1])
        for path in paths
    )


def read(path: Path) -> TrainerFile | None:
    """None if the file is not one of theirs."""
    document = placed_from_file(path)
    if not isinstance(document.value, dict):
        return None
    _refuse_old_format(path, document)
    if not is_theirs(_keys(document)):
        return None
    root = Section(path, document, "", [])
    listed = Section(path, root.items.get("behaviors", Placed(None, 1)), "behaviors", []).items
    root.has("behaviors")
    defaults = _defaults(root)
    parts = {
        name: _behaviour(path, name, _over(defaults, own) if defaults else own)
        for name, own in listed.items()
    }
    if not parts or (defaults and len(parts) > 1):
        parts = {DEFAULTS: _behaviour(path, DEFAULTS, defaults or Placed(None, 1)), **parts}
    # With default_settings, a lesson may follow a behaviour that the file does not list.
    followed = None if len(listed) < 2 else [] if defaults else list(listed)
    translate_parameters(root.section("environment_parameters"), followed)
    translate_run(root)
    root.finish()

    layers = {name: _layer(rows) for name, rows in parts.items()}
    layer = _several(path, layers) if len(listed) > 1 else next(iter(layers.values()))
    layer["extends"] = layer.pop("config")
    return TrainerFile(path, parts, root.rows, merge(layer, _layer(root.rows)))


def _defaults(root: Section) -> Placed | None:
    """Theirs are complete before they are merged, and so always hold a reward signal."""
    if not root.has(DEFAULTS):
        return None
    given = Section(root.path, root.items[DEFAULTS], DEFAULTS, [])
    if given.has("reward_signals"):
        return root.items[DEFAULTS]
    signals = Placed({"extrinsic": Placed(None, given.line)}, given.line)
    return Placed(given.items | {"reward_signals": signals}, given.line)


def _over(defaults: Placed, own: Placed, key: str = "") -> Placed:
    """Key by key, at every depth. A heading with nothing under it takes all of them."""
    if is_nothing(own.value) and own.value != "none" and key not in _OPTIONAL:
        return defaults
    if not (isinstance(defaults.value, dict) and isinstance(own.value, dict)):
        return own
    both = {
        key: _over(defaults.value[key], item, key) if key in defaults.value else item
        for key, item in own.value.items()
    }
    return Placed(defaults.value | both, own.line)


def _behaviour(path: Path, name: str, placed: Placed) -> list[Row]:
    own = Section(path, placed, name, [])
    translate_behaviour(own)
    own.finish()
    return [row._replace(key=row.key.removeprefix(f"{name}.")) for row in own.rows]


def _layer(rows: list[Row]) -> Layer:
    return merge(*(row.ours for row in rows))


def _several(path: Path, layers: dict[str, Layer]) -> Layer:
    """``default_settings`` and what is run-wide, then ``behaviours.<Name>.<key>``."""
    top = layers.pop(DEFAULTS, {})
    first, everyone = next(iter(layers.values())), list(layers.values())
    top.setdefault("config", first["config"])
    # A run adds its behaviours' own limits up, unless the user gives it one.
    total = per_agent.count(sum(_size(own["t_max"]) for own in everyone))
    top["t_max"] = Entry(total, "by the behaviours", by_user=False)
    shared = [*_RUN_WIDE]
    for key, choose in _RUN_WIDE.items():
        if given := [own[key] for own in everyone if key in own]:
            top[key] = choose(given, key=_size)
    if len({own["common_reward"].value for own in everyone}) == 1:
        top["common_reward"] = first["common_reward"]
        shared.append("common_reward")
    for name, own in layers.items():
        if f"{prefix_of(name)}config" in top:
            raise ConfigError(f"{path}: the name '{name}' is too like another behaviour's.")
        if "demo_path" in top and "demo_path" not in own:  # behavioral_cloning: null
            own["demo_path"] = own["bc_strength"] = replace(top["demo_path"], value=None)
        top |= {prefix_of(name) + key: e for key, e in own.items() if key not in shared}
    return top


def _size(entry: Entry) -> Any:
    return math.inf if entry.value is None else per_agent.for_team("t_max", entry.value, 1)


def _keys(placed: Placed, prefix: str = "") -> Iterable[str]:
    for key, item in placed.value.items() if isinstance(placed.value, dict) else ():
        yield prefix + key
        yield from _keys(item, f"{prefix}{key}.")


def _refuse_old_format(path: Path, document: Placed) -> None:
    listed = document.value.get("behaviors")
    named = {k: v for k, v in document.value.items() if k not in (*_OUR_MAPPINGS, *SECTIONS)}
    # Under `behaviors`, only `trainer` tells: time_horizon is still there, and others may stray.
    groups = [(named, _OLD_KEYS)] if not is_theirs(_keys(document)) else []
    if listed and isinstance(listed.value, dict):
        groups.append((listed.value, {"trainer"}))
    for behaviours, marks in groups:
        for own in behaviours.values():
            if isinstance(own.value, dict) and (found := [k for k in own.value if k in marks]):
                raise ConfigError(
                    f"{path} is in ML-Agents' old format, from before its 1.0, going by "
                    f"'{found[0]}' on line {own.value[found[0]].line}. Convert it with their "
                    "python -m mlagents.trainers.upgrade_config OLD.yaml NEW.yaml."
                )
