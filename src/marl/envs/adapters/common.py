"""What the adapters share: their settings, and the way they load and call other packages."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import gymnasium
import numpy as np

from marl.core.errors import ConfigError, EnvError, SettingError, nearest
from marl.core.optional import require
from marl.core.registry import import_object
from marl.core.settings import setting
from marl.envs.adapters.images import Layout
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
    kwargs: dict[str, Any] = setting({}, "More arguments for its constructor.")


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


@dataclass(frozen=True)
class SpaceSettings(KeyedSettings):
    """For a package whose tasks declare the shapes of what they show."""

    image_layout: Layout | None = setting(
        None, "How to read a Box of three axes or more. By default it is guessed, and printed."
    )


def import_module(name: str) -> ModuleType:
    """Import a task's module from the installed packages or the working directory."""
    package = name.partition(".")[0]
    if package in _EXTRAS:
        require(package, _EXTRAS[package])
    try:
        return importlib.import_module(import_object(f"{name}:__name__"))
    except ConfigError as error:
        parent, _, last = name.rpartition(".")
        # A package may hand on a module from deeper inside it, for `from package import module`.
        handed_on = getattr(sys.modules.get(parent), "__dict__", {}).get(last)
        if isinstance(handed_on, ModuleType):
            return handed_on
        folders = getattr(sys.modules.get(parent), "__path__", [])
        siblings = [module.name for module in pkgutil.iter_modules(folders, f"{parent}.")]
        hint = "" if name in siblings else nearest(name, siblings)
        raise SettingError("env_args.key", f"{error}{hint}") from error


def construct(task: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        return factory(**own_copy(dict(arguments)))
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise SettingError("env_args.kwargs", f"'{task}' can't be built: {error}") from error


def own_copy(value: Any) -> Any:
    """A constructor may change its lists and dicts, which the task's next copy must not notice."""
    if type(value) is dict:
        return {key: own_copy(item) for key, item in value.items()}
    return type(value)(map(own_copy, value)) if type(value) in (list, tuple) else value


def draw(env: Any) -> np.ndarray | None:
    """A picture of a Gymnasium or PettingZoo environment, if it has the mode for one."""
    core = env.unwrapped
    # Where the mode can wait until now, training never pays for pictures.
    modes = getattr(core, "metadata", {}).get("render_modes", ())
    if getattr(core, "render_mode", None) is None and "rgb_array" in modes:
        core.render_mode = "rgb_array"
    if all(getattr(layer, "render_mode", None) != "rgb_array" for layer in (core, env)):
        return None
    try:
        picture = env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise EnvError(f"The environment can't be drawn: {error}") from error
    return None if picture is None else np.array(picture)


@contextmanager
def drawing_with_opengl(task: str) -> Iterator[None]:
    """Lets pyglet draw through EGL where there is no display, and explains it if that fails."""
    try:
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            importlib.import_module("pyglet").options["headless"] = True
        yield
    except Exception as error:
        raise EnvError(
            f"'{task}' draws with OpenGL, which needs a display or EGL (on a server, try "
            f"xvfb-run). It failed with {type(error).__name__}: {str(error).strip()}"
        ) from error
