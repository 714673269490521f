"""Loading the protobuf modules of mlagents-envs 0.28, which current protobuf refuses to run."""

import ast
import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder

PACKAGE = "mlagents_envs.communicator_objects"


class _FromDescriptor(MetaPathFinder, Loader):
    """Builds each ``*_pb2`` module from the descriptor that its file embeds."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name.startswith(f"{PACKAGE}.") and name.endswith("_pb2")):
            return None
        found = PathFinder.find_spec(name, path)
        return None if found is None else ModuleSpec(name, self, origin=found.origin)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None and module.__spec__.origin is not None
        serialized = _embedded_descriptor(Path(module.__spec__.origin))
        for needed in descriptor_pb2.FileDescriptorProto.FromString(serialized).dependency:
            importlib.import_module(needed.removesuffix(".proto").replace("/", ".") + "_pb2")
        descriptor = descriptor_pool.Default().AddSerializedFile(serialized)
        names = vars(module)
        names["DESCRIPTOR"] = descriptor
        builder.BuildMessageAndEnumDescriptors(descriptor, names)
        builder.BuildTopDescriptorsAndMessages(descriptor, module.__name__, names)


def _embedded_descriptor(file: Path) -> bytes:
    """The literal in ``serialized_pb=_b('...')``."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        match node:
            case ast.keyword("serialized_pb", ast.Call(args=[ast.Constant(str(text))])):
                return text.encode("latin-1")
    raise ImportError(f"{file} is not from mlagents-envs 0.28.0, which marl needs.")


def install_import_hook() -> None:
    if not any(isinstance(finder, _FromDescriptor) for finder in sys.meta_path):
        sys.meta_path.insert(0, _FromDescriptor())
