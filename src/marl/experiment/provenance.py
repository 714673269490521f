"""Recording which code a run used, so that a variant is never taken for the plain algorithm."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

from sacred import Experiment
from sacred.dependencies import PackageDependency, Source, get_digest

from marl.config import Config
from marl.core.checksums import as_shipped, checksum, our_files
from marl.core.modules import is_library, module_file, reached_from
from marl.core.settings import Part

_LIBRARIES = ("torch", "numba", "llvmlite")
# Edits here are kept, but make no variant. A preset's values are in the run's settings.
_BESIDE_TRAINING = ("cli/", "deploy/", "presets/", "results/", "sweeps/", "viewing/")


def record_code(experiment: Experiment, config: Config) -> dict[str, Any]:
    """Add the user's files and our libraries' versions to what Sacred keeps of the next run.

    The result belongs in the run's ``meta["marl"]``.
    """
    experiment.dependencies |= {PackageDependency(name, None) for name in _LIBRARIES}
    code, files = code_of(config)
    return {"code": code, "files": list(_keep(experiment, files))}


def code_of(config: Config) -> tuple[dict[str, str], set[Path]]:
    """Checksums by key, and the files that are the user's or were edited.

    Each key that chooses a class of the user's has one, and so has ``marl`` if it was edited.
    """
    ours = our_files()
    edits = {n: found for n, found in _checksums(ours) if found != as_shipped().get(n)}
    files = {*config.files, *(ours[name] for name in edits)}
    facts = {"marl": [edit for edit in edits.items() if not edit[0].startswith(_BESIDE_TRAINING)]}
    for key, part in _parts(config.settings):
        own = _OwnCode(part)
        files.update(own.modules.values(), own.scripts)
        facts[key] = [*_checksums(own.modules), *own.in_memory]
    code = {key: checksum(repr(found).encode())[:6] for key, found in facts.items() if found}
    return code, files


def _parts(settings: Any) -> Iterator[tuple[str, Part[Any]]]:
    for key, value in _values(settings).items():
        if isinstance(value, Part):
            yield key, value
        yield from _parts(value)


def _values(settings: Any) -> dict[str, Any]:
    if not is_dataclass(settings) or inspect.isclass(settings):
        return {}
    return {field.name: getattr(settings, field.name, None) for field in fields(settings)}


class _OwnCode:
    """What one part runs that is not ours."""

    def __init__(self, part: Part[Any]) -> None:
        self.modules: dict[str, Path] = {}
        self.scripts: set[Path] = set()
        self.in_memory: list[Any] = []
        self._seen: set[int] = set()
        # An adapter of ours has the user's class in its settings, or only a name for it.
        settings = _values(part.settings)
        for chosen in filter(callable, (part.factory, *settings.values())):
            self._add(chosen, even_installed=True)
        name: Any
        for name in (part.name if ":" in part.name else None, settings.get("key")):
            if hasattr(name, "target"):  # it was given in Python, and can't be imported
                self._add(name.target)
            elif isinstance(name, str):
                self._add_module(name.partition(":")[0])

    def _add_module(self, name: str, even_installed: bool = False) -> None:
        home = name.partition(".")[0]
        if home != "marl" and (even_installed or not is_library(name)):
            for module in reached_from(name):
                is_own = module.partition(".")[0] == home or not is_library(module)
                if is_own and (file := module_file(module)):
                    self.modules[module] = file

    def _add(self, thing: Any, even_installed: bool = False) -> None:
        """A notebook has no file, and a script's changes with each seed: read their bytecode."""
        if isinstance(thing, bool | int | float | str | None):
            self.in_memory.append(thing)
        elif isinstance(thing, tuple | frozenset):
            for item in thing if isinstance(thing, tuple) else sorted(thing, key=repr):
                self._add(item)
        elif isinstance(thing, CodeType):
            self._add((thing.co_code.hex(), thing.co_names, thing.co_consts))
        elif isinstance(thing, staticmethod | classmethod | property):
            self._add(thing.fget if isinstance(thing, property) else thing.__func__)
        elif isinstance(thing, partial):
            self._add((thing.func, thing.args, *thing.keywords.items()))
        elif inspect.ismodule(thing):
            self._add_module(thing.__name__)
        elif (inspect.isclass(thing) or inspect.isfunction(thing)) and id(thing) not in self._seen:
            self._seen.add(id(thing))
            self._add_definition(inspect.unwrap(thing), even_installed)

    def _add_definition(self, thing: Any, even_installed: bool) -> None:
        module = str(thing.__module__)
        if (file := module_file(module)) and module != "__main__":
            self._add_module(module, even_installed)
        elif inspect.isclass(thing):
            # Python keeps notes in a class, such as its first line: they are no code.
            members = (m for n, m in vars(thing).items() if callable(m) or not n.startswith("__"))
            self._add((*thing.__bases__, *members))
        elif inspect.isfunction(thing):
            used = map(thing.__globals__.get, names_in(thing.__code__))
            self._add((thing.__code__, thing.__defaults__, *used))
            with suppress(ValueError):  # a variable that is not set yet
                self._add(tuple(cell.cell_contents for cell in thing.__closure__ or ()))
        if file and module == "__main__":
            self.scripts.add(file)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from names_in(inner)


def _checksums(files: dict[str, Path]) -> Iterator[tuple[str, str]]:
    for name in sorted(files):
        with suppress(OSError):  # gone since it was imported, or inside an archive
            yield name, checksum(files[name].read_bytes())


def _keep(experiment: Experiment, files: Iterable[Path]) -> Iterator[str]:
    """Their names among Sacred's sources. Git is not asked: it is slow, and may refuse."""
    for file in sorted({file.resolve() for file in files if file.is_file()}):
        with suppress(OSError, ValueError):  # the latter for another drive, on Windows
            source = Source(file, get_digest(file), repo=None, commit=None, isdirty=None)
            yield source.to_json(experiment.base_dir)[0]
            experiment.sources.add(source)
