"""Finding a component by name, by import path or through an entry point."""

import importlib
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from marl.core.errors import ConfigError, nearest
from marl.core.held import NO_MODULE, Held


def import_object(path: str) -> Any:
    """Import ``module:name``. The working directory is searched after installed packages."""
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
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise ConfigError(f"can't import '{module_name}': {error}.") from error
    if not hasattr(module, attribute):
        raise ConfigError(f"'{module_name}' has no '{attribute}'.{nearest(attribute, dir(module))}")
    return getattr(module, attribute)


class Registry:
    """Components of one kind. None is imported until it is asked for.

    Other packages add names under the entry-point group ``marl.<group>``. ``adapter`` is the
    import path of the component that stands in for a class written for PyMARL.
    """

    def __init__(self, group: str, built_in: Mapping[str, str], adapter: str | None = None) -> None:
        self.group = group
        self.adapter = adapter
        self.built_in = dict(built_in)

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
        return import_object(path)

    def _plugins(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=f"marl.{self.group}")}
