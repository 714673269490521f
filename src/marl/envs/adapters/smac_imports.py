"""Importing SMAC and SMACv2 on a current Python, beside a current protobuf.

Both rest on pysc2 4.0.0, which calls ``random.shuffle`` in a way that Python 3.11 removed, and on
s2clientprotocol, whose generated modules protobuf has refused since 3.21. No file is changed.
"""

import ast
import importlib
import random
import sys
from collections.abc import Callable, MutableSequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from marl.core.errors import MarlError

_SOURCES = {"smac": "oxwhirl/smac", "smacv2": "oxwhirl/smacv2", "smaclite": "uoe-agents/smaclite"}


def import_from_source(module: str) -> ModuleType:
    """Import ``module``, or say how to install it: none of the three is published on PyPI."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _not_installed(module.partition(".")[0], error) from error


def import_smac(package: str) -> ModuleType:
    """``smac.env`` or ``smacv2.env``."""
    try:
        protocol = importlib.import_module("s2clientprotocol")
    except ModuleNotFoundError as error:
        raise _not_installed(package, error) from error
    for path in sorted(Path(protocol.__path__[0]).glob("*_pb2.py")):
        rebuild_messages(f"s2clientprotocol.{path.stem}")
    with patch.object(random, "shuffle", _shuffle_of_python_3_10):
        try:
            importlib.import_module("pysc2.lib.colors")
            importlib.import_module("pysc2.lib.features")
        except ModuleNotFoundError as error:
            raise _not_installed(package, error) from error
    return import_from_source(f"{package}.env")


def rebuild_messages(name: str) -> None:
    """Make the module ``name`` importable, from the schema that its old generated code embeds."""
    from google.protobuf import descriptor_pb2, descriptor_pool
    from google.protobuf.internal import builder

    if name in sys.modules:
        return
    package_name, _, stem = name.rpartition(".")
    package = importlib.import_module(package_name)
    schema = _embedded_schema(Path(package.__path__[0], f"{stem}.py"))
    if schema is None:  # recent code, which imports as it is
        importlib.import_module(name)
        return
    for needed in descriptor_pb2.FileDescriptorProto.FromString(schema).dependency:
        rebuild_messages(needed.removesuffix(".proto").replace("/", ".") + "_pb2")
    module = ModuleType(name)
    descriptor = vars(module)["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(schema)
    builder.BuildMessageAndEnumDescriptors(descriptor, vars(module))
    builder.BuildTopDescriptorsAndMessages(descriptor, name, vars(module))
    sys.modules[name] = module
    setattr(package, stem, module)


def _embedded_schema(path: Path) -> bytes | None:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.keyword) and node.arg == "serialized_pb":
            # Either bytes, or _b('text'), where _b encodes as Latin-1.
            literal = node.value.args[0] if isinstance(node.value, ast.Call) else node.value
            schema = ast.literal_eval(literal)
            return schema if isinstance(schema, bytes) else schema.encode("latin1")
    return None


def _shuffle_of_python_3_10(
    items: MutableSequence[Any], draw: Callable[[], float] = random.random
) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = int(draw() * (last + 1))
        items[last], items[other] = items[other], items[last]


def _not_installed(package: str, error: ModuleNotFoundError) -> MarlError:
    return MarlError(
        f"This needs {package}, from github.com/{_SOURCES[package]}, but '{error.name}' can't be "
        "imported. docs/environments.md says how to install it beside marl."
    )
