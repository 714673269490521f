"""A trainer file among the other sources of a run: the command line, and the environment."""

from marl.config.coerce import is_nothing
from marl.config.mlagents.file import TrainerFile, is_theirs
from marl.config.mlagents.report import report
from marl.config.mlagents.section import BY_DEFAULT
from marl.config.reader import ENV_PREFIX, component_keys, flat_keys_of
from marl.config.run import RunSettings
from marl.config.sources import Entry, Layer
from marl.core.errors import ConfigError

_PARAMETERS = "env_parameters"
# The key that the file gives, by another way to say the same.
_RIVALS = {
    "rollout_steps": "batch_size",
    "updates_per_step": "updates_per_episode",
    "env_args.path": "env_args.editor",
}


def require_as_config(given: Layer) -> None:
    for key, entry in given.items():
        if is_theirs([key]):
            raise ConfigError(
                f"'{key}', set {entry.origin}, is a key of ML-Agents. Those are read only from "
                "a file that is given as config=FILE, and ours then override them."
            )


def choose_unity(layer: Layer, given: Layer) -> None:
    """Unless a command, a checkpoint or a file that extends theirs names an environment."""
    if not ("env" in given or "checkpoint_path" in given):
        layer.setdefault("env", Entry("unity", "by the trainer file", by_user=False))


def fit(file: TrainerFile, layer: Layer, environment: Layer, given: Layer, is_unity: bool) -> str:
    """Take out of ``layer`` what this run can't use. Returns the translation, to be printed.

    ``layer`` also has the keys of files that extend theirs. ``environment`` is the user's file.
    """
    _refuse_their_names(file, given)
    above = {key: e for key, e in layer.items() if e.by_user and e is not file.layer.get(key)}
    final, dropped = above | given, {}
    has_several_policies = file.has_several or "self_play" in file.layer
    emptied = _PARAMETERS in final and is_nothing(final[_PARAMETERS].value)
    for name in [name for name, entry in layer.items() if entry is file.layer.get(name)]:
        prefix, key = "", name
        if name.startswith("behaviours."):
            prefix, _, key = name.rpartition(".")
        rival = _RIVALS.get(key)
        if name.startswith(ENV_PREFIX) and not is_unity:
            dropped[name] = "it is for env=unity"
        elif name == "max_restarts" and has_several_policies:
            dropped[name] = "a run with a policy for each behaviour does not restart its game"
        elif rival and (rival in final or f"{prefix}.{rival}" in final):
            counts = ", which counts episodes" * (rival == "batch_size")
            dropped[name] = f"overruled by our {rival}{counts}"
        elif prefix and key in above:
            dropped[name] = f"overruled by {key}, set {above[key].origin}"
        elif name in environment and layer[name].origin.startswith(BY_DEFAULT):
            dropped[name] = f"overruled {environment[name].origin}"
        elif emptied and name.startswith(f"{_PARAMETERS}."):
            dropped[name] = f"{_PARAMETERS} is emptied {final[_PARAMETERS].origin}"
    for name in dropped:
        del layer[name]
    return report(file, final, dropped)


def _refuse_their_names(file: TrainerFile, given: Layer) -> None:
    """``max_steps=1000`` on the command line: say what that is called here."""
    for row in (row for rows in (*file.parts.values(), file.run) for row in rows):
        key = row.key.rpartition(".")[2]
        if key in given and row.ours and key not in row.ours and not _is_ours(key):
            raise ConfigError(
                f"'{key}', set {given[key].origin}, is ML-Agents' name. Outside the file, "
                f"use ours: {next(iter(row.ours))}."
            )


def _is_ours(key: str) -> bool:
    return key in component_keys() or any(own.name == key for own in flat_keys_of(RunSettings))
