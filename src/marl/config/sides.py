"""Keys that choose between a run of all behaviours and a run of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from marl.config.reader import Reader, no_effect
from marl.config.run import CheckpointChoice, SelfPlaySettings
from marl.config.sources import Entry, Layer
from marl.core.teams import behaviour_key


@dataclass(frozen=True)
class _Asked:
    self_play: bool | None = None
    policy_per_behaviour: bool = False


def singled_out(
    entries: Layer,
    saved: Mapping[str, Any],
    checkpoint: CheckpointChoice,
    saved_config: Callable[[CheckpointChoice], Mapping[str, Any] | None],
) -> Entry | None:
    """The ``checkpoint_path`` of one behaviour, if a checkpoint has several and one is asked for.

    ``entries`` are without the checkpoint's.
    """
    asked, names = Reader(entries).read(_Asked), list(saved.get("behaviours", ()))
    if not names or asked.self_play or asked.policy_per_behaviour:
        return None
    assert checkpoint.checkpoint_path
    paths = {name: checkpoint.checkpoint_path / name for name in names}
    behaviour, team = (entries.get(f"env_args.{key}") for key in ("behaviour", "team"))
    if behaviour and behaviour.value != saved["env_args"].get("behaviour"):
        names = [name for name in names if name == behaviour_key(str(behaviour.value))]
    elif team and len(names) > 1:
        records = {n: saved_config(replace(checkpoint, checkpoint_path=paths[n])) for n in names}
        sides = {n: str(own["env_args"].get("team")) for n, own in records.items() if own}
        names = [name for name in names if sides[name] == str(team.value)]
    elif asked.self_play is None and not team:
        return None
    if len(names) != 1:
        return None
    return replace(entries["checkpoint_path"], value=str(paths[names[0]]))


def idle_self_play_keys(entries: Layer) -> list[str]:
    if Reader(entries).read(_Asked).self_play:
        return []
    reader = Reader(entries)
    settings, defaults = reader.read(SelfPlaySettings), SelfPlaySettings()
    return [
        f"{no_effect(key, entries[key])} It needs self_play=True."
        for key in (field.name for field in fields(settings))
        if getattr(settings, key) != getattr(defaults, key) and entries[key].by_user
    ]
