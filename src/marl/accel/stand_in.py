"""A kernel in the place of one method of one object."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._C import _is_any_autocast_enabled, _is_tracing  # the public ones are slow

from marl.accel.witness import DeclinedError, Replacement, Witness

Kernel = Callable[..., Any]
"""Takes the method's arguments. For a kind of call that it was never meant for, it returns
``NotImplemented``. If a user's change rules it out, it declines before it has changed anything."""

Plan = Callable[[Witness, Any], Kernel]


class StandIn(Replacement):
    """It plans again whenever something that it rests on has changed. Failing that, the class's
    own method runs."""

    def __init__(self, owner: object, name: str, plan: Plan) -> None:
        self.owner, self.name, self.plan = owner, name, plan
        self.why_not: str | None = None
        self._witness: Witness | None = None
        self._kernel: Kernel | None = None
        self._said: set[str] = set()

    @property
    def label(self) -> str:
        return f"{type(self.owner).__name__}.{self.name}"

    def kernel(self) -> Kernel | None:
        if not (self._witness and self._witness.still_holds()):
            witness, served = Witness(), self._kernel is not None
            try:
                self._kernel, self.why_not = self.plan(witness, self.owner), None
            except DeclinedError as reason:
                self._kernel, self.why_not = None, str(reason)
                if served:
                    self._say(reason)
            self._witness = witness
        return self._kernel

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        autocasts = _is_any_autocast_enabled() and torch.is_autocast_enabled("cpu")
        kernel = None if keywords or autocasts or _is_tracing() else self.kernel()
        try:
            result = kernel(*arguments) if kernel else NotImplemented
        except DeclinedError as reason:
            self._say(reason)
            result = NotImplemented
        if result is NotImplemented:
            return getattr(type(self.owner), self.name)(self.owner, *arguments, **keywords)
        return result

    def _say(self, reason: DeclinedError) -> None:
        if str(reason) not in self._said:
            self._said.add(str(reason))
            logging.getLogger(__name__).warning("%s now runs as written: %s.", self.label, reason)


def stand_in(owner: object, name: str, plan: Plan) -> StandIn:
    place(placed := StandIn(owner, name, plan))
    return placed


def place(replacement: Replacement) -> None:
    own = vars(replacement.owner)
    own[replacement.name] = replacement
    own["__getstate__"] = partial(_state_without_stand_ins, replacement.owner)


def _state_without_stand_ins(owner: object) -> Any:
    """Copies and pickles are plain torch. A shallow copy would else compute with the original."""
    state = type(owner).__getstate__(owner)
    if not isinstance(state, dict):
        return state
    return {
        k: v for k, v in state.items() if k != "__getstate__" and not isinstance(v, Replacement)
    }
