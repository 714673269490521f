"""The settings of each behaviour, in a run that has a policy for each."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from marl.config import presets, pymarl
from marl.config.coerce import coerce, is_nothing
from marl.config.reader import ENV_PREFIX, Reader, flat_keys_of, no_effect
from marl.config.resolve import Config, trained_with
from marl.config.run import RunSettings, SelfPlaySettings
from marl.config.sources import (
    CHECKPOINT,
    COMMAND_LINE,
    Entry,
    Layer,
    Raw,
    from_values,
    leaves,
    merge,
    parse_inline,
)
from marl.core.errors import ConfigError
from marl.core.rewards import RewardSettings
from marl.core.settings import settings_class
from marl.core.teams import behaviour_key

KEY = "behaviours"
SHARE = "as its share of the run's"

_STARTING = ("init_from", "critic_from", "load_step")
_MAY_DIFFER = {
    *("name", "mac", "learner", "feed", "t_max", "anneal_time", "anneal_shape", "scene_defaults"),
    *_STARTING,
    *(field.name for field in (*fields(SelfPlaySettings), *fields(RewardSettings))),
}
_OF_THE_WHOLE = (
    "self_play",
    "policy_per_behaviour",
    "test_opponent",
    "checkpoint_path",
    "evaluate",
)


@dataclass(frozen=True)
class Behaviour:
    """``config`` is that of a run which would train it alone."""

    config: Config
    frozen: bool = False

    @property
    def has_own_t_max(self) -> bool:
        return self.config.entries["t_max"].origin != SHARE

    def recorded(self) -> dict[str, Any]:
        """What stands under its name in the run's record."""
        left_out = _run_wide(self.config) | (set() if self.has_own_t_max else {"t_max"})
        own = {key: value for key, value in self.config.values.items() if key not in left_out}
        return own | {"frozen": self.frozen}


def own_layers(run: Config) -> dict[str, Layer]:
    """The keys under ``behaviours``, by behaviour and without that prefix."""
    layers: dict[str, Layer] = {}
    for key, entry in run.entries.items():
        if key.partition(".")[0] != KEY or (key == KEY and is_nothing(entry.value)):
            continue
        value = entry.value
        if key.count(".") < 2 and isinstance(value, Raw):
            value = parse_inline(value)
        for path, leaf in leaves(value, f"{key}.") if isinstance(value, dict) else [(key, value)]:
            _, name, *rest = path.split(".")
            if not (rest or is_nothing(leaf)):
                raise ConfigError(f"Can't use '{path}', set {entry.origin}: it must hold keys.")
            layer = layers.setdefault(behaviour_key(name), {})
            if rest:
                layer.pop(".".join(rest), None)
                layer[".".join(rest)] = replace(entry, value=leaf)
    return layers


def resolve_behaviour(
    run: Config,
    name: str,
    t_max: int,
    record: Mapping[str, Any] | None = None,
    trained_as: Mapping[str, Any] | None = None,
) -> Behaviour:
    """Merge order: the run's files, the behaviour's, the command line, the behaviour's keys in it.

    ``t_max`` is its share of the run's. ``record`` is its own in the checkpoint that the run
    loads, and ``trained_as`` that of a frozen one's weights.
    """
    own, run_wide = own_layers(run).get(name, {}), _run_wide(run)
    frozen, said = _is_frozen(run, name, own), list[str]()
    if record:
        own, said = _on_resuming(own, record, frozen)
    for key, entry in own.items():
        if key.partition(".")[0] in run_wide:
            raise ConfigError(
                f"Can't use '{KEY}.{name}.{key}', set {entry.origin}: all behaviours share it."
            )
    choice = own.pop("config", None)
    own.pop("frozen", None)
    shared = {key: e for key, e in run.entries.items() if key.partition(".")[0] != KEY}
    for key in (*_OF_THE_WHOLE, *(["load_step"] if run.settings.checkpoint_path else [])):
        shared.pop(key, None)
    beneath: Layer = {}
    if choice or trained_as:
        shipped = str(presets.shipped("algs")), str(presets.shipped("tuned"))
        shared = {
            key: entry
            for key, entry in shared.items()
            if key.partition(".")[0] in run_wide
            or not (entry.origin == CHECKPOINT or any(path in entry.origin for path in shipped))
        }
    if choice:
        preset = presets.load_algorithm(choice)
        if record and preset.shipped_as and not trained_with(preset, record):
            problem = f"the checkpoint holds {record['name']}. To take its weights, use init_from."
            raise Reader(run.entries).located(f"{KEY}.{name}.config", problem)
        beneath, own = preset.layer, merge(preset.own, own)
    typed = {key: e for key, e in shared.items() if e.origin == COMMAND_LINE}
    if trained_as:
        had = {k: v for k, v in trained_as.items() if k not in {*run_wide, *_STARTING, "t_max"}}
        beneath, typed = beneath | from_values(had, CHECKPOINT, by_user=False), {}
    recorded = {key: e for key, e in own.items() if e.origin == CHECKPOINT}
    edited = {k: e for k, e in shared.items() if e.by_user and k not in {*beneath, "t_max"}}
    in_files = {key: e for key, e in own.items() if e.origin not in (CHECKPOINT, COMMAND_LINE)}
    last = {key: e for key, e in own.items() if e.origin == COMMAND_LINE}
    entries = merge(presets.defaults(), shared, beneath, recorded, edited, in_files, typed, last)
    if entries["t_max"] is not own.get("t_max"):
        entries["t_max"] = Entry(t_max, SHARE, by_user=False)
    entries, _ = pymarl.translate(entries)
    try:
        idle = set(Reader(entries).check_names(RunSettings))
        config = replace(run, entries=entries, notices=()).over({})
    except ConfigError as error:
        raise ConfigError(f"For the behaviour {name}: {error}") from error
    said += [no_effect(key, entry) for key, entry in own.items() if no_effect(key, entry) in idle]
    return Behaviour(replace(config, notices=tuple(f"{name}: {line}" for line in said)), frozen)


def _is_frozen(run: Config, name: str, own: Layer) -> bool:
    try:
        return "frozen" in own and coerce(own["frozen"].value, bool)
    except ValueError as error:
        raise Reader(run.entries).located(f"{KEY}.{name}.frozen", str(error)) from error


def _on_resuming(own: Layer, record: Mapping[str, Any], frozen: bool) -> tuple[Layer, list[str]]:
    """Repeating the first command changes nothing. A frozen behaviour may get other weights."""
    new = {key: entry for key, entry in own.items() if entry.origin != CHECKPOINT}
    if frozen and "init_from" in new and str(new["init_from"].value) != record["init_from"]:
        return new, []
    unused = new.keys() & _STARTING if not frozen else ()
    said = [no_effect(key, new[key]) + " Its weights are the checkpoint's." for key in unused]
    kept = {key: entry for key, entry in own.items() if key not in _STARTING}
    return kept, said


def _run_wide(run: Config) -> set[str]:
    owners = RunSettings, settings_class(run.settings.runner.factory)
    keys = {key.name for owner in owners for key in flat_keys_of(owner)}
    return keys - _MAY_DIFFER | {ENV_PREFIX[:-1]}
