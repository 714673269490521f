"""The common case of the contract: simulators that all step every time."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from marl.core.readings import join
from marl.core.seeding import EpisodeSeeds
from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.envs.contract import Actions, Environment, Rows, View


class Outcomes(NamedTuple):
    """What one step did in each of S slots."""

    rewards: np.ndarray  # [S, A] float32
    team_reward: np.ndarray  # [S] float32
    terminated: np.ndarray  # [S] bool
    truncated: np.ndarray  # [S] bool


class LockstepEnvironment(Environment):
    """Turns ``restart``, ``advance`` and ``observe`` into rows, restarting ended slots."""

    def __init__(self, spec: EnvSpec, n_slots: int) -> None:
        self.spec = spec
        self.n_slots = n_slots
        self._seeds = EpisodeSeeds(0)
        self._every_slot = np.arange(n_slots)
        self._nowhere = np.zeros(n_slots, bool)
        self._viewers: dict[int, Callable[[np.ndarray], None]] = {}

    @abstractmethod
    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        """Begin an episode in each of ``slots``. It must depend on its seed alone."""

    @abstractmethod
    def advance(self, actions: Actions) -> Outcomes:
        """Step every slot."""

    @abstractmethod
    def observe(self, slots: np.ndarray) -> View:
        """What ``slots`` show now, in arrays that a later ``restart`` leaves alone."""

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        """Numbers to log for the episodes that have just ended in ``slots``."""
        return [{} for _ in slots]

    def world(self) -> State | None:
        """The simulators' state, for ``load_world``; None if it can't be saved."""
        return None

    def load_world(self, world: State) -> None:
        raise NotImplementedError

    def reset(self, seeds: EpisodeSeeds) -> Rows:
        self._seeds = seeds
        slots = self._every_slot
        self.restart(slots, seeds.take(self.n_slots))
        self._show(slots)
        rewards = np.zeros((self.n_slots, self.spec.n_agents), np.float32)
        team_reward = np.zeros(self.n_slots, np.float32)
        no = self._nowhere
        return Rows(slots, ~no, no, no, self.observe(slots), rewards, team_reward)

    def step(self, actions: Actions) -> Rows:
        rewards, team_reward, terminated, truncated = self.advance(actions)
        slots, no = self._every_slot, self._nowhere
        self._show(slots)
        over = terminated | truncated
        ended = over.nonzero()[0]
        if not len(ended):
            return Rows(slots, no, no, no, self.observe(slots), rewards, team_reward)

        last, info = self.observe(ended), self.final_info(ended)
        last = {**last, "acts": last["alive"]}
        self.restart(ended, self._seeds.take(len(ended)))
        self._show(ended)
        view = self.observe(slots)
        return Rows(
            slot=join([ended, slots]),
            first=join([no[ended], over]),
            terminated=join([terminated[ended], no]),
            truncated=join([~terminated[ended], no]),
            view={name: join([last[name], array]) for name, array in view.items()},
            rewards=join([rewards[ended], rewards * ~over[:, None]]),
            team_reward=join([team_reward[ended], team_reward * ~over]),
            info=info,
        )

    def film(self, slot: int, show: Callable[[np.ndarray], None]) -> bool:
        self._viewers[slot] = show
        return True

    def _show(self, slots: np.ndarray) -> None:
        """Hand a frame to whoever films one of ``slots``."""
        for slot, show in self._viewers.items():
            if slot in slots and (frame := self.render(slot)) is not None:
                show(frame)

    def snapshot(self) -> State | None:
        world = self.world()
        return None if world is None else {"world": world, "seeds": vars(self._seeds).copy()}

    def restore(self, snapshot: State) -> None:
        self._seeds = EpisodeSeeds(**snapshot["seeds"])
        self.load_world(snapshot["world"])
