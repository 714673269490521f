"""One agent's action mask as a flag for each choice, in the order of its space."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.words import counted
from marl.envs.adapters.sizes import width


class MaskReader:
    """A mask is nested as for ``Space.sample``. Any part of it may be flat, branch after branch."""

    def __init__(self, space: spaces.Space, name: str = "action mask") -> None:
        self._space, self._name = space, name
        self._is_binary = isinstance(space, spaces.MultiBinary)
        if isinstance(space, spaces.Dict | spaces.Tuple):
            self._n_choices: int = sum(part._n_choices for part in self._parts.values())
        else:
            self._n_choices = 0 if isinstance(space, spaces.Box) else width(space)
            self._n_choices *= 2 if self._is_binary else 1

    def read(self, mask: Any) -> np.ndarray:
        """ValueError, with the end of a sentence, if ``mask`` does not fit."""
        if mask is None:
            return np.ones(self._n_choices, bool)
        if isinstance(mask, Mapping):
            if isinstance(self._space, spaces.Dict):
                return self._by_key(mask)
            mask = list(mask.values())
        if _is_nested(mask) and self._parts:
            return self._by_position(mask)
        array = self._numbers(mask)
        if array.size == self._n_choices:
            return array.astype(bool).ravel()
        if self._is_binary and 2 * array.size == self._n_choices:
            return self._binary(array.ravel())
        if array.ndim > 1 and self._parts:
            return self._by_position(array)
        entries = counted(array.size, "entry", "entries")
        raise self._misfit(f"has {entries}", f"has {counted(self._n_choices, 'choice')}")

    @cached_property
    def _parts(self) -> "dict[Any, MaskReader]":
        space = self._space
        inner: dict[Any, spaces.Space] = {}
        if isinstance(space, spaces.Dict):
            inner = dict(space.spaces)
        elif isinstance(space, spaces.Tuple):
            inner = dict(enumerate(space.spaces))
        elif isinstance(space, spaces.MultiDiscrete):
            inner = {index: space[index] for index in range(len(space.nvec))}
        return {key: MaskReader(part, f"{self._name}[{key!r}]") for key, part in inner.items()}

    def _by_key(self, mask: Mapping[Any, Any]) -> np.ndarray:
        for key, part in self._parts.items():
            if part._n_choices and key not in mask:
                raise self._misfit(f"has the keys {list(mask)}", f"needs {key!r}")
        return _joined([part.read(mask.get(key)) for key, part in self._parts.items()])

    def _by_position(self, mask: Any) -> np.ndarray:
        every = list(self._parts.values())
        discrete = [part for part in every if part._n_choices]  # continuous ones may be left out
        for parts in (every, discrete):
            if len(mask) == len(parts):
                return _joined([part.read(one) for part, one in zip(parts, mask, strict=True)])
        # Nested in some other way, such as a list of all branches: only its order can be kept.
        flat = _joined([self._numbers(one).ravel() for one in mask if one is not None])
        if len(flat) != self._n_choices:
            raise self._misfit(f"has {counted(len(mask), 'part')}", f"has {len(every)}")
        return flat.astype(bool)

    def _numbers(self, mask: Any) -> np.ndarray:
        try:
            array = np.asarray(mask)
            if array.dtype.kind == "O":
                array = array.astype(float)
        except (TypeError, ValueError, OverflowError):
            raise self._misfit("is no array of numbers", "needs one") from None
        kind = array.dtype.kind
        # As booleans, a mask of 0 and -inf, made to be added to logits, would be its own opposite.
        if kind != "b" and (kind not in "iuf" or not array.min(initial=0) >= 0):
            raise ValueError(f"{self._name} must hold 1 for allowed and 0 for not, but is {array}.")
        return array

    def _binary(self, entries: np.ndarray) -> np.ndarray:
        if not np.isin(entries, (0, 1, 2)).all():
            raise self._misfit(f"is {entries}", "takes 0 (off), 1 (on) or 2 (either)")
        return np.stack([entries != 1, entries != 0], axis=-1).ravel()

    def _misfit(self, given: str, wanted: str) -> ValueError:
        return ValueError(f"{self._name} {given}, but its space {self._space} {wanted}.")


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, np.ndarray) and not (mask.dtype.kind == "O" and mask.ndim):
        return False
    return isinstance(mask, list | tuple | np.ndarray) and not all(map(np.isscalar, mask))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, bool), *parts])
