"""Finding the YAML file that ``config=NAME`` or ``env=NAME`` stands for."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

from marl.config import pymarl
from marl.config.mlagents import file as mlagents
from marl.config.pymarl_envs import OWN_CLASS_HINT
from marl.config.sources import COMMAND_LINE, Entry, Layer, from_file, merge, user_path
from marl.core.catalog import ENVIRONMENTS
from marl.core.checksums import as_shipped
from marl.core.errors import ConfigError, nearest
from marl.core.paths import slug

Kind = Literal["algs", "envs"]
UNSHARED_SUFFIX = "_ns"


class Preset(NamedTuple):
    layer: Layer
    shipped_as: str | None  # its name among the shipped presets; None for a user's own file
    defaults: Layer = {}  # noqa: RUF012 - what a file of PyMARL's expects beneath it
    builds_on: str | None = None  # the preset of ours that it is, or that it extends
    own: Layer = {}  # noqa: RUF012 - what the user's files set
    files: tuple[Path, ...] = ()  # the user's
    trainer_file: mlagents.TrainerFile | None = None  # of ML-Agents, which it is or extends


def shipped(*parts: str) -> Path:
    return Path(str(files("marl.presets"))).joinpath(*parts)


def preset_names(kind: Kind) -> list[str]:
    return sorted(path.stem for path in shipped(kind).glob("*.yaml"))


def defaults() -> Layer:
    return from_file(shipped("default.yaml"), by_user=False)


def load_algorithm(choice: Entry) -> Preset:
    return load_file("algs", choice)


def load_environment(choice: Entry) -> Preset:
    """An environment with no file, given by its import path or entry point, takes the defaults."""
    name = str(choice.value)
    is_import_path = ":" in name and not _looks_like_path(name)
    if is_import_path or (name not in preset_names("envs") and name in ENVIRONMENTS.names()):
        return Preset({"env": choice}, None)
    preset = load_file("envs", choice)
    if "env" not in preset.layer:
        raise ConfigError(f"{name} must name its environment in a line such as 'env: gym'.")
    return preset


def is_users_file(kind: Kind, choice: Entry) -> bool:
    """Whether it names a file, and not a preset. The file may be missing."""
    name = str(choice.value)
    if name.lower().removesuffix(".yaml") in preset_names(kind):
        return _looks_like_path(name) and _is_file(user_path(name))
    return _looks_like_path(name)


def replaced(file: Entry, by: Entry) -> str:
    return f"{file.value} has no effect in this run: '{by.value}', set {by.origin}, replaces it."


def tuned(task: str, algorithm: str) -> Layer:
    """The shipped settings for one algorithm preset on a task, or else on the task's suite.

    The suite is the name's first word: ``smax`` for ``smax-2s3z``.
    """
    prefix = f"{algorithm}."
    for name in (task, task.partition("-")[0]):
        path = shipped("tuned", f"{slug(name)}.yaml")
        layer = from_file(path, by_user=False) if path.is_file() else {}
        if found := {k.removeprefix(prefix): e for k, e in layer.items() if k.startswith(prefix)}:
            return found
    return {}


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path's raises on a name that is too long


def _looks_like_path(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json")) or "/" in name or "\\" in name


def load_file(
    kind: Kind, choice: Entry, folder: Path = Path(), above: tuple[Path, ...] = ()
) -> Preset:
    """Read a file, over the one that it ``extends``. Relative paths start from ``folder``."""
    name = str(choice.value)
    path, stem = folder / user_path(name), name.lower().removesuffix(".yaml")
    is_shipped = stem in preset_names(kind) and not (_looks_like_path(name) and _is_file(path))
    shared = stem.removesuffix(UNSHARED_SUFFIX)
    if kind == "algs" and shared in preset_names(kind) and not (is_shipped or _is_file(path)):
        # <name>_ns is the preset <name> with separate parameters for each agent.
        preset = load_file(kind, Entry(shared, choice.origin), folder, above)
        own = {"name": Entry(stem, choice.origin), "share_parameters": Entry(False, choice.origin)}
        return preset._replace(layer=merge(preset.layer, own))
    if is_shipped:
        path = shipped(kind, f"{stem}.yaml")
    elif not _is_file(path):
        what = "algorithm" if kind == "algs" else "environment"
        hint = OWN_CLASS_HINT if kind == "envs" and choice.origin != COMMAND_LINE else ""
        raise ConfigError(
            f"'{name}', set {choice.origin}, is neither an {what} preset nor a file."
            f"{nearest(stem, preset_names(kind))} The presets are {', '.join(preset_names(kind))}."
            f"{hint}"
        )
    if path.resolve() in above:
        raise ConfigError(f"{path} extends itself, through 'extends' {choice.origin}.")

    theirs = None if is_shipped or kind == "envs" else mlagents.read(path)
    if theirs:
        layer = dict(theirs.layer)
    else:
        layer = from_file(path, False) if is_shipped else pymarl.read_file(path, by_user=True)
    parent = layer.pop("extends", None)
    base = Preset({}, None)
    if parent:
        base = load_file(kind, parent, path.parent, (*above, path.resolve()))
    named = {"name": Entry(path.stem, choice.origin, by_user=False)} if kind == "algs" else {}
    beneath = base.defaults or pymarl.defaults_under(layer, path)
    preset = Preset(merge(base.layer, named, layer), stem if is_shipped else None, beneath)
    # As in PyMARL, people also put files of their own beside ours.
    if is_shipped and f"presets/{kind}/{path.name}" in as_shipped():
        return preset._replace(builds_on=stem)
    return preset._replace(
        builds_on=None if theirs else base.builds_on,  # our tuning is not for their settings
        own=merge(base.own, layer),
        files=(*base.files, path),
        trainer_file=theirs or base.trainer_file,
    )
