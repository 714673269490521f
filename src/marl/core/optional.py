"""Importing the packages that only some features need."""

import importlib
from types import ModuleType

from marl.core.errors import MarlError


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say which extra of ours installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MarlError(
            f"This needs the package '{error.name}', which is not installed. "
            f'In your clone of marl, run: pip install -e ".[{extra}]"'
        ) from error
