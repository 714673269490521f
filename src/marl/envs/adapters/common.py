"""What the adapters share: their settings, and the way they load and call other packages."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

from marl.core.errors import EnvError, SettingError
from marl.core.optional import require
from marl.core.registry import import_object
from marl.core.settings import setting
from marl.envs.wrappers import WrapperSettings

# Packages that an extra of ours installs.
_EXTRAS = {
    "lbforaging": "lbforaging",
    "mpe2": "pettingzoo",
    "pettingzoo": "pettingzoo",
    "rware": "rware",
    "vmas": "vmas",
}


@dataclass(frozen=True)
class AdapterSettings(WrapperSettings):
    kwargs: dict[str, Any] = setting({}, "More arguments for its constructor.")  # noqa: RUF009


@dataclass(frozen=True)
class KeyedSettings(AdapterSettings):
    """For a package with many tasks."""

    example: ClassVar[str]
    key: str = setting("", "The task to play.")

    def __post_init__(self) -> None:
        if not self.key:
            raise SettingError("key", f"name a task, as in env_args.key={self.example}")

    def task(self) -> str:
        return self.key


def import_module(name: str) -> ModuleType:
    """Import a task's module from the installed packages or the working directory."""
    package = name.partition(".")[0]
    if package in _EXTRAS:
        require(package, _EXTRAS[package])
    return importlib.import_module(import_object(f"{name}:__name__"))


def construct(task: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        return factory(**arguments)
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise SettingError("env_args.kwargs", f"'{task}' can't be built: {error}") from error


@contextmanager
def drawing_with_opengl(task: str) -> Iterator[None]:
    """Explains the many ways in which pyglet fails on a machine with no display."""
    try:
        yield
    except Exception as error:
        raise EnvError(
            f"'{task}' draws with OpenGL, which needs a display (on a server, start the command "
            f"with xvfb-run). It failed with {type(error).__name__}: {str(error).strip()}"
        ) from error
