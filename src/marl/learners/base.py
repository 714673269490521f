"""The learner's interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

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
from marl.core.stateful import State
from marl.learners.targets import Targets
from marl.nets.moments import Observer


class Supports(NamedTuple):
    """What a learner can work with, so that a pairing that can't is refused at the start."""

    controller: type[Controller]
    actions: frozenset[str]  # kinds of ``ActionSpec``
    individual_rewards: bool
    on_policy: bool = False  # if so its settings hold ``rollout``, and otherwise ``replay``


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


class Learner(ABC):
    """Built as ``cls(settings, controller)``. It never logs or touches files.

    Every attribute that has a ``state_dict`` is saved under its name, and every module among them
    is moved by ``to``: a subclass need only assign its networks and optimisers. Its other
    attributes are saved too, and those of all that it holds, but for the names in ``not_saved``.
    """

    not_saved: tuple[str, ...] = (
        "settings",
        "spec",
        "_attributes",
        "_observers",
        "_trained_modules",
    )

    def __init__(self, settings: Any, controller: Controller) -> None:
        self.settings = settings
        self.mac: Any = controller
        self.spec = controller.spec

    @classmethod
    @abstractmethod
    def supports(cls, settings: Any) -> Supports: ...

    @abstractmethod
    def update(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        """Learn from one batch. ``clock.updates`` counts the calls before this one."""

    def prepare(self, sample: Callable[[], EpisodeBatch]) -> Iterator[UpdateResult]:
        """A warm start, once, on batches of the random play that filled the buffer."""
        return iter(())

    def learn(self, batch: EpisodeBatch, clock: Clock) -> UpdateResult:
        """``update`` in training mode. Acting and targets never see dropout, say."""
        for module in self._trained_modules:
            module.training = True
        try:
            return self.update(batch, clock)
        finally:
            for module in self._trained_modules:
                module.training = False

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

    @cached_property
    def _attributes(self) -> Attributes:
        return Attributes(self)

    @cached_property
    def _trained_modules(self) -> list[nn.Module]:
        """Those that may care about the mode: ours don't, and setting it takes time."""
        trained = [
            n for n in self.networks().values() if any(p.requires_grad for p in n.parameters())
        ]
        indifferent = ("marl.", nn.Sequential.__module__, nn.Linear.__module__)
        modules = nn.ModuleList(trained).modules()
        return [module for module in modules if not type(module).__module__.startswith(indifferent)]

    @cached_property
    def _observers(self) -> list[Observer]:
        modules = nn.ModuleList(self.networks().values()).modules()  # lists shared ones once
        return [module for module in modules if isinstance(module, Observer)]
