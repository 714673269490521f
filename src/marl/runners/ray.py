"""``runner=ray``: the actors of ``runner=async``, on whichever machines a Ray cluster has."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from marl.core.errors import EnvError
from marl.core.settings import setting
from marl.processes.child import Host
from marl.processes.guard import GRACE_SECONDS
from marl.processes.process import START_SECONDS
from marl.processes.relay import Relay
from marl.processes.spawning import pickled
from marl.runners.actors.crew import Seat
from marl.runners.actors.transports import Transport
from marl.runners.asynchronous import AsyncRunner, AsyncSettings
from marl.runners.cluster import connected

logger = logging.getLogger(__name__)

_POLL = 0.25  # seconds
_PATIENCE = 60.0  # seconds without a free CPU before the user is told


@dataclass(frozen=True)
class RaySettings(AsyncSettings):
    ray_address: str | None = setting(
        None, "A cluster's head, as `host:port` or `auto`. By default, Ray starts on this machine."
    )


class RayRunner(AsyncRunner):
    """Each actor takes one of the cluster's CPUs. Those that find none wait for a machine."""

    Settings = RaySettings
    settings: RaySettings

    def start(self, seats: list[Seat]) -> None:
        if not self.settings.debug_actors:
            cluster = connected(self.settings.ray_address, num_cpus=len(seats), num_gpus=0)
            self._ray = self._opened.enter_context(cluster)
            self._relay = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Relay)
        super().start(seats)

    def launch(self, name: str, make: Callable[[], Host]) -> Transport:
        timeout = self.settings.actor_timeout
        return OnRay(self._ray, self._relay.remote(), name, make, timeout, self._crew.closing)


class OnRay:
    """A Ray actor that passes messages on to an ordinary ``Worker`` on its machine."""

    def __init__(
        self,
        ray: Any,
        relay: Any,
        name: str,
        make: Callable[[], Host],
        timeout: float,
        closing: threading.Event,
    ) -> None:
        self._ray, self._relay, self.name = ray, relay, name
        # The relay notices a hung actor. This limit is for a relay that has itself gone silent.
        self._limit = max(timeout, START_SECONDS) + _PATIENCE
        try:
            placed, waited = relay.start.remote(name, pickled(make), timeout), 0.0
            while not ray.wait([placed], timeout=_POLL)[0]:
                if closing.is_set():
                    raise EnvError("The run has ended.")
                if (waited := waited + _POLL) == _PATIENCE:
                    logger.warning(
                        "%s is waiting for a free CPU in the cluster.", name.capitalize()
                    )
            self.name = self._get(placed, self._limit)
        except BaseException:
            ray.kill(relay)
            raise

    def call(self, message: bytes) -> bytes:
        reply = self._get(self._relay.call.remote(message), self._limit)
        if isinstance(reply, EnvError):
            raise reply
        return reply

    def interrupt(self) -> None:
        self._ray.kill(self._relay)

    def close(self) -> None:
        with suppress(EnvError):
            self._get(self._relay.close.remote(), 3 * GRACE_SECONDS)
        self.interrupt()

    def _get(self, result: Any, timeout: float) -> Any:
        try:
            return self._ray.get(result, timeout=timeout)
        except self._ray.exceptions.RayError as error:
            raise EnvError(f"Ray lost {self.name}: {error}") from error
