"""One trial, and what its folder says of it."""

import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from marl.checkpoints.checkpoint import MANIFEST, step_folders
from marl.config.upgrade import without_idle_keys
from marl.core.errors import MarlError
from marl.core.paths import tail

# These follow the machine, and may change before a trial resumes. Every other key is part of what
# the trial is.
CIRCUMSTANCES = (
    *("local_results_path", "use_cuda", "n_threads", "n_workers", "ray_address"),
    *("save_model_interval", "keep_checkpoints", "render", "actor_timeout"),
)
TAIL_BYTES = 16_000


def fingerprint(values: Mapping[str, Any]) -> str:
    kept = without_idle_keys({k: v for k, v in values.items() if k not in CIRCUMSTANCES})
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class TrialFolder:
    """A results folder for one trial alone: each start adds a Sacred run and a model folder."""

    path: Path

    @property
    def settings(self) -> Path:
        return self.path / "settings.json"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    def lock(self) -> BaseFileLock:
        """Held by the process that trains. The system frees it however that ends."""
        return FileLock(self.path / "lock")

    def is_running(self) -> bool:
        if not self.settings.exists():
            return False
        try:
            with self.lock().acquire(timeout=0):
                return False
        except Timeout:
            return True

    def is_finished(self) -> bool:
        """By Sacred's own record, so that no kill can fall between finishing and noting it."""
        return "COMPLETED" in self._statuses()

    def state(self) -> str:
        statuses = self._statuses()
        if "COMPLETED" in statuses:
            return "finished"
        if self.is_running():
            return "running"
        if statuses[-1:] == ["FAILED"]:
            return "failed"
        return "interrupted" if statuses else "new"

    def checkpoints(self) -> list[Path]:
        """The latest of each start, with the furthest last."""
        runs = sorted(run for run in self.path.glob("models/*") if run.is_dir())
        latest = [step for run in runs for step in step_folders(run)[-1:]]
        return sorted((s for s in latest if (s / MANIFEST).exists()), key=lambda s: int(s.name))

    def write_settings(self, values: Mapping[str, Any]) -> None:
        content = {**values, "local_results_path": str(self.path)}
        partial = self.path / f".settings.{secrets.token_hex(4)}"  # other sweeps may write too
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            partial.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8")
            partial.replace(self.settings)
        except OSError as error:
            raise MarlError(f"Can't write in {self.path}: {error.strerror}.") from error

    def last_lines(self) -> list[str]:
        """The end of the log, without its empty lines."""
        return [line for line in tail(self.log, TAIL_BYTES).splitlines() if line]

    def finished_with(self) -> dict[str, str] | None:
        """The checksums of the code that finished it, if it has finished and recorded them."""
        for record in self._records():
            if record["status"] == "COMPLETED":
                return record.get("meta", {}).get("marl", {}).get("code")
        return None

    def _statuses(self) -> list[str]:
        return [record["status"] for record in self._records()]

    def _records(self) -> Iterator[dict[str, Any]]:
        """Of its Sacred runs, oldest first."""
        files = self.path.glob("sacred/*/run.json")
        for file in sorted(files, key=lambda file: file.parent.name.zfill(9)):
            with suppress(OSError, ValueError):
                if isinstance(record := json.loads(file.read_bytes()), dict) and "status" in record:
                    yield record


@dataclass(frozen=True, eq=False)
class Trial:
    index: int
    title: str  # the keys that vary, as they would be typed
    values: dict[str, Any]  # its whole configuration
    folder: TrialFolder
    undecided: frozenset[str] = frozenset()  # left out of its file, for the scene to choose

    def __str__(self) -> str:
        return f"trial {self.index} ({self.title})"
