"""The one door to ``marl.accel``, without which everything runs, only more slowly."""

import importlib
from pathlib import Path
from typing import Literal, NamedTuple

BackendName = Literal["auto", "torch", "compile"]
Precision = Literal["float32", "tf32", "bf16"]


class Backend(NamedTuple):
    kernels: list[str]  # the methods that a kernel stands in for
    declined: dict[str, str]  # for those that have a kernel but run in torch, why

    def __str__(self) -> str:
        kernels = f"kernels for {', '.join(self.kernels)}" if self.kernels else "plain torch"
        lines = [f"Backend: {kernels}."]
        for why in dict.fromkeys(self.declined.values()):
            those = (what for what, reason in self.declined.items() if reason == why)
            lines.append(f"  No kernel for {', '.join(those)}: {why}.")
        return "\n".join(lines)


def accelerate(
    part: object, backend: BackendName = "auto", precision: Precision = "float32"
) -> Backend:
    """Let kernels stand in for methods of a learner or a network, and of the networks in it."""
    if backend == "torch":
        return Backend([], {})
    if not _is_there():
        return Backend([], {"Everything": "marl.accel is missing"})
    if backend == "compile" and hasattr(part, "learn"):  # acting keeps its kernels
        return importlib.import_module("marl.accel.recorded").attach(part, precision)
    return importlib.import_module("marl.accel.attach").attach(part)


def act_through(copy: object, trained: object, readings_too: bool) -> None:
    """Let a controller's copy act with the trained one's networks, recorded where those are."""
    if _is_there():
        importlib.import_module("marl.accel.recorded_acting").attach(copy, trained, readings_too)


def compile_ahead() -> None:
    """Say that updates on the CPU are coming, so that a first run need not wait for all kernels."""
    if _is_there():
        importlib.import_module("marl.accel.cpu.ahead").start()


def _is_there() -> bool:
    return Path(__file__).parents[1].joinpath("accel", "attach.py").is_file()
