"""Where a module's file is and what it imports, found without running it."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


def module_file(name: str, folder: Path | None = None) -> Path | None:
    """The file that ``import name`` runs; or would, if it searched only ``folder``."""
    if not folder and (file := getattr(sys.modules.get(name), "__file__", None)):
        return Path(file).resolve()
    top, *inner = name.split(".")
    try:
        spec = PathFinder.find_spec(top, [str(folder)]) if folder else find_spec(top)
    except (ValueError, ImportError):  # made in memory, as a notebook's __main__ is
        return None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(str(spec.origin)).resolve() if spec and spec.has_location else None


def is_library(name: str) -> bool:
    """Whether it is ours, Python's or installed, and so none of the user's own files."""
    file = module_file(name)
    if file is None or name.partition(".")[0] == "marl":
        return True
    installed = {"site-packages", "dist-packages"} & {*file.parts}
    return bool(installed) or file.is_relative_to(_STANDARD_LIBRARY)


def reached_from(name: str) -> set[str]:
    """It and all that it imports, looking further into its own package and the user's files."""
    home, reached, waiting = name.partition(".")[0], set(), [name]
    while waiting:
        for module in accumulate(waiting.pop().split("."), "{}.{}".format):
            if module not in reached:
                reached.add(module)
                if module.partition(".")[0] == home or not is_library(module):
                    waiting += _imports_of(module)
    return reached


def _imports_of(name: str) -> Iterator[str]:
    """Those inside functions too. ``from a import b`` gives ``a.b``, which may be no module."""
    if file := module_file(name):
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        with suppress(OSError, SyntaxError, ValueError, ImportError):  # Python will say so itself
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    source = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{source}.{alias.name}" for alias in node.names)
