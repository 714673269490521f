"""Writing a run's checkpoints."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import marl
from marl.checkpoints.archive import write_archive
from marl.checkpoints.checkpoint import FORMAT, MANIFEST, Checkpoint, PartName, best_of
from marl.core.errors import CheckpointError
from marl.core.paths import move_into_place
from marl.core.specs import EnvSpec
from marl.core.stateful import State


class Saved(NamedTuple):
    """What one folder holds."""

    t_env: int
    test_return: float | None
    config: dict[str, Any]
    spec: EnvSpec
    parts: Mapping[PartName, State]


class CheckpointStore:
    """One run's model folder. It keeps the last ``keep`` checkpoints and the best; None is all."""

    def __init__(
        self, folder: Path, config: dict[str, Any], spec: EnvSpec, keep: int | None = None
    ) -> None:
        self.folder, self._config, self._spec, self._keep = folder, config, spec, keep
        self.saved: list[Checkpoint] = []

    @property
    def best(self) -> Checkpoint | None:
        return best_of(self.saved)

    def save(
        self,
        t_env: int,
        test_return: float | None,
        parts: Mapping[PartName, State],
        behaviours: Mapping[str, Saved] | None = None,
    ) -> None:
        whole = Saved(t_env, test_return, self._config, self._spec, parts)
        checkpoint = Checkpoint(
            self.folder / str(t_env),
            t_env,
            test_return,
            self._config,
            self._spec,
            behaviours=(*(behaviours or ()),),
        )
        with self._writing(checkpoint.path) as partial:
            for name, own in (behaviours or {}).items():
                _write(partial / name, own)
            _write(partial, whole, checkpoint.behaviours)
            if checkpoint.path.exists():  # a run that resumed here has since finished this step
                self._hide(self.saved[-1])
        self.saved.append(checkpoint)
        self._prune()

    def adopt(self, earlier: Checkpoint) -> None:
        """Copy in a checkpoint of the run that this one resumes, so that ``best`` covers both."""
        own = replace(earlier, path=self.folder / str(earlier.t_env))
        with self._writing(own.path) as partial:
            without = shutil.ignore_patterns(earlier.file("experience").name)
            shutil.copytree(earlier.path, partial, ignore=without, dirs_exist_ok=True)
        self.saved.insert(0, own)

    @contextmanager
    def _writing(self, final: Path) -> Iterator[Path]:
        """The step's folder gets its name last, so that it is there whole or not at all."""
        partial = final.with_suffix(".partial")
        try:
            partial.mkdir(parents=True, exist_ok=True)
            yield partial
            move_into_place(partial, final)
        except OSError as error:
            intact = f" The last complete one is {self.saved[-1].path}." if self.saved else ""
            raise CheckpointError(
                f"Can't write the checkpoint {final}: {error}.{intact}"
            ) from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def _prune(self) -> None:
        """The buffer is by far the largest part, so only the latest checkpoint keeps it."""
        best = self.best
        for older in self.saved[:-1]:
            with suppress(OSError):  # gone already, or held open by another program
                older.file("experience").unlink(missing_ok=True)
                if self._keep and older is not best and older not in self.saved[-self._keep :]:
                    self._hide(older)
        for hidden in self.folder.glob("*.old"):
            shutil.rmtree(hidden, ignore_errors=True)

    def _hide(self, checkpoint: Checkpoint) -> None:
        """It is renamed before it is deleted, so that no half-deleted one can be found."""
        move_into_place(checkpoint.path, checkpoint.path.with_suffix(".old"))
        self.saved.remove(checkpoint)


def _write(folder: Path, saved: Saved, behaviours: tuple[str, ...] = ()) -> None:
    folder.mkdir(exist_ok=True)
    for name, state in saved.parts.items():
        write_archive(folder / f"{name}.npz", state)
    manifest = {
        "format": FORMAT if behaviours else 1,
        "marl_version": marl.__version__,
        "t_env": saved.t_env,
        "test_return": saved.test_return,
        **({"behaviours": behaviours} if behaviours else {}),
        "spec": saved.spec.to_dict(),
        "config": saved.config,
    }
    with (folder / MANIFEST).open("w", encoding="utf-8") as file:
        json.dump(manifest, file, indent=2, ensure_ascii=False)
        file.flush()
        os.fsync(file.fileno())
