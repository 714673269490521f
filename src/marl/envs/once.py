"""Warnings that every copy of an environment, or every step, would otherwise repeat."""

import logging
from functools import cache


@cache
def warn_once(message: str) -> None:
    """Once in each process."""
    logging.getLogger(__name__).warning(message)
