"""Finding a component by name, by import path or through an entry point."""

import importlib
import logging
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from marl.core.errors import ConfigError, nearest
from marl.core.held import NO_MODULE, Held
from marl.core.modules import is_library, module_file, reached_from


def import_object(path: str, named_by_user: bool = True) -> Any:
    """Import ``module:name``. A user means the working directory's module, if there is one."""
    if isinstance(path, Held):
        return path.target
    module_name, _, attribute = path.partition(":")
    if module_name == NO_MODULE:
        raise ConfigError(
            f"'{attribute}' was defined in a notebook, a script or a function, and can't be "
            "imported. Pass it again under that key, to marl.train, evaluate or load_policy."
        )
    if not all(word.isidentifier() for word in [*module_name.split("."), attribute]):
        raise ConfigError(f"'{path}' is not an import path such as my_package.module:MyClass.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a stray file there hides no library
    is_new = module_name not in sys.modules
    try:
        # Adapters ask for __name__ of the packages that they have just imported.
        if named_by_user and (is_new or attribute != "__name__"):
            prefer_local(module_name)
        if is_new and not is_library(module_name):
            _warn_of_hidden_imports(module_name)
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise ConfigError(f"can't import '{module_name}': {error}.") from error
    if not hasattr(module, attribute):
        raise ConfigError(f"'{module_name}' has no '{attribute}'.{nearest(attribute, dir(module))}")
    return getattr(module, attribute)


def prefer_local(module_name: str) -> None:
    """Let the working directory's module have this name, where another would take it."""
    if not (local := _hidden(module_name)):
        return
    top = module_name.partition(".")[0]
    if top in sys.modules:
        other = module_file(module_name) or module_file(top) or "another module"
        raise ConfigError(
            f"'{module_name}' is {local}, but the name '{top}' is already in use, for {other}. "
            "Rename yours."
        )
    spec: Any = PathFinder.find_spec(top, [str(Path.cwd())])
    if spec.loader is None:  # a folder without __init__.py would search sys.path again
        spec.submodule_search_locations = list(spec.submodule_search_locations)
    sys.modules[top] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[top]
        raise


def _hidden(module_name: str) -> Path | None:
    """Its file in the working directory, if ``import`` would not give that."""
    local = module_file(module_name, Path.cwd())
    return local if local and local != module_file(module_name) else None


def _warn_of_hidden_imports(module_name: str) -> None:
    """Python resolves a module's own imports, and a file of the same name may be a stray."""
    for name in sorted(reached_from(module_name)):
        if local := _hidden(name):
            logging.getLogger(__name__).warning(
                "'%s' imports '%s' from %s, and not from %s. If yours is meant, rename it.",
                *(module_name, name, module_file(name) or "elsewhere", local),
            )


@dataclass(eq=False)
class Registry:
    """Components of one kind. None is imported until it is asked for.

    Other packages add names under the entry-point group ``marl.<group>``. ``adapter`` is the
    import path of the component that stands in for a class written for PyMARL, and ``base`` that
    of the class whose methods a component must have.
    """

    group: str
    built_in: dict[str, str]
    adapter: str | None = None
    base: str | None = None

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self._plugins()})

    def load(self, name: str) -> Any:
        """The class that ``name`` stands for."""
        path = name if ":" in name else self.built_in.get(name) or self._plugins().get(name)
        if path is None:
            names = self.names()
            raise ConfigError(
                f"'{name}' is not among the {self.group.replace('_', ' ')}.{nearest(name, names)} "
                f"Choose from {', '.join(names)}, or give an import path (module:Class)."
            )
        return import_object(path, named_by_user=":" in name)

    def _plugins(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=f"marl.{self.group}")}
