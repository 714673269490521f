"""What the workers and the learner each saw, in one file, and whether the two accounts agree.

A *life* is one worker process. Its *tick* counts the steps that its copies have been asked for.
"""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

MOST_GROWTH = 4 * 2**20  # bytes, from the run's second quarter to its last
CHANCE_REPEATS = 3  # seeds have 31 bits, so among 15,000 a pair is equal one time in twenty


class Ledger:
    """Every entry is one appending write, so it outlives a process that is killed right after."""

    def __init__(self, folder: str | Path) -> None:
        self._entries, self._tally = Path(folder, "ledger"), Path(folder, "tally")

    @property
    def n_faults(self) -> int:
        return self._tally.stat().st_size if self._tally.exists() else 0

    def write(self, *entry: object) -> None:
        _append(self._entries, json.dumps(entry) + "\n")

    def write_fault(self, kind: str, life: str, tick: float) -> None:
        self.write("fault", kind, life, tick)
        _append(self._tally, ".")

    def read(self) -> list[list[Any]]:
        return list(map(json.loads, self._entries.read_text(encoding="utf-8").splitlines()))


def _append(file: Path, text: str) -> None:
    with file.open("ab", buffering=0) as opened:
        opened.write(text.encode())


@dataclass
class Audit:
    figures: dict[str, Any]
    failures: list[str]


def audit(entries: list[list[Any]], n_faults: int, logged: dict[str, float]) -> Audit:
    """``logged`` holds the run's own last statistics."""

    def of(kind: str) -> list[list[Any]]:
        return [entry[1:] for entry in entries if entry[0] == kind]

    struck = {life: tick for _, life, tick in of("fault")}
    trained, testing = [], False
    for kind, *details in entries:
        testing = {"test begins": True, "test": False}.get(kind, testing)
        if kind == "ended" and not testing:
            trained.append(details)
    # A step that fails reports nothing, so an episode that ends in it is still open to the learner.
    due = Counter(name for name, life, tick in trained if tick < struck.get(life, tick + 1))
    got = Counter(name for name, _ in of("received"))
    samples = of("sample")
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    before, after = ([median(column) for column in zip(*s, strict=True)] for s in (early, late))

    wrong = {
        "faults not injected": n_faults - len(of("fault")),
        "restarts beyond the faults": logged["restarts"] - len(of("fault")),
        "episodes lost": (due - got).total(),
        "episodes received twice": sum(n for name, n in (got - due).items() if name in due),
        "episodes played again": max(due.total() - len(due) - CHANCE_REPEATS, 0),
        "episodes received but never finished": len(got.keys() - due.keys()),
        "episodes with wrong steps": sum(not whole for _, whole in of("received")),
        "episodes logged beyond those received": logged["episode"] - got.total(),
        "tests with too few or repeated episodes": sum(n != seen for n, seen in of("test")),
        "bytes of growth beyond the limit": max(after[0] - before[0] - MOST_GROWTH, 0),
        "open files gained": max(after[1] - before[1], 0),
        "threads gained": max(after[2] - before[2], 0),
        "processes gained": max(after[3] - before[3], 0),
    }
    figures = {
        "Faults": dict(Counter(kind for kind, _, _ in of("fault"))),
        "Episodes due, and received": (due.total(), got.total()),
        "Episodes dropped as they ended in a step that failed": len(trained) - due.total(),
        "Tests": len(of("test")),
        "MiB in all processes, early and late": [round(s[0] / 2**20, 1) for s in (before, after)],
        "Open files, threads and processes, early and late": (before[1:], after[1:]),
        "Seconds of CPU, up to the last fault": round(of("cpu")[-1][0]),
    }
    return Audit(figures, [f"{what}: {count:g}" for what, count in wrong.items() if count])
