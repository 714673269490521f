"""Importing ``*_pb2`` modules that were generated for protobuf 3, which current releases refuse."""

import ast
import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder


def rebuild_on_import(package: str) -> None:
    """From now on, build each old module of ``package`` from the schema that its file embeds."""
    if (finder := _FromSchema(package)) not in sys.meta_path:
        sys.meta_path.insert(0, finder)


@dataclass(frozen=True)
class _FromSchema(MetaPathFinder, Loader):
    package: str

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name.startswith(f"{self.package}.") and name.endswith("_pb2")):
            return None
        origin = getattr(PathFinder.find_spec(name, path), "origin", None)
        schema = origin and _embedded_schema(Path(origin))
        # Recent code has no such literal, and imports as it is.
        return ModuleSpec(name, self, origin=origin, loader_state=schema) if schema else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        schema, names = module.__spec__.loader_state, vars(module)
        for needed in descriptor_pb2.FileDescriptorProto.FromString(schema).dependency:
            importlib.import_module(needed.removesuffix(".proto").replace("/", ".") + "_pb2")
        descriptor = names["DESCRIPTOR"] = descriptor_pool.Default().AddSerializedFile(schema)
        builder.BuildMessageAndEnumDescriptors(descriptor, names)
        builder.BuildTopDescriptorsAndMessages(descriptor, module.__name__, names)


def _embedded_schema(file: Path) -> bytes | None:
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.keyword("serialized_pb", ast.Call(args=[ast.Constant(str(text))])):
                return text.encode("latin-1")
            case ast.keyword("serialized_pb", ast.Constant(bytes(schema))):
                return schema
    return None
