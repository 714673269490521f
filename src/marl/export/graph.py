"""An ONNX graph under construction, whose tensors are all floats ``[batch, width]``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Columns:
    """One agent's tensor, of any shape, as columns of the graph's tensor ``source``."""

    source: str
    width: int  # of the source
    index: np.ndarray  # in the tensor's shape, the column that holds each of its numbers

    @classmethod
    def whole(cls, source: str, shape: Sequence[int]) -> "Columns":
        width = int(np.prod(shape))
        return cls(source, width, np.arange(width).reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    def at(self, index: np.ndarray) -> "Columns":
        return replace(self, index=index)


Value = Columns | np.ndarray
"""What depends on the agent's inputs, or a constant."""


class Graph:
    def __init__(self) -> None:
        self.inputs: list[Columns] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._made: dict[object, str] = {}

    def add(self, kind: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any) -> str:
        """Returns the name of the node's output. What is asked for twice is made once."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        key = (kind, *names, output, repr(attributes))
        if key not in self._made or kind.startswith("Random"):
            self._made[key] = output = output or f"{kind}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return self._made[key]

    def take(self, name: str, shape: Sequence[int]) -> Columns:
        """An input of the model, ``[batch, *shape]``."""
        source = self.reshape(name, [int(np.prod(shape))]) if len(shape) > 1 else name
        self.inputs.append(Columns.whole(source, (1, *shape)))
        return self.inputs[-1]

    def reshape(self, source: str, shape: Sequence[int], output: str = "") -> str:
        """To ``[-1, *shape]``."""
        # Barracuda 2.0 merges two in a row, whoever else reads the first, so a no-op parts them.
        if source.startswith("Reshape_"):
            source = self.add("Clip", source, min=-_LARGEST, max=_LARGEST)
        return self.add("Reshape", source, np.array([-1, *shape], np.int64), output=output)

    def as_floats(self, source: str) -> str:
        return self.add("Cast", source, to=TensorProto.FLOAT)

    def flat(self, x: Columns) -> str:
        """A tensor that has just the columns of ``x``, in order."""
        index = x.index.ravel().astype(np.int64)
        start, stop = int(index[0]), int(index[0]) + len(index)
        if (index != np.arange(start, stop)).any():
            return self.add("Gather", x.source, index, axis=1)
        if len(index) < x.width:
            return self.add("Slice", x.source, starts=[start], ends=[stop], axes=[1])
        return x.source

    def filled(self, values: np.ndarray) -> Columns:
        """A constant, repeated for each agent of the batch."""
        first = self.flat(next(x for x in self.inputs if x.width).at(np.zeros(1, np.int64)))
        blank = np.zeros((values.size, 1), np.float32)
        bias = values.ravel().astype(np.float32)
        return Columns.whole(self.add("Gemm", first, blank, bias, transB=1), values.shape)

    def joined(self, values: Sequence[Value]) -> list[Columns]:
        """The same values, as columns of one source."""
        parts = [x if isinstance(x, Columns) else self.filled(x) for x in values]
        if len({part.source for part in parts}) == 1:
            return parts
        source = self.add("Concat", *map(self.flat, parts), axis=1)
        stops = np.cumsum([part.index.size for part in parts])
        return [
            Columns(source, int(stops[-1]), np.arange(stop - x.index.size, stop).reshape(x.shape))
            for x, stop in zip(parts, stops, strict=True)
        ]

    def _constant(self, values: np.ndarray) -> str:
        if (key := (values.dtype, values.shape, values.tobytes())) not in self._made:
            self._made[key] = f"constant_{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(values, self._made[key]))
        return self._made[key]
