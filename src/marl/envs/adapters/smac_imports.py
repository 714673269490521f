"""Importing SMAC and SMACv2 on a current Python, beside a current protobuf.

Both rest on pysc2 4.0.0, which calls ``random.shuffle`` in a way that Python 3.11 removed, and on
s2clientprotocol, whose generated modules protobuf has refused since 3.21. No file is changed.
"""

import importlib
import random
from collections.abc import Callable, MutableSequence
from types import ModuleType
from typing import Any
from unittest.mock import patch

from marl.core.errors import MarlError
from marl.envs.old_protobuf import rebuild_on_import

_SOURCES = {"smac": "oxwhirl/smac", "smacv2": "oxwhirl/smacv2", "smaclite": "uoe-agents/smaclite"}


def import_from_source(package: str, module: str) -> ModuleType:
    """Import ``module``, or say how to install ``package``: none of the three is on PyPI."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MarlError(
            f"This needs {package}, from github.com/{_SOURCES[package]}, but '{error.name}' can't "
            "be imported. docs/environments.md says how to install it beside marl."
        ) from error


def import_smac(package: str) -> ModuleType:
    """``smac.env`` or ``smacv2.env``."""
    rebuild_on_import("s2clientprotocol")
    # The palettes are shuffled once, when pysc2's features are imported.
    with patch.object(random, "shuffle", _shuffle_of_python_3_10):
        import_from_source(package, "pysc2.lib.features")
    return import_from_source(package, f"{package}.env")


def _shuffle_of_python_3_10(
    items: MutableSequence[Any], draw: Callable[[], float] = random.random
) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = int(draw() * (last + 1))
        items[last], items[other] = items[other], items[last]
