"""A traced model, rewritten in the few forms that Barracuda and its successors all read alike.

Barracuda turns every tensor into an image with channels last, and often goes wrong on those that
have three or more axes, or computed shapes. So the trace is run once, for one agent, which gives
every shape and constant. Each node is then written again on tensors ``[batch, width]``. Nodes that
only move numbers about vanish: they are applied to the numbers of the columns instead.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from marl.export.graph import Columns, Graph, Value

PLAIN_OPSET = 9  # that of ML-Agents' own models
_IR_VERSION = 4  # the one that goes with it


class NoPlainForm(Exception):
    """Its argument names the operator."""


class _Node(NamedTuple):
    kind: str
    inputs: list[Any]  # each a Value, or None where it is left out
    attributes: dict[str, Any]
    given: list[Any]  # one agent's inputs, as arrays
    result: np.ndarray  # and its first output
    run: Callable[..., tuple[np.ndarray, ...]]  # on other arrays

    def refuse_unless(self, condition: object) -> None:
        if not condition:
            raise NoPlainForm(self.kind)

    @property
    def has_constant_options(self) -> bool:
        return not any(isinstance(x, Columns) for x in self.inputs[1:])


def lower(traced: Any) -> Any:
    """The same function of the same inputs, as a new ``ModelProto``."""
    shapes = {x.name: _agent_shape(x) for x in traced.graph.input}
    evaluator, graph = ReferenceEvaluator(traced), Graph()
    zeros = {name: np.zeros((1, *shape), np.float32) for name, shape in shapes.items()}
    known: Any = evaluator.run(None, zeros, intermediate=True)
    values: dict[str, Any] = known | {name: graph.take(name, s) for name, s in shapes.items()}

    for proto, operator in zip(traced.graph.node, evaluator.rt_nodes_, strict=True):
        inputs, kind = [values[name] for name in proto.input], proto.op_type
        result = known[proto.output[0]]
        varies = kind in _RANDOM or any(isinstance(x, Columns) for x in inputs)
        if kind in ("Shape", "Size") or not (varies and result.size):
            continue
        if kind not in _RULES or not any(isinstance(x, Columns) for x in inputs):
            raise NoPlainForm(kind)
        attributes = {a.name: helper.get_attribute_value(a) for a in proto.attribute}
        given = [known[name] for name in proto.input]
        outputs = _RULES[kind](graph, _Node(kind, inputs, attributes, given, result, operator.run))
        values |= zip(
            proto.output, outputs if isinstance(outputs, list) else [outputs], strict=True
        )

    for output in traced.graph.output:
        _hand_out(graph, output, values[output.name])
    return _model(graph, traced)


def _agent_shape(tensor: Any) -> list[int]:
    return [axis.dim_value for axis in tensor.type.tensor_type.shape.dim[1:]]


def _hand_out(graph: Graph, output: Any, x: Value) -> None:
    if not isinstance(x, Columns):
        graph.add("Identity", x, output=output.name)
    elif len(x.shape) > 2:
        graph.reshape(graph.flat(x), x.shape[1:], output.name)
    else:
        graph.add("Cast", graph.flat(x), output=output.name, to=output.type.tensor_type.elem_type)


def _model(graph: Graph, traced: Any) -> Any:
    needed, nodes = {output.name for output in traced.graph.output}, []
    for node in reversed(graph.nodes):
        if node.output[0] in needed:
            needed.update(node.input)
            nodes.append(node)
    constants = [constant for constant in graph.constants if constant.name in needed]
    return helper.make_model(
        helper.make_graph(nodes[::-1], "team", traced.graph.input, traced.graph.output, constants),
        opset_imports=[helper.make_opsetid("", PLAIN_OPSET)],
        ir_version=_IR_VERSION,
        producer_name="marl",
    )


# Moving numbers about


def _move(graph: Graph, node: _Node) -> list[Columns]:
    node.refuse_unless(node.has_constant_options)
    x = node.inputs[0]
    return [x.at(index) for index in node.run(x.index, *node.inputs[1:])]


def _concat(graph: Graph, node: _Node) -> Columns:
    parts = graph.joined([x for x, a in zip(node.inputs, node.given, strict=True) if a.size])
    return parts[0].at(np.concatenate([part.index for part in parts], node.attributes["axis"]))


def _pad(graph: Graph, node: _Node) -> Columns:
    node.refuse_unless(node.has_constant_options)
    given = node.inputs[2] if len(node.inputs) > 2 else None
    x, fill = graph.joined([node.inputs[0], np.zeros(1) if given is None else given])
    return x.at(node.run(x.index, node.inputs[1], fill.index.reshape(()))[0])


# Number by number. A truth is 1.0 or 0.0, and a whole number is a float too.


def _unary(graph: Graph, node: _Node) -> Columns:
    return _each(graph, node.inputs[0], lambda x: graph.add(node.kind, x, **node.attributes))


def _each(graph: Graph, x: Columns, apply: Callable[[str], str]) -> Columns:
    if x.index.size >= x.width:  # their order makes no difference
        return Columns(apply(x.source), x.width, x.index)
    return Columns.whole(apply(graph.flat(x)), x.shape)


def _clip(graph: Graph, node: _Node) -> Columns:
    node.refuse_unless(node.has_constant_options)
    limits = zip(("min", "max"), node.inputs[1:], strict=False)
    attributes = {name: float(limit) for name, limit in limits if limit is not None}
    return _unary(graph, node._replace(attributes=attributes))


def _cast(graph: Graph, node: _Node) -> Columns:
    before, after, add = node.given[0].dtype.kind, node.result.dtype.kind, graph.add
    if after == "b" != before:
        return _each(graph, node.inputs[0], lambda x: add("Abs", add("Sign", x)))
    if after in "iu" and before == "f":
        return _each(
            graph, node.inputs[0], lambda x: add("Mul", add("Sign", x), add("Floor", add("Abs", x)))
        )
    return node.inputs[0]


def _not(graph: Graph, x: str) -> str:
    return graph.add("Add", graph.add("Neg", x), np.ones(1, np.float32))


def _spread(graph: Graph, x: Value, shape: tuple[int, ...]) -> str:
    """``x`` in ``shape``, for each agent."""
    if isinstance(x, Columns):
        return graph.flat(x.at(np.broadcast_to(x.index, shape)))
    return graph.filled(np.broadcast_to(x, shape)).source


def _binary(graph: Graph, node: _Node) -> Columns:
    kind, shape = {"And": "Mul", "Or": "Max"}.get(node.kind, node.kind), node.result.shape
    node.refuse_unless(len(node.inputs) == 2 and (kind != "Div" or node.result.dtype.kind == "f"))
    x, y = node.inputs
    if kind in ("Add", "Mul", "Max", "Min") and not isinstance(x, Columns):
        x, y = y, x
    if isinstance(y, Columns):
        y = _spread(graph, y, shape)
    elif y.size == 1:
        number = np.asarray(y, np.float32).ravel()
        result = _each(graph, x, lambda source: _apply(graph, kind, source, number))
        return result.at(result.index.reshape(shape))
    else:
        y = np.broadcast_to(y, shape).ravel().astype(np.float32)
    return Columns.whole(_apply(graph, kind, _spread(graph, x, shape), y), shape)


def _apply(graph: Graph, kind: str, x: str, y: str | np.ndarray) -> str:
    if kind in ("Greater", "Less"):
        return graph.as_floats(graph.add(kind, x, y))
    if kind in ("GreaterOrEqual", "LessOrEqual"):
        return _not(graph, _apply(graph, "Less" if kind.startswith("G") else "Greater", x, y))
    if kind == "Equal":
        return _not(graph, graph.add("Abs", graph.add("Sign", _apply(graph, "Sub", x, y))))
    if kind == "Sub" and not isinstance(y, str):
        return graph.add("Add", x, -y)
    return graph.add(kind, x, y)


def _where(graph: Graph, node: _Node) -> Value:
    (condition, x, y), shape = node.inputs, node.result.shape
    if not isinstance(condition, Columns) and (condition.all() or not condition.any()):
        kept = x if condition.all() else y
        return (
            kept.at(np.broadcast_to(kept.index, shape))
            if isinstance(kept, Columns)
            else node.result
        )
    condition, x, y = (_spread(graph, value, shape) for value in node.inputs)
    truth = graph.add("Greater", condition, np.full(1, 0.5, np.float32))
    return Columns.whole(graph.add("Where", truth, x, y), shape)


def _random(graph: Graph, node: _Node) -> Columns:
    x = node.inputs[0]
    return Columns.whole(graph.add(node.kind, graph.flat(x), **node.attributes), x.shape)


# Along an axis


def _by_rows(
    graph: Graph, x: Columns, size: int, n_results: int, apply: Callable[[str], str]
) -> str:
    """``apply`` takes runs of numbers, ``[N, size]``, and gives ``[N, n_results]``."""
    if (n_runs := x.index.size // size) == 1:
        return apply(graph.flat(x))
    return graph.reshape(apply(graph.reshape(graph.flat(x), [size])), [n_runs * n_results])


def _reduced(graph: Graph, kind: str, x: Columns, axes: list[int]) -> str:
    def apply(rows: str) -> str:
        if kind.startswith("Arg"):
            return graph.as_floats(graph.add(kind, rows, axis=1, keepdims=1))
        return graph.add(kind, rows, axes=[1], keepdims=1)

    last = x.at(np.moveaxis(x.index, axes, range(-len(axes), 0)))
    return _by_rows(graph, last, prod(x.shape[axis] for axis in axes), 1, apply)


def _reduce(graph: Graph, node: _Node) -> Columns:
    x = node.inputs[0]
    axes: Any = node.inputs[1] if len(node.inputs) > 1 else node.attributes.get("axes")
    axes = [node.attributes.get("axis", 0)] if node.kind.startswith("Arg") else axes
    node.refuse_unless(node.has_constant_options and axes is not None)
    return Columns.whole(_reduced(graph, node.kind, x, list(axes)), node.result.shape)


def _softmax(graph: Graph, node: _Node) -> Columns:
    x, axis = node.inputs[0], node.attributes.get("axis", -1)
    last, size = x.at(np.moveaxis(x.index, axis, -1)), x.shape[axis]
    source = _by_rows(graph, last, size, size, lambda rows: graph.add(node.kind, rows, axis=1))
    result = Columns.whole(source, last.shape)
    return result.at(np.moveaxis(result.index, -1, axis))


def _dense(graph: Graph, x: Columns, weight: np.ndarray, bias: np.ndarray) -> str:
    """``weight`` is ``[outputs, inputs]``."""
    weight, bias = weight.astype(np.float32), np.broadcast_to(bias, len(weight)).astype(np.float32)
    n_outputs, size = weight.shape
    return _by_rows(
        graph, x, size, n_outputs, lambda r: graph.add("Gemm", r, weight, bias, transB=1)
    )


def _gemm(graph: Graph, node: _Node) -> Columns:
    (x, weight), given = node.inputs[:2], node.attributes.get
    bias = node.inputs[2] if len(node.inputs) > 2 else np.zeros(1)
    node.refuse_unless(node.has_constant_options and not given("transA") and bias.ndim < 2)
    weight = given("alpha", 1) * (weight if given("transB") else weight.T)
    return Columns.whole(_dense(graph, x, weight, given("beta", 1) * bias), node.result.shape)


def _matmul(graph: Graph, node: _Node) -> Columns:
    (x, y), shape = node.inputs, node.result.shape
    if node.has_constant_options and y.ndim == 2:
        return Columns.whole(_dense(graph, x, y.T, np.zeros(1)), shape)
    node.refuse_unless(isinstance(x, Columns) and isinstance(y, Columns) and len(y.shape) > 1)
    terms = (*shape, x.shape[-1])
    pair = [x.at(x.index[..., None, :]), y.at(y.index.swapaxes(-1, -2)[..., None, :, :])]
    products = Columns.whole(graph.add("Mul", *(_spread(graph, z, terms) for z in pair)), terms)
    return Columns.whole(_reduced(graph, "ReduceSum", products, [-1]), shape)


def _conv(graph: Graph, node: _Node) -> Columns:
    x, shape = node.inputs[0], node.result.shape
    node.refuse_unless(node.has_constant_options and len(shape) == 4 and shape[0] == 1)
    node.refuse_unless(node.attributes.get("group", 1) == 1)
    # Barracuda would take the reshape of a single grey column for a change of layout.
    node.refuse_unless(x.shape[1] * x.shape[3] > 1)
    images = graph.reshape(graph.flat(x), x.shape[1:])
    features = graph.add("Conv", images, *node.inputs[1:], **node.attributes)
    return Columns.whole(graph.reshape(features, [prod(shape)]), shape)


_RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_KINDS: dict[str, Callable[[Graph, _Node], Any]] = {
    "Expand Flatten Gather Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze": _move,
    "Abs Ceil Cos Elu Exp Floor LeakyRelu Log Neg Reciprocal Relu Selu Sigmoid Sign Sin": _unary,
    "Softplus Sqrt Tanh": _unary,
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Or Pow Sub": _binary,
    "ArgMax ArgMin ReduceMax ReduceMean ReduceMin ReduceSum": _reduce,
    "LogSoftmax Softmax": _softmax,
    "RandomNormalLike RandomUniformLike": _random,
    "Not": lambda graph, node: _each(graph, node.inputs[0], lambda x: _not(graph, x)),
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Pad": _pad,
    "Where": _where,
}
_RULES = {kind: rule for kinds, rule in _KINDS.items() for kind in kinds.split()}
