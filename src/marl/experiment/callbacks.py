"""A user's code, called as a run goes on."""

import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marl.core.errors import ConfigError, nearest

if TYPE_CHECKING:
    from marl.experiment.handle import Run


class Callback:
    """Override any of these. Each may read ``run.learner`` and call ``run.stop()``."""

    def on_start(self, run: "Run") -> None:
        """The learner is built and any checkpoint loaded. Nothing has been tested yet."""

    def on_step(self, run: "Run") -> None:
        """A round of steps has been collected and learned from."""

    def on_test(self, run: "Run", statistics: dict[str, float]) -> None:
        """A test has ended, with ``test_return_mean`` and the rest."""

    def on_save(self, run: "Run", path: Path) -> None:
        """A checkpoint is complete, in the folder ``path``."""

    def on_end(self, run: "Run") -> None:
        """The run has reached ``t_max`` or was stopped by a callback. Not after an error."""


HOOKS = [name for name in vars(Callback) if name.startswith("on_")]
_LIKE_A_HOOK = re.compile(r"_?on[_A-Z]|on(start|step|test|save|end)$")


class Callbacks:
    """Checked before the run starts, so that no mistake shows only after hours, or never."""

    def __init__(self, given: Any) -> None:
        self._hooks: dict[str, list[Callable[..., Any]]] = {name: [] for name in HOOKS}
        is_many = isinstance(given, Iterable) and not isinstance(given, str | Callback)
        for callback in given if is_many else [] if given is None else [given]:
            for name, hook in _hooks_of(callback).items():
                _require_arguments(name, hook)
                self._hooks[name].append(hook)

    def call(self, name: str, *arguments: Any) -> None:
        for hook in self._hooks[name]:
            # Some libraries stop at False, and others at True.
            if isinstance(answer := hook(*arguments), bool | np.bool_):
                raise ConfigError(
                    f"The callback {_named(hook)} returned {answer}, which has no meaning here. "
                    "Return nothing; to end the run, call run.stop()."
                )


def _hooks_of(callback: Any) -> dict[str, Callable[..., Any]]:
    label = _named(callback)
    if isinstance(callback, type):
        raise ConfigError(f"The callback {label} is a class. Give an instance: {label}().")
    hooks = {}
    for name in filter(_LIKE_A_HOOK.match, dir(callback)):
        hook = getattr(callback, name)
        if name in HOOKS:
            if getattr(hook, "__func__", None) is not getattr(Callback, name):
                hooks[name] = hook
        elif callable(hook):
            raise ConfigError(
                f"{label}.{name} would never be called.{nearest(name, HOOKS)} "
                f"The hooks are {', '.join(HOOKS)}."
            )
    if not hooks and callable(callback):  # a plain function, named as its hook or else for steps
        name = getattr(callback, "__name__", "")
        return {name if name in HOOKS else "on_step": callback}
    if not hooks:
        raise ConfigError(
            f"The callback {label} is no function, and has none of {', '.join(HOOKS)}."
        )
    return hooks


def _require_arguments(name: str, hook: Callable[..., Any]) -> None:
    arguments = list(inspect.signature(getattr(Callback, name)).parameters)[1:]
    try:
        inspect.signature(hook).bind(*arguments)
    except TypeError as error:
        raise ConfigError(
            f"The callback {_named(hook)} must take the arguments of "
            f"{name}({', '.join(arguments)}): {error}."
        ) from None
    except ValueError:  # a built-in that has no signature
        pass


def _named(thing: Any) -> str:
    return str(getattr(thing, "__qualname__", type(thing).__name__)).rpartition("<locals>.")[2]
