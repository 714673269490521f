"""Keeping actors alive and busy. Each is served by a thread in the learner's process.

The learner asks and the actor answers, and no order is ever sent again. So an episode arrives
whole and once, or not at all.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from marl.core.collection import Collected, Demand
from marl.core.errors import EnvError
from marl.core.packing import pack
from marl.envs.workers.supervision import Supervisor
from marl.processes.guard import GRACE_SECONDS
from marl.processes.process import opened
from marl.runners.actors.body import unflatten
from marl.runners.actors.transports import Transport

_POLL = 0.25  # seconds; short waits let Ctrl-C in on Windows


class Weights(NamedTuple):
    message: bytes  # the packed order that brings them, and the environment's parameters
    t_env: int


class Order(NamedTuple):
    demand: Demand
    t_env: int
    weights: Weights


class Delivery(NamedTuple):
    actor: int
    collected: Collected
    seconds: float  # spent playing
    weights_t_env: int


class Seat:
    """One actor, through all its lives."""

    def __init__(self, index: int, launch: Callable[[], Transport], supervisor: Supervisor) -> None:
        self.index, self._launch, self.supervisor = index, launch, supervisor
        self.transport: Transport | None = None
        self._weights: Weights | None = None

    def start(self) -> None:
        self.transport, self._weights = self._launch(), None

    def build(self) -> None:
        self._call(pack(["build", self.supervisor.new_life()]))

    def play(self, order: Order) -> Delivery:
        if self._weights is not order.weights:
            self._call(order.weights.message)
            self._weights = order.weights
        state, seconds = self._call(pack(["play", order.demand, order.t_env]))
        collected = unflatten(state)
        self.supervisor.finished(len(collected.summaries))
        return Delivery(self.index, collected, seconds, order.weights.t_env)

    def close(self) -> None:
        transport, self.transport = self.transport, None
        if transport:
            transport.close()

    def _call(self, message: bytes) -> Any:
        assert self.transport
        return opened(self.transport.call(message), self.transport.name)


class Crew:
    """Actors either follow a standing order while they have room in the queue, or do one round."""

    def __init__(self, queue_size: int) -> None:
        self.seats: list[Seat] = []
        self.closing = threading.Event()
        self._room = queue_size
        self._changed = threading.Condition()  # guards all that follows
        self._ready: set[Seat] = set()
        self._standing: Order | None = None
        self._assigned: dict[Seat, Order] = {}
        self._queue: deque[Delivery] = deque()
        self._waiting: Counter[int] = Counter()  # by actor: its deliveries that hold episodes
        self._starved = False  # the learner has found the queue empty since its last episode
        self._awaited = 0  # deliveries of episodes that it has waited for since the last test
        self._error: BaseException | None = None
        self._threads: list[threading.Thread] = []

    def start(self, seats: Sequence[Seat]) -> None:
        self.seats = list(seats)
        for seat in seats:
            name = f"actor {seat.index}"
            self._threads.append(threading.Thread(None, self._serve, name, [seat], daemon=True))
            self._threads[-1].start()

    def take(self, order: Order) -> Delivery | None:
        """Make ``order`` the standing one. Returns the oldest delivery, if one comes soon."""
        with self._changed:
            if self._standing is None:
                self._changed.notify_all()
            self._standing = order
            self._starved |= not self._queue
            if not self._wait(lambda: bool(self._queue)):
                return None
            delivery = self._queue.popleft()
            if delivery.collected.episodes:
                self._waiting[delivery.actor] -= 1
                self._awaited += self._starved
                self._starved = False
            self._changed.notify_all()
            return delivery

    def round(self, share: Callable[[int], Order]) -> list[Delivery]:
        """Give ``share(n)`` to the n actors that are up, and wait until each answers or fails."""
        with self._changed:
            if self._wait(lambda: bool(self._ready)):
                self._assigned = dict.fromkeys(self._ready, share(len(self._ready)))
                self._changed.notify_all()
                while not self._wait(lambda: not self._assigned):
                    pass
            deliveries = sorted(self._queue, key=lambda delivery: delivery.actor)
            self._queue.clear()
            self._waiting.clear()
            return deliveries

    @contextmanager
    def more_room(self, at_most: int) -> Iterator[None]:
        """While the learner is away, take as many more deliveries as it has lately waited for.

        A learner that never waits would only be left with a backlog played by stale weights.
        """
        with self._changed:
            n_deliveries = min(at_most, self._awaited // max(len(self.seats), 1))
            self._awaited = 0
            self._room += n_deliveries
            self._changed.notify_all()
        try:
            yield
        finally:
            self._room -= n_deliveries

    @property
    def n_ready(self) -> int:
        return len(self._ready)

    @property
    def queued_episodes(self) -> int:
        with self._changed:
            return sum(len(delivery.collected.episodes) for delivery in self._queue)

    def close(self) -> None:
        with self._changed:
            self.closing.set()
            self._changed.notify_all()
        self._join(GRACE_SECONDS)
        for seat in self.seats:  # any that are left are stuck
            if transport := seat.transport:
                transport.interrupt()
        self._join(4 * GRACE_SECONDS)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _wait(self, condition: Callable[[], bool]) -> bool:
        met = self._changed.wait_for(lambda: bool(self._error) or condition(), _POLL)
        if self._error:
            raise self._error
        return met

    def _order_for(self, seat: Seat) -> Order | None:
        has_room = self._waiting[seat.index] < self._room
        return self._assigned.get(seat) or (self._standing if has_room else None)

    def _serve(self, seat: Seat) -> None:
        try:
            while not self.closing.is_set():
                try:
                    self._live(seat)
                except EnvError as error:
                    if not self.closing.is_set():
                        seat.supervisor.failed(error)
        except BaseException as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _live(self, seat: Seat) -> None:
        """One life: until the actor fails or is worn out, or the run ends."""
        try:
            seat.start()
            if not self.closing.is_set():
                seat.build()
            while True:
                with self._changed:
                    self._ready.add(seat)
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self.closing.is_set() or self._order_for(seat))
                    order = self._order_for(seat)
                if self.closing.is_set() or order is None:
                    return
                self._deliver(seat, seat.play(order))
                if seat.supervisor.worn_out:
                    return
        finally:
            with self._changed:
                self._ready.discard(seat)
                self._assigned.pop(seat, None)
                self._changed.notify_all()
            seat.close()

    def _deliver(self, seat: Seat, delivery: Delivery) -> None:
        with self._changed:
            self._queue.append(delivery)
            self._waiting[seat.index] += bool(delivery.collected.episodes)
            self._assigned.pop(seat, None)
            self._changed.notify_all()


class SerialCrew(Crew):
    """For debugging: the actors take turns in the learner's thread, and nothing is caught."""

    def start(self, seats: Sequence[Seat]) -> None:
        self.seats, self._turns = list(seats), deque(seats)
        for seat in seats:
            seat.start()
            seat.build()
            self._ready.add(seat)

    def close(self) -> None:
        for seat in self.seats:
            seat.close()

    def _wait(self, condition: Callable[[], bool]) -> bool:
        while not condition():
            seat = self._turns[0]
            self._turns.rotate(-1)
            if order := self._order_for(seat):
                self._deliver(seat, seat.play(order))
        return True
