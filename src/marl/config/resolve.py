"""Merging defaults, presets, tuned settings and the command line into one validated whole."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from marl.config import per_agent, presets, pymarl, upgrade
from marl.config.coerce import coerce, is_nothing, stays_text
from marl.config.env_choice import choose_environment
from marl.config.mlagents import placing
from marl.config.presets import Preset
from marl.config.pymarl_envs import KWARGS
from marl.config.reader import ENV_PREFIX, Reader, no_effect
from marl.config.run import CheckpointChoice, EnvChoice, RunSettings
from marl.config.sides import idle_self_play_keys, singled_out
from marl.config.sources import (
    CHECKPOINT,
    COMMAND_LINE,
    Entry,
    Layer,
    from_assignments,
    from_values,
    merge,
    nest,
    user_path,
)
from marl.core.errors import ConfigError
from marl.core.settings import Part

SavedConfig = Callable[[CheckpointChoice], Mapping[str, Any] | None]
"""Reads the configuration that a checkpoint holds; PyMARL's hold none."""

_CHOICES = ("mac", "learner", "mixer", "critic_type")
# These say what one invocation was asked to do, so a checkpoint does not hand them on.
_NOT_INHERITED = (
    "checkpoint_path",
    "load_step",
    "evaluate",
    "init_from",
    "critic_from",
    "local_results_path",
    "render",
    "save_replay",
)
_ONLY_A_RECORD_HAS_ALL = ("name", "label", "seed", "learner", "mac", "runner", "wandb_mode")
_NOT_FROM_THE_SCENE = {"scene_defaults": Entry(False, "by a preset", by_user=False)}


@dataclass(frozen=True)
class _ReplayRequest:
    checkpoint_path: Path | None
    save_replay: bool
    evaluate: bool
    t_max: int


@dataclass(frozen=True)
class Config:
    settings: RunSettings
    values: dict[str, Any]  # every key that the run reads, fit for Sacred and for JSON
    notices: tuple[str, ...] = ()
    entries: Layer = field(default_factory=dict, compare=False)  # the keys that something has set
    files: tuple[Path, ...] = field(default=(), compare=False)  # the user's that were read

    def over(self, defaults: Layer) -> "Config":
        """The same run, with ``defaults`` for keys that nothing has set."""
        return _read(merge(defaults, self.entries), self.notices, self.files)

    def under(self, overrides: Layer) -> "Config":
        """The same run, with ``overrides`` whatever has set those keys."""
        return _read(merge(self.entries, overrides), self.notices, self.files)

    def for_team(self, n_agents: int, only: tuple[str, ...] = ()) -> "Config":
        """The same run, with a number for each key that waited for the size of the team."""
        entries = per_agent.settled(self.entries, n_agents, only or self.entries)
        return _read(entries, self.notices, self.files)

    @property
    def pending(self) -> dict[str, str]:
        """Those keys, with their text. Until then, ``values`` are those for a team of one."""
        return {k: text for k, text in per_agent.pending(self.entries).items() if k in self.values}


def resolve(assignments: Iterable[str], saved_config: SavedConfig | None = None) -> Config:
    """The configuration that the words after ``with`` ask for, or a ``ConfigError``."""
    words = list(assignments)
    config = resolve_layer(from_assignments(words), saved_config)
    bare = (user_path(word) for word in words if word and "=" not in word)
    return replace(config, files=(*config.files, *bare))


def resolve_layer(given: Layer, saved_config: SavedConfig | None = None) -> Config:
    """Merge order: defaults, environment file, algorithm file, tuned settings, ``given``.

    Tuned settings yield to what the user's own files set.
    """
    given = dict(given)
    placing.require_as_config(given)
    asked = dict(given)
    choice = given.pop("config", None)
    algorithm = presets.load_algorithm(choice) if choice else Preset({}, None)
    their_defaults = algorithm.defaults or pymarl.defaults_under(given)
    defaults = merge(presets.defaults(), their_defaults)
    if algorithm.trainer_file:
        placing.choose_unity(algorithm.layer, given)
    environment, known_as, env_notices = choose_environment(given, algorithm.layer)
    notices = [*_replaced_files(choice), *env_notices]
    if algorithm.trainer_file:
        is_unity = _is_unity(merge(defaults, environment.layer, given), saved_config)
        layers = algorithm.layer, environment.own, given
        notices.append(placing.fit(algorithm.trainer_file, *layers, is_unity))
    entries = merge(defaults, environment.layer, algorithm.layer, given)

    saved = None
    checkpoint = Reader(entries).read(CheckpointChoice)
    loads = bool(checkpoint.checkpoint_path and saved_config)
    if loads and saved_config and (saved := saved_config(checkpoint)):
        if path := singled_out(entries, saved, checkpoint, saved_config):
            return _resolve_alone(asked | {"checkpoint_path": path}, saved_config)
        entries = merge(defaults, _inherit(saved, environment, algorithm), given)
        if algorithm.files and algorithm.builds_on:
            # The preset beneath the user's file must not undo the tuning that the run had.
            reader = Reader(pymarl.translate(entries, their_defaults, known_as)[0])
            tuned = presets.tuned(reader.read(EnvChoice).task, algorithm.builds_on)
            had = from_values(saved, CHECKPOINT, by_user=False)
            undone = (tuned.keys() & had.keys()) - algorithm.own.keys() - given.keys()
            entries |= {key: had[key] for key in undone if key in algorithm.layer}
    else:
        why = "A checkpoint of PyMARL's holds no settings. " if loads else ""
        _require_choices(entries, bool(choice) or "learner" in given, why)
        entries = merge(entries, _as_recorded(entries, their_defaults), given)
        untuned = Reader(pymarl.translate(entries, their_defaults, known_as)[0])
        untuned.check_names(RunSettings)  # a typo explains more than what it leads to
        if (environment.shipped_as or environment.builds_on) and not loads:
            entries, said = _tune(entries, untuned, environment, algorithm, given)
            notices += said

    if "seed" not in entries or is_nothing(entries["seed"].value):
        entries["seed"] = Entry(secrets.randbelow(10**9), "at random")
    notices += _evaluate_for_replay(entries, saved)
    entries, translated = pymarl.translate(entries, their_defaults, known_as)
    notices += _text_notices(entries)
    notices += [*translated, *Reader(entries).check_names(RunSettings)]
    notices += idle_self_play_keys(entries)
    return _read(entries, tuple(notices), (*environment.files, *algorithm.files))


def resolve_env(assignments: Iterable[str]) -> Part[Any]:
    """The environment alone, from ``env=`` and ``env_args.*``. It does not import torch."""
    given = from_assignments(assignments)
    _require_choices(given, algorithm_chosen=True)
    environment, known_as, _ = choose_environment(given, {})
    entries = merge(_env_keys(environment.layer), given)
    reader = Reader(pymarl.translate(entries, known_as=known_as)[0])
    reader.check_names(EnvChoice, others=False)
    return reader.read(EnvChoice).env


def _resolve_alone(given: Layer, saved_config: SavedConfig) -> Config:
    """One behaviour of a checkpoint has its own record, which the whole run's files don't fit."""
    of_all = {k: e for k, e in given.items() if k.partition(".")[0] in ("config", "behaviours")}
    config = resolve_layer({k: e for k, e in given.items() if k not in of_all}, saved_config)
    return replace(config, notices=(*map(no_effect, of_all, of_all.values()), *config.notices))


def _read(entries: Layer, notices: tuple[str, ...], files: tuple[Path, ...]) -> Config:
    reader = Reader(entries)
    settings = reader.read(RunSettings)
    return Config(settings, {"env_args": {}} | nest(reader.values.items()), notices, entries, files)


def _as_recorded(entries: Layer, their_defaults: Layer) -> Layer:
    """What keeps the meaning of PyMARL's files, and of an earlier run's ``config.json``."""
    own = {key: entry.value for key, entry in entries.items() if entry.by_user}
    if all(key in own for key in _ONLY_A_RECORD_HAS_ALL):
        own["env"] = coerce(entries["env"].value, str)
        return from_values(upgrade.missing_from(own), "by the run that is repeated", by_user=False)
    return _NOT_FROM_THE_SCENE if their_defaults and "scene_defaults" not in own else {}


def _is_unity(entries: Layer, saved_config: SavedConfig | None) -> bool:
    if "env" in entries:
        return bool(entries["env"].value == "unity")
    checkpoint = Reader(entries).read(CheckpointChoice)
    saved = saved_config(checkpoint) if saved_config and checkpoint.checkpoint_path else None
    return bool(saved and saved["env"] == "unity")


def _replaced_files(choice: Entry | None) -> list[str]:
    if not choice:
        return []
    others = [earlier for earlier in choice.replaces if earlier.value != choice.value]
    return [presets.replaced(e, choice) for e in others if presets.is_users_file("algs", e)]


def _evaluate_for_replay(entries: Layer, saved: Mapping[str, Any] | None) -> list[str]:
    """As in PyMARL, ``save_replay`` evaluates a checkpoint, unless training is asked for."""
    asked = Reader(entries).read(_ReplayRequest)
    if asked.evaluate or not (asked.checkpoint_path and asked.save_replay):
        return []
    said = entries["evaluate"]
    # Their files and records say False without meaning it.
    if said.by_user and (said.origin == COMMAND_LINE or pymarl.ALGORITHM_MARK not in entries):
        return []
    if saved and entries["t_max"].origin == COMMAND_LINE and asked.t_max > saved["t_max"]:
        return ["Training goes on to the new t_max. To only record tests, add evaluate=True."]
    entries["evaluate"] = Entry(True, "by save_replay", by_user=False)
    return [
        "With save_replay, the checkpoint is only evaluated, as in PyMARL. "
        "To train on and record the tests, add evaluate=False."
    ]


def _text_notices(entries: Layer) -> list[str]:
    return [
        f"'{name}', set {entry.origin}, is passed on as the text '{entry.value}'. "
        "If that is not meant, write null, True, False or [a, b]."
        for name, entry in entries.items()
        if name.startswith(KWARGS) and name != KWARGS and stays_text(entry.value)
    ]


def _tune(
    entries: Layer, untuned: Reader, environment: Preset, algorithm: Preset, given: Layer
) -> tuple[Layer, list[str]]:
    """``entries`` with the tuned settings of the algorithm, or else of the one that it extends."""
    for name in filter(None, (algorithm.shipped_as, algorithm.builds_on)):
        task = untuned.read(EnvChoice).task
        if tuned := presets.tuned(task, name):
            own = merge(environment.own, algorithm.own)
            # Where tuning says nothing, the algorithm's file still overrules the environment's.
            own = {key: e for key, e in own.items() if key in tuned or entries.get(key) is e}
            notices = _tuning_notices(f"{name} on {task}", tuned, merge(own, given))
            return merge(entries, _NOT_FROM_THE_SCENE, tuned, own, given), notices
    return entries, []


def _tuning_notices(pairing: str, tuned: Layer, given: Layer) -> list[str]:
    changed = {key: entry.value for key, entry in tuned.items() if key not in given}
    notices = [f"Tuned for {pairing}: {' '.join(f'{k}={v}' for k, v in changed.items())}"]
    if "t_max" in changed:
        steps = coerce(changed["t_max"], int)
        notices.append(f"The tuned settings stop this run at {steps:,} steps. For more, set t_max.")
    return notices if changed else []


def _require_choices(entries: Layer, algorithm_chosen: bool, why: str = "") -> None:
    if not algorithm_chosen:
        names = ", ".join(presets.preset_names("algs"))
        raise ConfigError(
            f"{why}Choose an algorithm, as in: with config=qmix env=unity. We have {names}."
        )
    if "env" not in entries:
        names = ", ".join(presets.preset_names("envs"))
        raise ConfigError(f"{why}Choose an environment, as in: with env=spread. We have {names}.")


def _env_keys(layer: Layer) -> Layer:
    return {key: e for key, e in layer.items() if key == "env" or key.startswith(ENV_PREFIX)}


def _inherit(values: Mapping[str, Any], environment: Preset, algorithm: Preset) -> Layer:
    """A checkpoint's configuration, under whichever presets were named beside it.

    Naming again the presets that it was trained with changes nothing. Another environment brings
    only its own arguments, since the networks must stay as they were trained.
    """
    kept = {key: value for key, value in values.items() if key not in _NOT_INHERITED}
    saved = from_values(kept, CHECKPOINT, by_user=False)
    named = merge(environment.layer, algorithm.layer)
    is_another = environment.layer and coerce(environment.layer["env"].value, str) != values["env"]
    if is_another:
        saved = {key: e for key, e in saved.items() if key not in _env_keys(saved)}
    layers = [saved, {key: entry for key, entry in named.items() if key in _NOT_INHERITED}]
    if is_another or not environment.shipped_as:
        layers.append(_env_keys(environment.layer))
    if algorithm.layer and not trained_with(algorithm, values):
        layers.append(algorithm.layer)
    return merge(*layers)


def trained_with(algorithm: Preset, values: Mapping[str, Any]) -> bool:
    """By the run's name; or, if the user gave it another, by its components."""
    if not algorithm.shipped_as:
        return False
    if values["name"].removesuffix(presets.UNSHARED_SUFFIX) in presets.preset_names("algs"):
        return bool(values["name"] == algorithm.layer["name"].value)
    chosen = {key: entry.value for key, entry in algorithm.layer.items() if key in _CHOICES}
    return all(coerce(value, str | None) == values.get(key) for key, value in chosen.items())
