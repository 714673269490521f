"""Starting Ray, or joining a cluster of it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any
from unittest.mock import patch

import psutil

from marl.core.errors import MarlError
from marl.core.optional import require
from marl.processes.guard import GUARD


@contextmanager
def connected(address: str | None, **local: Any) -> Iterator[ModuleType]:
    """The module ``ray``, joined to the cluster at ``address`` or to a new one on this machine.

    ``local`` are ``ray.init``'s keywords for a new one. If the caller has started Ray already,
    that is used, and left running.
    """
    # Or a late call from a thread would start Ray again, with its defaults.
    with patch.dict(os.environ, RAY_ENABLE_AUTO_CONNECT="0"):
        ray = require("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    raylets: list[int] = []
    address = None if address == "local" else address  # Ray would start one, with its defaults
    try:
        try:
            if address:
                with patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"):
                    ray.init(address, logging_level=logging.WARNING)
            else:
                with private_start():
                    ray.init(
                        "local", include_dashboard=False, logging_level=logging.WARNING, **local
                    )
                # Ray's own processes end with a driver that is killed, but not the raylet's agents.
                raylets = [p.pid for p in psutil.Process().children() if _is_raylet(p)]
                for pid in raylets:
                    GUARD.watch(pid)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            what = f"join a Ray cluster at '{address}' (ray_address)" if address else "start Ray"
            raise MarlError(f"Can't {what}: {error}") from error
        yield ray
    finally:
        ray.shutdown()
        for pid in raylets:
            GUARD.release(pid)


def _is_raylet(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.name().startswith("raylet")
    return False


@contextmanager
def private_start() -> Iterator[None]:
    """Have a new cluster listen on loopback alone, and call nobody."""
    with (
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With statistics and the dashboard off, Ray still starts the dashboard's process, which
        # then does nothing but ask the clouds' metadata addresses where it is. No option stops it.
        patch("ray._private.services.start_api_server", return_value=("", None)),
    ):
        yield
