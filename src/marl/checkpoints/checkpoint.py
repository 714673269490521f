"""Finding and reading checkpoints. ``docs/checkpoints.md`` describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from marl.checkpoints import manifest
from marl.config import upgrade
from marl.core.errors import CheckpointError, MarlError
from marl.core.held import remembered
from marl.core.specs import EnvSpec
from marl.core.stateful import State

FORMAT = 2  # which only a run with a policy for each behaviour needs; the others write 1
MANIFEST = "checkpoint.json"
PYMARL_AGENT = "agent.th"
PartName = Literal["learner", "loop", "experience"]


@dataclass(frozen=True)
class Checkpoint:
    """One step's folder, as its manifest describes it."""

    path: Path
    t_env: int
    test_return: float | None  # of the test at this very step, if there was one
    config: dict[str, Any]
    spec: EnvSpec
    # In format 2: the folders in it, each of which is a checkpoint of one policy.
    behaviours: tuple[str, ...] = field(default=(), kw_only=True)

    @staticmethod
    def at(path: Path) -> "Checkpoint":
        with _reading(path / MANIFEST):
            stated = json.loads((path / MANIFEST).read_text(encoding="utf-8"))
            if manifest.whole(stated["format"], "format", 1) > FORMAT:
                raise CheckpointError(
                    f"{path} is in format {stated['format']}, from a later version of marl. "
                    f"This one reads formats up to {FORMAT}."
                )
            return Checkpoint(
                path,
                manifest.whole(stated["t_env"], "t_env"),
                manifest.score(stated["test_return"]),
                stated["config"] | upgrade.missing_from(stated["config"]) | remembered(path.parent),
                manifest.spec(stated["spec"]),
                behaviours=manifest.behaviours(stated.get("behaviours", [])),
            )

    @property
    def run_path(self) -> Path:
        """Where the other steps of this policy are found."""
        above = self.path.parent
        return above.parent / self.path.name if (above / MANIFEST).exists() else above

    def of(self, behaviour: str) -> "Checkpoint":
        if behaviour not in self.behaviours:
            known = ", ".join(self.behaviours) or "only one policy"
            raise CheckpointError(f"{self.path} has no behaviour '{behaviour}', but {known}.")
        own = Checkpoint.at(self.path / behaviour)
        held = remembered(self.path.parent).items()
        return replace(own, config=own.config | {k: x for k, x in held if own.config.get(k) == x})

    def only(self) -> "Checkpoint":
        """Its one policy."""
        if len(self.behaviours) > 1:
            paths = " or ".join(str(self.path.parent / name) for name in self.behaviours)
            raise CheckpointError(f"{self.path} has a policy for each behaviour. Name one: {paths}")
        return self.of(self.behaviours[0]) if self.behaviours else self

    def file(self, part: PartName) -> Path:
        return self.path / f"{part}.npz"

    def read(self, part: PartName) -> State:
        from marl.checkpoints.archive import read_archive  # listing checkpoints needs no torch

        with _reading(self.file(part)):
            return read_archive(self.file(part))

    def require_spec(self, spec: EnvSpec) -> None:
        if spec != self.spec:
            raise CheckpointError(
                f"The checkpoint {self.path} was trained on {self.spec}, "
                f"but this environment has {spec}."
            )

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """Turns a failure to load its state into the error that says what does not fit."""
        try:
            yield
        except (RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
            lines = [line.strip() for line in str(error).splitlines()]
            detail = lines[1] if len(lines) > 1 else str(error)  # torch's first line is a heading
            raise CheckpointError(
                f"The checkpoint {self.path} does not fit this run's settings: {detail[:400]}"
            ) from error


def step_folders(run_folder: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    steps = [
        p for p in run_folder.iterdir() if p.name.isascii() and p.name.isdigit() and p.is_dir()
    ]
    return sorted(steps, key=lambda path: int(path.name))


def readable(run_folder: Path) -> list[Checkpoint]:
    """Those of a run's checkpoints whose manifests can be read."""
    found = []
    for folder in step_folders(run_folder):
        with suppress(CheckpointError):
            found.append(Checkpoint.at(folder))
    return found


def best_of(checkpoints: list[Checkpoint]) -> Checkpoint | None:
    """The one with the highest test return; of equals, the latest."""
    tested = [checkpoint for checkpoint in checkpoints if checkpoint.test_return is not None]
    return max(tested, key=lambda c: (c.test_return, c.t_env), default=None)


def best_before(checkpoint: Checkpoint) -> Checkpoint | None:
    """The best of its run's earlier checkpoints, among those that can be read."""
    earlier = readable(checkpoint.path.parent)
    return best_of([c for c in earlier if c.t_env < checkpoint.t_env and c.spec == checkpoint.spec])


def find_checkpoint(path: Path, load_step: int | Literal["best"] = 0) -> Checkpoint:
    """As ``find_step``, for those who need one policy."""
    return find_step(path, load_step).only()


def find_step(path: Path, load_step: int | Literal["best"] = 0) -> Checkpoint:
    """From a run's model folder, the latest step (0), the nearest or the best; or that step.

    A behaviour's name may follow either.
    """
    if _names_a_behaviour(path):
        return find_step(path.parent, load_step).of(path.name)
    if not path.is_dir():
        what = "is a file; give its folder" if path.exists() else "does not exist"
        raise CheckpointError(f"The checkpoint path {path} {what}.")
    if (path / MANIFEST).exists():
        if load_step and str(load_step) != path.name:
            raise CheckpointError(f"{path} is one step. For load_step, give the folder above it.")
        return Checkpoint.at(path)
    folders = step_folders(path)
    if not any((folder / MANIFEST).exists() for folder in folders):
        if any((folder / PYMARL_AGENT).exists() for folder in (path, *folders)):
            raise CheckpointError(
                f"{path} is PyMARL's, and holds no settings. Make a checkpoint of it with: "
                f"marl with config=... env=... checkpoint_path={path} t_max=0"
            )
        below = product(("*/*", "models/*/*"), (MANIFEST, PYMARL_AGENT))
        example = next((file for where in below for file in path.glob("/".join(where))), None)
        hint = f" Name one run's folder, such as {example.parents[1]}." if example else ""
        raise CheckpointError(f"There is no checkpoint in {path}.{hint}")
    if load_step == "best":
        if best := best_of([Checkpoint.at(folder) for folder in folders]):
            return best
        raise CheckpointError(f"No checkpoint in {path} was tested, so none is the best.")
    nearest = min(folders, key=lambda folder: abs(int(folder.name) - load_step))
    return Checkpoint.at(nearest if load_step else folders[-1])


def _names_a_behaviour(path: Path) -> bool:
    if (path.parent / MANIFEST).exists():
        return (path / MANIFEST).exists()
    steps = step_folders(path.parent) if path.parent.is_dir() and not path.exists() else []
    return any((step / path.name / MANIFEST).exists() for step in steps)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (MarlError, MemoryError):
        raise
    except Exception as error:  # zip, JSON and NumPy each have errors of their own
        state = "damaged" if file.exists() else "missing"
        raise CheckpointError(f"{file} is {state} ({error}).{_sound_one(file.parent)}") from error


def _sound_one(damaged: Path) -> str:
    """A sentence that names the newest checkpoint beside ``damaged`` whose files all check out."""
    from marl.checkpoints.archive import verify_archive

    for folder in reversed(step_folders(damaged.parent) if damaged.parent.is_dir() else []):
        if folder != damaged:
            with suppress(Exception):  # as in _reading
                stated = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
                manifest.spec(stated["spec"])
                weights = [folder / own / "learner.npz" for own in stated.get("behaviours", [""])]
                for file in {*weights, folder / "loop.npz", *folder.rglob("*.npz")}:
                    verify_archive(file)
                return f" The newest sound checkpoint is {folder}."
    return ""
