"""``runner=async``: actors play in processes of their own while the learner trains."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

from marl.controllers.base import Controller
from marl.core.attributes import of_controller
from marl.core.collection import Collected, Demand
from marl.core.episode import EpisodeSummary
from marl.core.errors import SettingError
from marl.core.packing import pack
from marl.core.settings import setting
from marl.core.stateful import State
from marl.core.survey import Survey
from marl.envs.workers.supervision import Supervisor
from marl.processes.child import Host
from marl.processes.process import Worker
from marl.runners.actors.body import ActorBody, Blueprint
from marl.runners.actors.crew import Crew, Delivery, Order, Seat, SerialCrew, Weights
from marl.runners.actors.meter import Meter
from marl.runners.actors.transports import InProcess, Transport
from marl.runners.base import Runner, RunnerContext
from marl.runners.local import LocalRunner
from marl.runners.parallel import ParallelRunner, ParallelSettings

# The controllers' keys that ``actor_exploration`` stands in for.
_FINAL_EXPLORATION = ("epsilon_finish", "noise_finish")


@dataclass(frozen=True)
class AsyncSettings(ParallelSettings):
    n_actors: int = setting(
        4, "Processes that play, each in `batch_size_run` copies.", at_least=1, at_most=4096
    )
    queue_size: int = setting(
        2, "Deliveries of episodes that an actor may have waiting before it pauses.", at_least=1
    )
    sync_interval: int = setting(100, "Steps between new weights for the actors.", at_least=1)
    actor_exploration: tuple[float, ...] = setting(
        (), "Each actor's own `epsilon_finish` or `noise_finish`; a short list is repeated."
    )
    debug_actors: bool = setting(
        False, "Play the actors in turn in the learner's process, unsupervised, for a debugger."
    )

    def __post_init__(self) -> None:
        if not all(0 <= level <= 1 for level in self.actor_exploration):
            raise SettingError("actor_exploration", "each level must be from 0 to 1.")
        if self.act_on_gpu:
            raise SettingError("act_on_gpu", "actors have no GPU. Use runner=episode or parallel.")


class AsyncRunner(Runner):
    """Off-policy learners take episodes from a queue; on-policy ones get synchronous rounds.

    Tests are played as under ``runner=parallel``, in environments of their own.
    """

    Settings: type = AsyncSettings

    def __init__(self, settings: AsyncSettings, context: RunnerContext) -> None:
        self.settings, self.context = settings, context
        self._opened = ExitStack()
        self._crew = (SerialCrew if settings.debug_actors else Crew)(settings.queue_size)
        self._meter = Meter(settings.n_actors)
        self._parameters: Mapping[str, float] = {}
        self._weights: Weights | None = None
        testing = replace(context, trains=False)
        if settings.debug_actors:
            unsupervised = replace(settings.supervision, max_restarts=0)
            tester = LocalRunner(replace(settings, supervision=unsupervised), testing)
        else:
            tester = ParallelRunner(settings, testing)
        self._tester = self._opened.enter_context(closing(tester))
        self.spec = tester.spec

    def launch(self, name: str, make: Callable[[], Host]) -> Transport:
        """Start one life of an actor. It is called in that actor's thread, and may wait."""
        return Worker(name, make, self.settings.actor_timeout)

    def survey(self, parameters: Mapping[str, float]) -> Survey:
        return self._tester.survey(parameters)

    def attach(self, controller: Controller) -> None:
        self._trained, self._attributes = controller, of_controller(controller)
        self._tester.attach(controller)
        if not self.context.trains:
            return
        if self._tester.exclusive:
            problem = "actors need environments of their own, and this one can run only once."
            raise SettingError("runner", f"{problem} Use runner=episode.")
        self.start([self._seat(index) for index in range(self.settings.n_actors)])

    def start(self, seats: list[Seat]) -> None:
        self._opened.callback(self._crew.close)
        self._crew.start(seats)

    def sync(self, parameters: Mapping[str, float]) -> None:
        self._parameters = dict(parameters)

    def collect(self, demand: Demand, t_env: int) -> Collected:
        due = not self._weights or t_env - self._weights.t_env >= self.settings.sync_interval
        if due or demand.cut:
            order = ["sync", self._trained.state_dict(), self._attributes.save(), self._parameters]
            self._weights = Weights(pack(order), t_env)
        assert self._weights
        began, collected = time.monotonic(), Collected()
        gather = self._in_rounds if demand.cut else self._from_queue
        deliveries = gather(Order(demand, t_env, self._weights), collected)
        collected.metrics = self._meter.report(deliveries, t_env, began, self._crew.n_ready)
        collected.metrics["queue_size"] = self._crew.queued_episodes
        restarts = sum(seat.supervisor.restarts for seat in self._crew.seats)
        collected.totals["restarts"] = restarts + self._tester.restarts
        return collected

    def test(self, n_episodes: int, t_env: int) -> list[EpisodeSummary]:
        self._tester.sync(self._parameters)
        # An actor that is as fast as the test ends about this many episodes meanwhile.
        with self._crew.more_room(n_episodes):
            return self._tester.test(n_episodes, t_env)

    def state_dict(self) -> State:
        """Nothing: a resumed run's actors start new episodes, with new seeds."""
        return {}

    def load_state_dict(self, state: State) -> None:
        pass

    def close(self) -> None:
        self._opened.close()

    def _from_queue(self, order: Order, into: Collected) -> list[Delivery]:
        delivery = self._crew.take(order._replace(demand=Demand(1, random=order.demand.random)))
        return _add([delivery] if delivery else [], into)

    def _in_rounds(self, order: Order, into: Collected) -> list[Delivery]:
        """Whichever actors are up share what is still wanted. Open episodes are cut once, last."""
        demand = order.demand

        def share(n_actors: int) -> Order:
            episodes = (demand.episodes - len(into.summaries)) / n_actors
            steps = (demand.steps - into.steps) / n_actors
            return order._replace(demand=demand._replace(episodes=episodes, steps=steps, cut=False))

        deliveries = []
        while not into.meets(demand):
            deliveries += _add(self._crew.round(share), into)
        return deliveries + _add(self._crew.round(lambda _: order), into)

    def _seat(self, index: int) -> Seat:
        settings, mac = self.settings, self.context.mac
        assert mac is not None
        if levels := settings.actor_exploration:
            if _exploring(mac, 0) == _exploring(mac, 1):
                keys = " or ".join(_FINAL_EXPLORATION)
                raise SettingError("actor_exploration", f"the controller has no {keys}.")
            mac = _exploring(mac, levels[index % len(levels)])
        run = replace(self.context, spectators=())
        playing = settings.rewards, settings.batch_size_run, settings.longest_episode
        plan = Blueprint(index, settings.n_actors, run, mac, self.spec, *playing)
        launch = InProcess if settings.debug_actors else self.launch
        supervisor = Supervisor(settings.supervision, sleep=self._crew.closing.wait)
        return Seat(index, partial(launch, f"actor {index}", partial(ActorBody, plan)), supervisor)


def _add(deliveries: list[Delivery], into: Collected) -> list[Delivery]:
    for delivery in deliveries:
        into.episodes += delivery.collected.episodes
        into.summaries += delivery.collected.summaries
        into.steps += delivery.collected.steps
        into.agent_steps += delivery.collected.agent_steps
    return deliveries


def _exploring(settings: Any, level: float) -> Any:
    """``settings`` with another final exploration, however deep in its parts and groups."""
    if not is_dataclass(type(settings)):
        return settings
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    changed = {
        k: level if k in _FINAL_EXPLORATION else _exploring(v, level) for k, v in values.items()
    }
    return replace(settings, **changed)
