"""The learner's interface."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from marl.config.run import RunSettings
from marl.controllers.base import Controller
from marl.core import holdings
from marl.core.attributes import ATTRIBUTES, Attributes
from marl.core.batch import EpisodeBatch
from marl.core.clock import Clock
from marl.core.episode import Episode
from marl.core.errors import SettingError
from marl.core.schedules import Schedule
from marl.core.stateful import State
from marl.learners.cloning import Cloning
from marl.learners.optimiser import Optimiser
from marl.learners.recordings import Recordings
from marl.learners.returns import Returns
from marl.learners.signals.settings import CloningSettings, idle_keys
from marl.learners.targets import Targets
from marl.nets.moments import Observer

S = TypeVar("S")  # a learner's settings
C = TypeVar("C", bound=Controller)
P = TypeVar("P")


class Supports(NamedTuple):
    """What a learner can work with, so that a pairing that can't is refused at the start."""

    controller: type[Controller]
    actions: frozenset[str]  # kinds of ``ActionSpec``
    individual_rewards: bool
    on_policy: bool = False  # if so its settings hold ``rollout``, and otherwise ``replay``


class Loss(NamedTuple):
    """What a learner makes of a batch, before it changes any weight."""

    terms: dict[str, Tensor]  # scalars, whose sum is descended
    metrics: dict[str, Tensor]  # scalars, only to be logged
    priorities: Tensor | None = None  # [B]: how much each sample still has to teach


@dataclass
class UpdateResult:
    metrics: Mapping[str, Tensor | float]  # scalars; the log takes their means
    priorities: Tensor | None = None  # [B]: how much each sample still has to teach
    clear_buffer: bool = False  # the stored episodes have lost their meaning
    save: bool = False  # what was learned deserves a checkpoint
    notes: Sequence[str] = ()  # lines for the user

    def __post_init__(self) -> None:
        self.metrics = {
            k: v.detach() if isinstance(v, Tensor) else v for k, v in self.metrics.items()
        }


class Learner(ABC, Generic[S, C]):
    """Built as ``cls(settings, controller)``. It never logs or writes files.

    Every attribute that has a ``state_dict`` is saved under its name, and every module among them
    is moved by ``to``: a subclass need only assign its networks and optimisers. Its other
    attributes are saved too, and those of all that it holds, but for the names in ``not_saved``.
    """

    not_saved: tuple[str, ...] = (
        *("settings", "spec", "annealing"),
        *("_attributes", "_nested", "_observers", "_opened", "_trained"),
    )
    annealing = Schedule(0.0, 1.0, math.inf)  # the run's, from steps to ``anneal_progress``
    anneal_progress = 0.0  # see ``annealed``
    _cloning: Cloning | None = None
    _opened = False

    def __init__(self, settings: S, controller: C) -> None:
        self.settings, self.mac = settings, controller
        self.spec = controller.spec

    @classmethod
    @abstractmethod
    def supports(cls, settings: S) -> Supports: ...

    @abstractmethod
    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        """Learn from one batch. ``clock.updates`` counts the calls before this one."""

    def prepare(self, sample: Callable[[], EpisodeBatch]) -> Iterator[UpdateResult]:
        """A warm start, once, on batches of the random play that filled the buffer."""
        return iter(())

    def learn(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        """``update`` in training mode. Acting and targets never see dropout, say."""
        notes = self.open_recordings()  # a feed of ours has done so already
        self.anneal_progress = self.annealing(clock.t_env)
        for optimiser in self._parts(Optimiser):
            optimiser.anneal_progress = self.anneal_progress
        self._set_training(True)
        try:
            result, more = self.update(batch, clock), dict[str, Tensor | float]()
            for returns in self._parts(Returns):
                more |= returns.update_bonuses(batch)
            if self._cloning:
                more |= self._cloning.update(batch, clock.t_env)
        finally:
            self._set_training(False)
        if not (more or notes):
            return result
        return replace(result, metrics={**result.metrics, **more}, notes=[*notes, *result.notes])

    def check(self) -> None:
        """Raise what its optimisers have put off. A run asks before it logs or saves."""
        for optimiser in self._parts(Optimiser):
            optimiser.check()

    def open_recordings(self, keep: Callable[[Recordings], str | None] | None = None) -> list[str]:
        """Once, as training begins. Returns lines for the user on what is done with them.

        A feed may ``keep`` those of ``demo_path``, and then says how.
        """
        if self._opened:
            return []
        notes, uses = list[str](), dict[Recordings, list[str]]()
        held = (part for _, part in holdings.walk(holdings.attributes(self), _inside))
        for signals in dict.fromkeys(part.signals for part in held if isinstance(part, Returns)):
            notes += signals.notes()
            if signals.recordings:
                kept = keep(signals.recordings) if keep else None
                uses[signals.recordings] = [kept] if kept else []
            if signals.gail:
                uses.setdefault(signals.gail.recordings, []).append("GAIL rewards play like theirs")
        if self._cloning:
            uses[self._cloning.recordings].insert(0, str(self._cloning))
        elif isinstance(cloning := getattr(self.settings, "cloning", None), CloningSettings):
            needs = "bc_strength" if cloning.demos.demo_path else "demo_path"
            notes += idle_keys(cloning, "bc_", needs)
        for recordings, ways in uses.items():
            said = f"Learning from {recordings}: {'; '.join(ways)}." if ways else None
            notes.append(said or "'demo_path' has no effect: nothing here learns from it.")
        self._opened = True
        return notes

    def observe(self, episodes: Sequence[Episode]) -> None:
        """Show newly collected episodes to every normaliser."""
        for observer in self._observers if episodes else ():
            observer.observe(episodes)

    @classmethod
    def check_pairing(cls, run: RunSettings) -> None:
        supports = cls.supports(run.learner.settings)
        if not issubclass(run.mac.factory, supports.controller):
            needed = supports.controller.__name__
            raise SettingError("mac", f"the learner '{run.learner.name}' needs a {needed}.")
        if run.mac.factory.has_own_learner and not supports.controller.has_own_learner:
            raise SettingError("mac", f"the learner '{run.learner.name}' can't train it.")
        if not (supports.individual_rewards or run.runner.settings.rewards.common_reward):
            raise SettingError(
                "common_reward",
                f"{run.name} learns one value for the whole team, so it needs a common reward.",
            )

    def networks(self) -> dict[str, nn.Module]:
        """Every module, also those in lists and helpers. The search is too slow for each update."""
        own = {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}
        return own | holdings.networks(holdings.attributes(self))

    def start_from_loaded_weights(self) -> None:
        """Called when weights have come from another run, whose clock and targets have not."""
        for part in vars(self).values():
            if isinstance(part, Targets):
                part.move(1.0)

    def to(self, device: torch.device) -> None:
        """A run calls it once the learner is built: what changes from then on counts as state."""
        holdings.move(self.networks() | holdings.attributes(self), device)
        self._attributes.device = device

    def state_dict(self) -> State:
        parts = vars(self).items()
        state = {name: part.state_dict() for name, part in parts if hasattr(part, "state_dict")}
        return state | {ATTRIBUTES: self._attributes.save()}

    def load_state_dict(self, state: State) -> None:
        if differing := sorted((state.keys() ^ self.state_dict().keys()) - {ATTRIBUTES}):
            raise ValueError(f"only one of the two has: {', '.join(differing)}")
        for name, part_state in state.items():
            if name != ATTRIBUTES:
                getattr(self, name).load_state_dict(part_state)
        self._attributes.load(state.get(ATTRIBUTES, {}))

    def load_networks(self, state: State, names: Sequence[str]) -> None:
        """Only these networks of a saved state, with all that they hold."""
        for name in names:
            getattr(self, name).load_state_dict(state[name])
        self._attributes.load(state.get(ATTRIBUTES, {}), names)

    def checkpoint_notes(self) -> list[str]:
        """Lines for the user, each once, on attributes that a resume would not get right."""
        return self._attributes.news()

    def _set_up_cloning(self, settings: CloningSettings, lr: float, returns: Returns) -> None:
        """Turn it on, if the settings ask for it. ``lr`` is the controller's."""
        if (recordings := returns.signals.recordings) and settings.bc_strength != 0:
            on_policy = self.supports(self.settings).on_policy
            self._cloning = Cloning(settings, self.mac, lr, recordings, on_policy)

    @cached_property
    def _attributes(self) -> Attributes:
        return Attributes(self)

    def _set_training(self, mode: bool) -> None:
        for module in self._trained:
            vars(module)["training"] = mode  # torch's own way takes as long as a small update
        for module in reversed(self._trained):  # the outermost has the last word
            if type(module).train is not nn.Module.train:
                module.train(mode)

    @cached_property
    def _trained(self) -> list[nn.Module]:
        networks = (n for n in self.networks().values() if _learns(n))
        return [*nn.ModuleList(networks).modules()]

    def _parts(self, kind: type[P]) -> list[P]:
        """Those in its attributes, lists and dicts now, and deeper ones as of its first update."""
        parts: list[Any] = [*self._nested, *vars(self).values()]
        for value in vars(self).values():
            if isinstance(value, dict | list | tuple):
                parts += value.values() if isinstance(value, dict) else value
        return list(dict.fromkeys(part for part in parts if kind in type(part).__mro__))

    def _optimisers_so_far(self) -> list[Optimiser]:
        """For use before the first update, until which more may be added."""
        found = self._parts(Optimiser)
        del self._nested
        return found

    @cached_property
    def _nested(self) -> list[Optimiser | Returns]:
        found = holdings.walk(holdings.attributes(self), _inside)
        return [
            x for path, x in found if isinstance(x, Optimiser | Returns) and path not in vars(self)
        ]

    @cached_property
    def _observers(self) -> list[Observer]:
        modules = nn.ModuleList(self.networks().values()).modules()  # lists shared ones once
        return [module for module in modules if isinstance(module, Observer)]


def _inside(part: object) -> dict:
    """Also of a helper that saves itself. Another learner looks after its own parts."""
    saves_itself = holdings.is_stateful(part) and not isinstance(part, nn.Module | Learner)
    return holdings.attributes(part) if saves_itself else holdings.contents(part)


def _learns(network: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in network.parameters())
