"""The old names of modules and arguments, which programs and saved runs use."""

import importlib
import sys
from collections.abc import Callable
from functools import wraps
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_TASKS = ("foraging", "games", "skirmish", "spread", "toolkit", "warehouse")
_PROCESSES = ("child", "guard", "process", "relay")
_VIEWING = ("camera", "live_view", "recording", "replays", "tiles", "window")

# A package takes its modules with it, unless they have a line of their own.
MOVED = {
    "marl.artifacts": "marl.checkpoints",
    "marl.artifacts.pymarl": "marl.compat.pymarl_models",
    **{f"marl.artifacts.{name}": f"marl.viewing.{name}" for name in _VIEWING},
    "marl.cli.observer": "marl.experiment.observer",
    "marl.core.config": "marl.config",
    "marl.deploy.export": "marl.export",
    **{f"marl.envs.{name}": f"marl.tasks.{name}" for name in _TASKS},
    "marl.envs.toolkit.canvas": "marl.envs.canvas",
    "marl.envs.unity": "marl.unity",
    **{f"marl.envs.workers.{name}": f"marl.processes.{name}" for name in _PROCESSES},
    "marl.experiment.pymarl_critics": "marl.compat.pymarl_critics",
    "marl.experiment.pymarl_weights": "marl.compat.pymarl_weights",
    "marl.experiment.sweep": "marl.sweeps",
    "marl.learners.td": "marl.learners.returns",
    "marl.ops.returns": "marl.learners.returns",
    "marl.nets.pymarl": "marl.compat.pymarl_networks",
    "marl.replay": "marl.data",
}


def present_name(name: str) -> str | None:
    """None for a module that has not moved."""
    if not name.startswith("marl."):  # every import of the process comes by here
        return None
    old = max((old for old in MOVED if f"{name}.".startswith(f"{old}.")), key=len, default=None)
    return old and MOVED[old] + name.removeprefix(old)


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if present_name(name) else None

    def exec_module(self, module: ModuleType) -> None:
        """Both names get the one module, so that its classes are the same under each."""
        sys.modules[module.__name__] = importlib.import_module(str(present_name(module.__name__)))


def forward_imports() -> None:
    sys.meta_path.insert(0, _Forwarder())


def takes_occasion(method: Callable[P, R]) -> Callable[P, R]:
    """Let a call say ``occasion=`` for ``situation=``, as in the first release."""

    @wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if "occasion" in keywords:
            keywords["situation"] = keywords.pop("occasion")
        return method(*arguments, **keywords)

    return call
