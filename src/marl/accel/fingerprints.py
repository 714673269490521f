"""Telling whether a function is still the one that a kernel was written to match.

``fingerprints.json`` lists every function and constant that some kernel restates. After changing
one of them *and its kernel*, renew the list with ``python -m marl.accel.attach``.
"""

import ast
import hashlib
import json
import linecache
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor

FILE = Path(__file__).with_name("fingerprints.json")
_CODE, _TENSOR = attrgetter("__code__"), vars(Tensor)  # one of each, so that no fact is noted twice
_LIBRARIES = (
    "torch",
    "numpy",
    "typing",
)  # known by name, since their source changes between versions

See = Callable[[Callable[[Any], Any], Any], Any]
"""Returns ``read(of)``, and may take note of it."""


@cache
def recorded() -> dict[str, str]:
    return dict(json.loads(FILE.read_text(encoding="utf-8")))


def of_method(owner: Any, name: str, see: See) -> dict[str, str]:
    """By name: the method's fingerprint, and those of all that it reaches through global names."""
    found: dict[str, str] = {}
    is_torchs = getattr(owner, "__module__", "").startswith("torch")  # it has a Linear too
    library = "torch." if is_torchs else ""
    _add(found, f"{library}{owner.__name__}.{name}", see(vars(owner).get, name), see)
    return found


def _add(found: dict[str, str], label: str, thing: Any, see: See) -> None:
    if label in found:
        return
    thing = thing.fget if isinstance(thing, property) else thing
    wrappers = ""
    while _is_from_a_library(thing) and hasattr(thing, "__wrapped__"):  # as by torch.no_grad()
        thing, wrappers = thing.__wrapped__, f"{wrappers}@"
    if not isinstance(thing, FunctionType) or _is_from_a_library(thing):
        found[label] = _name(thing)
        return
    code = see(_CODE, thing)
    linecache.checkcache(code.co_filename)
    digest, chains, methods = _summary(code, "".join(linecache.getlines(code.co_filename)))
    found[label] = wrappers + digest
    if wrapped := vars(thing).get("__wrapped__"):  # by a decorator of ours, or of a user's
        _add(found, f"{label} (inside its decorator)", wrapped, see)
    module = thing.__module__.removeprefix("marl.")
    for first, *rest in chains:
        value = see(thing.__globals__.get, first)
        if value is None:  # a local or built-in name
            continue
        while rest and isinstance(value, ModuleType):
            first, value = f"{first}.{rest[0]}", see(vars(value).get, rest.pop(0))
        if not isinstance(value, ModuleType):
            _add(found, f"{module}:{first}", value, see)
    for method in methods:
        patch = see(_TENSOR.get, method)
        is_foreign = isinstance(patch, FunctionType) and not _is_from_a_library(patch)
        if is_foreign or getattr(patch, "__name__", method) != method:
            found[f"Tensor.{method}"] = "patched"


def _name(thing: Any) -> str:
    if isinstance(thing, FunctionType):
        return thing.__qualname__
    return repr(thing) if isinstance(thing, type) else getattr(thing, "__name__", repr(thing))


def _is_from_a_library(thing: Any) -> bool:
    names: Mapping[str, Any] = getattr(thing, "__globals__", {})
    return str(names.get("__name__")).partition(".")[0] in _LIBRARIES


@cache
def _summary(code: CodeType, source: str) -> tuple[str, list[list[str]], list[str]]:
    """Its hash, the dotted names that it reads, and the methods of tensors that it may call.

    The hash leaves out comments, layout and the docstring.
    """
    node = _functions(source).get(code)
    if node is None:  # it has no file, or the file has changed since it was imported
        return "unknown", [], []
    body = node.body[1:] if ast.get_docstring(node) else node.body
    text = "\n".join(map(ast.unparse, [*node.decorator_list, node.args, *body]))
    dotted = {
        ast.unparse(inner)
        for statement in body
        for inner in ast.walk(statement)
        if isinstance(inner, ast.Name | ast.Attribute)
    }
    called = {name.rpartition(".")[2] for name in dotted if "." in name}
    methods = sorted(name for name in called if hasattr(Tensor, name))
    chains = [name.split(".") for name in sorted(dotted) if name.replace(".", "_").isidentifier()]
    chains = [chain for chain in chains if chain[0] in _names(code)]
    return hashlib.sha256(text.encode()).hexdigest()[:16], chains, methods


@cache
def _functions(source: str) -> dict[CodeType, ast.FunctionDef]:
    """By the code that each compiles to, so that what is hashed is surely what runs."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # someone is editing it
        return {}
    nodes = {
        (min([node.lineno, *(d.lineno for d in node.decorator_list)]), node.name): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    codes = _within(compile(tree, "", "exec", dont_inherit=True))
    return {c: nodes[key] for c in codes if (key := (c.co_firstlineno, c.co_name)) in nodes}


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _names(code: CodeType) -> set[str]:
    return {name for inner in _within(code) for name in inner.co_names}
