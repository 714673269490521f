"""The interface of everything that a checkpoint holds."""

from typing import Any, Protocol

State = dict[str, Any]
"""Nested dicts and lists of arrays, tensors, numbers, text and None. Nothing else is saved."""


class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> Any: ...
