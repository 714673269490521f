"""``backend=compile``: ``torch.compile`` records a learner's own losses, on a GPU as CUDA graphs.

Nothing is restated here. Before each call it is checked that the code which was recorded is still
the code that would run. A graph serves one shape, so batches are padded to a few sizes.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from marl.accel.stand_in import place
from marl.accel.witness import Replacement
from marl.core.backend import Backend, Precision
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.learners.base import Learner, Loss, UpdateResult
from marl.ops.distributions import ActionDistribution

LOSSES = ("loss", "policy_loss", "critic_loss")  # each takes a batch first, and returns a Loss
_TRACERS_OWN = ("__init__", "__setstate__")  # torch patches these as it first traces
_DYNAMO = {"recompile_limit": 64, "skip_nnmodule_hook_guards": False}


def bucket(size: int) -> int:
    """The next of 1 to 8, 10, 12, 14, 16, 20, 24, ...: under a quarter of it is padding."""
    step = 2 ** max((size - 1).bit_length() - 3, 0)
    return -(-size // step) * step


def attach(learner: Learner, precision: Precision) -> Backend:
    names = [name for name in LOSSES if callable(getattr(type(learner), name, None))]
    for name in names:
        place(Recorded(learner, name, precision))
    place(EvenSteps(learner, precision))
    for optimiser in learner._optimisers_so_far():
        optimiser.checks_later = True
    kind = type(learner).__name__
    declined = {} if names else {kind: f"it has none of the methods {', '.join(LOSSES)}"}
    return Backend([f"{kind}.{name} (torch.compile, {precision})" for name in names], declined)


class EvenSteps(Replacement):
    """``learn``, on a batch whose steps are padded to a bucket."""

    owner: Learner

    def __init__(self, owner: Learner, precision: Precision) -> None:
        self.owner, self.name, self._precision = owner, "learn", precision
        modules = nn.ModuleList(owner.networks().values()).modules()
        held = (x for module in modules for x in (module, *vars(module).values()))
        kinds = {type(owner), EpisodeBatch, ActionDistribution, *map(type, held)}
        bases = {base for kind in kinds for base in kind.__mro__}
        self._classes = [base for base in bases if base.__module__ != "builtins"]
        self._methods = self._present_methods()

    def _present_methods(self) -> list[FunctionType]:
        named = (item for kind in self._classes for item in vars(kind).items())
        return [x for name, x in named if type(x) is FunctionType and name not in _TRACERS_OWN]

    def __call__(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        # torch notices a hook or a patched function, but not a method patched on its class.
        if (methods := self._present_methods()) != self._methods:
            self._methods = methods
            torch.compiler.reset()
        batch = batch.padded(len(batch), 1 + bucket(batch.max_seq_length - 1))
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("high" if self._precision == "tf32" else before)
        try:
            return type(self.owner).learn(self.owner, batch, clock)
        finally:
            torch.set_float32_matmul_precision(before)


class Recorded(Replacement):
    """A loss, on a batch whose episodes are padded to a bucket by empty ones."""

    def __init__(self, owner: Learner, name: str, precision: Precision) -> None:
        self.owner, self.name, self._halves = owner, name, precision == "bf16"

    def __call__(self, batch: EpisodeBatch, *arguments: Any) -> Loss:
        method = getattr(type(self.owner), self.name)  # at each call, so that a patch counts
        if torch.compiler.is_compiling():  # one loss calls another
            return method(self.owner, batch, *arguments)
        count, size = len(batch), bucket(len(batch))
        if not (size == count and batch.keeps_length):
            batch = batch.padded(size, batch.max_seq_length)
        halved = (
            torch.autocast(batch.device.type, torch.bfloat16) if self._halves else nullcontext()
        )
        with halved:
            loss = replay(method, batch.device, self.owner, batch, *padded(arguments, count))
        return (
            loss if loss.priorities is None else loss._replace(priorities=loss.priorities[:count])
        )


def padded(tree: Any, count: int) -> Any:
    """With zeros after each tensor that has ``count`` entries, up to a bucket."""

    def grown(x: Tensor) -> Tensor:
        added = bucket(count) - count if x.shape[:1] == (count,) else 0
        return torch.cat([x, x.new_zeros(added, *x.shape[1:])]) if added else x.contiguous()

    return tree_map_only(Tensor, grown, tree)


def replay(method: Callable[..., Any], device: torch.device, *arguments: Any) -> Any:
    """``method(*arguments)``, which is recorded first if need be."""
    torch.compiler.cudagraph_mark_step_begin()
    with torch._dynamo.config.patch(_DYNAMO):
        result = _compiled(method, device.type)(*arguments)
    return tree_map_only(Tensor, Tensor.clone, result)  # the next replay overwrites its own


@cache
def _compiled(method: Callable[..., Any], device: str) -> Callable[..., Any]:
    return torch.compile(method, mode="reduce-overhead" if device == "cuda" else None)
