"""One Sacred run on disk, and finding all of them under a folder."""

import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain, repeat, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from marl.config.sources import flatten
from marl.core.errors import MarlError
from marl.results.files import mapping, number, plain, read_json
from marl.results.pymarl_ending import logged_to_the_end, says_it_finished

TEST_RETURN = "test_return_mean"
BEAT_SECONDS = 10.0  # Sacred's default
# A run that says it is running but has been silent this long was killed.
SILENT_SECONDS = 120.0
# EPyMARL's names where agents have rewards of their own.
_ALSO_NAMED = {TEST_RETURN: "test_total_return_mean", "return_mean": "total_return_mean"}
# PyMARL logs each at an interval of its own.
_LOGGED_REGULARLY = (TEST_RETURN, "return_mean", "episode")
# What lies beside a `sacred` folder: large, and without runs.
_BESIDE_SACRED = {"models", "tb_logs", "env_logs", "wandb", "replays"}
_SAVING_MODELS = re.compile(r"Saving models to .*[/\\]([^/\\\n]+)[/\\]\d+\s*$", re.MULTILINE)


class Point(NamedTuple):
    step: float
    value: float
    seconds: float  # since the run began; NaN in PyMARL's runs, which don't record it


@dataclass(eq=False)
class Run:
    id: str
    path: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        """Sacred's ``run.json``."""
        return read_json(self.path / "run.json")

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The configuration by dotted keys, and fingerprints of the user's code as ``code.*``."""
        code = {"code": mapping(self.own_meta.get("code"))}
        with suppress(RecursionError):
            config = mapping(plain(read_json(self.path / "config.json")))
            return dict(chain(flatten(config), flatten(code)))
        return {}

    @property
    def meta(self) -> dict[str, Any]:
        return mapping(self.record.get("meta"))

    @property
    def own_meta(self) -> dict[str, Any]:
        """What marl adds to Sacred's record."""
        return mapping(self.meta.get("marl"))

    @property
    def library(self) -> str:
        if "marl" in self.meta:
            return "marl"
        return "epymarl" if "add_value_last_step" in self.settings else "pymarl"

    @property
    def algorithm(self) -> str:
        return str(self.settings.get("name", "unknown"))

    @cached_property
    def task(self) -> str:
        """The same for one Gymnasium task, whichever library or module played it."""
        named = (self.settings.get(key) for key in ("env_args.map_name", "env_args.key", "env"))
        task = self.own_meta.get("task") or next(filter(None, named), "unknown")
        return str(task).rpartition(":")[2]

    @property
    def only_evaluates(self) -> bool:
        # In PyMARL, save_replay with a checkpoint also tests and stops.
        replays = self.library != "marl" and self.settings.get("save_replay")
        asked = self.settings.get("evaluate") or replays
        return bool(asked and self.settings.get("checkpoint_path"))

    @cached_property
    def status(self) -> str:
        """Sacred's, in lower case; where the run had no chance to say, what its files show."""
        status = str(self.record.get("status", "running")).lower()
        if status != "running":
            return status
        beat = number(mapping(self.meta.get("options")).get("--beat-interval"))
        beat = beat if beat > 0 else BEAT_SECONDS
        theirs = self.library != "marl"
        if theirs and says_it_finished(self.path / "cout.txt"):
            return "completed"
        if time.time() - self._last_alive <= max(SILENT_SECONDS, 3 * beat):
            return "running"
        return "completed" if theirs and self._logged_to_the_end(beat) else "killed"

    def _logged_to_the_end(self, beat: float) -> bool:
        logged = Logged(self.path)
        series = (list(map(number, logged.series(name).steps)) for name in _LOGGED_REGULARLY)
        unsaved = beat / self.seconds if self.seconds > 0 else 0.0
        return logged_to_the_end(series, number(self.settings.get("t_max")), unsaved)

    @cached_property
    def started(self) -> float:
        """Seconds since the epoch, or NaN."""
        return _instant(self.record.get("start_time"))

    @property
    def seconds(self) -> float:
        return self._last_alive - self.started

    @cached_property
    def _last_alive(self) -> float:
        for key in ("stop_time", "heartbeat", "start_time"):
            if math.isfinite(instant := _instant(self.record.get(key))):
                return instant
        with suppress(OSError):
            return (self.path / "run.json").stat().st_mtime
        return math.nan

    @cached_property
    def token(self) -> str | None:
        """The name of its model folder. PyMARL only ever prints it."""
        if self.library == "marl":
            token = read_json(self.path / "info.json").get("token")
            return token if isinstance(token, str) else None
        with suppress(OSError):
            output = (self.path / "cout.txt").read_text(encoding="utf-8", errors="replace")
            if match := _SAVING_MODELS.search(output):
                return match[1]
        return None

    def curves(self, names: Iterable[str] | None = None) -> dict[str, list[Point]]:
        """The named statistics, or all; one that was never logged is left out."""
        logged, found = Logged(self.path), {}
        for name in logged.names() if names is None else names:
            steps, values, stamps = logged.series(name)
            seconds = chain((_instant(stamp) - self.started for stamp in stamps), repeat(math.nan))
            points = map(Point, map(number, steps), map(number, values), seconds)
            if curve := [point for point in points if math.isfinite(point.step)]:
                found[name] = curve
        return found


class Series(NamedTuple):
    """One statistic, as the file has it."""

    steps: list[Any]
    values: list[Any]
    stamps: list[Any]


class Logged:
    """A run's statistics: from ``metrics.json``, and what that lacks from ``info.json``."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._metrics = read_json(folder / "metrics.json")

    @cached_property
    def _info(self) -> dict[str, Any]:
        return read_json(self._folder / "info.json")

    def names(self) -> list[str]:
        names = self._metrics.keys() | {key for key in self._info if f"{key}_T" in self._info}
        return sorted(names | {name for name, other in _ALSO_NAMED.items() if other in names})

    def series(self, name: str) -> Series:
        if entry := mapping(self._metrics.get(name)):
            lists = entry.get("steps"), entry.get("values"), entry.get("timestamps")
        else:
            lists = self._info.get(f"{name}_T"), self._info.get(name), None
        series = Series(*(one if isinstance(one, list) else [] for one in lists))
        return series if series.steps or name not in _ALSO_NAMED else self.series(_ALSO_NAMED[name])


def _instant(stamp: Any) -> float:
    """Sacred writes UTC, without saying so."""
    try:
        moment = datetime.fromisoformat(stamp)
    except (TypeError, ValueError):
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Every run at any depth. Its id is its path from the folders' common root, less ``sacred``."""
    roots = [Path(os.path.abspath(os.path.expanduser(folder))) for folder in folders]  # noqa: PTH100, PTH111
    for root in roots:
        if not root.is_dir():
            raise MarlError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}.")
    seen: set[str] = set()
    paths = [path for root in roots for path in _walk(root, seen)]
    depth = shared_depth(roots)
    full = [path.parts[depth:] or path.parts[-1:] for path in paths]
    short = [tuple(part for part in parts if part != "sacred") for parts in full]
    ids = short if len(set(short)) == len(short) else full
    runs = [Run("/".join(parts), path) for parts, path in zip(ids, paths, strict=True)]
    return sorted(runs, key=lambda run: natural(run.id))


def _walk(root: Path, seen: set[str]) -> Iterator[Path]:
    """Follows links, and visits each real folder once."""
    for folder, inner, files in os.walk(root, followlinks=True):
        skipped = _BESIDE_SACRED if "sacred" in inner else ()
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in skipped)
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
        elif "run.json" in files and "config.json" in files:
            inner.clear()
            yield Path(folder)
        seen.add(real)


def shared_depth(paths: Iterable[Path]) -> int:
    """How many of their first parts are the same in all."""
    levels = zip(*(path.parts for path in paths), strict=False)
    return len(list(takewhile(lambda names: len({*names}) == 1, levels)))


def natural(text: str) -> list[Any]:
    """A key that sorts 2 before 10."""
    pieces = re.split(r"([0-9]{1,18})", text)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
