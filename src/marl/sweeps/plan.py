"""From a search to its trials, each with a configuration that has been checked."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.compat.pymarl_models import saved_config
from marl.config import scene_defaults
from marl.config.coerce import is_nothing
from marl.config.resolve import Config, resolve_layer
from marl.config.sources import Entry, Layer, merge
from marl.core.errors import ConfigError, MarlError
from marl.core.held import Held
from marl.core.paths import shown, slug
from marl.sweeps.search import Search
from marl.sweeps.trial import Trial, TrialFolder, fingerprint

MAX_NAME = 24  # characters of algorithm and of task in a folder's name: Windows limits paths


@dataclass(frozen=True)
class Plan:
    trials: list[Trial]
    notices: list[str]


def plan(search: Search) -> Plan:
    """Seed by seed, so that a sweep stopped early has something on every setting."""
    points = [(point, _resolve(search.fixed, point)) for point in search.points()]
    notices = list(dict.fromkeys(notice for _, config in points for notice in config.notices))
    trials: dict[Path, Trial] = {}
    folders: list[set[TrialFolder]] = [set() for _ in points]
    n_seeds = search.seeds or 1
    for later in range(n_seeds):
        for (point, config), of_point in zip(points, folders, strict=True):
            settings, seed = config.settings, config.settings.seed + later
            values = config.values | config.pending | {"seed": seed}
            asked = scene_defaults.as_asked(config) | {"seed": seed}
            names = [slug(name[:MAX_NAME]) for name in (settings.name, settings.task)]
            name = "_".join([*names, f"seed{seed}", fingerprint(asked | _code_in_memory(config))])
            path = settings.local_results_path / "trials" / name
            title = _title(point | {"seed": Entry(seed, "")})
            undecided = frozenset(values.keys() - asked.keys())
            trials.setdefault(path, Trial(len(trials), title, values, TrialFolder(path), undecided))
            of_point.add(TrialFolder(path))
    for (_, config), of_point in zip(points, folders, strict=True):
        notices += _edited_since(config, of_point)
    if n_repeats := n_seeds * len(points) - len(trials):
        notices.append(f"Left out, as they would repeat other trials: {n_repeats:,}.")
    return Plan(list(trials.values()), notices)


def _code_in_memory(config: Config) -> dict[str, str]:
    """A part that can't be imported is known by more than its name."""
    held = {key: e.value for key, e in config.entries.items() if isinstance(e.value, Held)}
    if not held:
        return {}
    from marl.sweeps.identity import identity  # imports Sacred

    return {f"code.{key.partition('_args.')[0]}": identity(x.target) for key, x in held.items()}


def _edited_since(config: Config, folders: set[TrialFolder]) -> Iterator[str]:
    """A trial is known by its settings alone, so an edit does not make it run again."""
    before = {folder.path: folder.finished_with() for folder in folders}
    if finished := {path: code for path, code in before.items() if code is not None}:
        from marl.experiment.provenance import code_of  # imports Sacred

        now, in_its_name = code_of(config)[0], _code_in_memory(config)
        for path, then in sorted(finished.items()):
            changed = (key for key in then | now if then.get(key) != now.get(key))
            if keys := [key for key in changed if f"code.{key}" not in in_its_name]:
                yield (
                    f"The code of {' and '.join(keys)} has changed since {shown(path)} finished. "
                    "It is skipped; to run it again, remove that folder or set a new label."
                )


def _resolve(fixed: Layer, point: Layer) -> Config:
    given = merge(fixed, point)
    if "seed" not in given or is_nothing(given["seed"].value):  # a drawn one could never be resumed
        given["seed"] = Entry(1, "by the sweep")
    try:
        return resolve_layer(given, saved_config)
    except MarlError as error:
        where = f"\nThat is in the trial {_title(point)}." if point else ""
        raise ConfigError(f"{error}{where} No trial was started.") from error


def _title(point: Layer) -> str:
    def typed(value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(typed, value))}]"
        return str(value) if str(value).isprintable() else json.dumps(value)

    return " ".join(f"{key}={typed(entry.value)}" for key, entry in point.items())
