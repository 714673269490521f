"""JaxMARL behind the contract: one compiled call steps every slot."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np

from marl.core.errors import SettingError
from marl.core.optional import require
from marl.core.readings import put_on
from marl.core.stateful import State
from marl.envs.adapters.jaxmarl.settings import JaxMarlSettings, OvercookedSettings, SmaxSettings
from marl.envs.contract import Actions, EnvContext, View
from marl.envs.lockstep import LockstepEnvironment, Outcomes
from marl.envs.once import warn_once
from marl.envs.wrappers import Frames

if TYPE_CHECKING:
    from marl.envs.adapters.jaxmarl.simulator import Simulator

AnySettings = JaxMarlSettings | SmaxSettings | OvercookedSettings
_compiled: dict[str, "Simulator"] = {}


class JaxMarl(LockstepEnvironment):
    """The parameter ``shaping`` weighs a task's ``shaped_reward`` into training, never tests."""

    Settings: type = JaxMarlSettings

    def __init__(self, settings: AnySettings, context: EnvContext) -> None:
        n_slots = context.n_copies
        if context.device and isinstance(settings, SmaxSettings) and settings.compiled:
            raise SettingError("env_on_gpu", "set env_args.compiled=False: that copy is for CPUs.")
        self.settings, self._simulator = settings, _simulator(settings)
        self.readings_device = context.device
        if context.device not in (None, "cpu") and sys.modules["jax"].default_backend() == "cpu":
            warn_once("This JAX has no GPU, so env_on_gpu has to copy the readings there.")
        spec = self._simulator.spec
        self._frames = Frames(spec, settings.frame_stack, n_slots, self.readings_device)
        super().__init__(self._frames.spec, n_slots)
        self._worlds = self._simulator.empty(n_slots)
        self._lent: list[View] = []
        layout = spec.view_layout().items()
        self._latest = self._take({k: np.zeros((n_slots, *shape), t) for k, (shape, t) in layout})
        self._steps = np.zeros(n_slots, np.int64)
        self._earned = np.zeros((n_slots, 2))  # so far: by the task's rules, and in hints
        self._info: dict[str, np.ndarray] = {}
        self._shaping, self._is_testing = 0.0, False

    def set_testing(self, testing: bool) -> None:
        self._is_testing = testing

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        for name, value in parameters.items():
            if name != "shaping" or not self._simulator.game.is_shaped:
                raise SettingError(
                    f"env_parameters.{name}",
                    "the only parameter is 'shaping', of tasks that have a shaped reward.",
                )
            self._shaping = float(value)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        self._worlds, view = self._simulator.start(self._worlds, slots, seeds, self._take)
        for name, array in view.items():
            self._latest[name][slots] = array
        self._frames.fill(slots, view)
        self._steps[slots], self._earned[slots] = 0, 0

    def advance(self, actions: Actions) -> Outcomes:
        self._lent.clear()  # the actions have come from the device, so its earlier work is done
        n_slots, limit = self.n_slots, self.settings.time_limit or np.inf
        rewards = np.zeros((n_slots, self.spec.n_agents), np.float32)
        team_reward = np.zeros(n_slots, np.float32)
        terminated, truncated = np.zeros((2, n_slots), bool)
        shaping, live = 0 if self._is_testing else self._shaping, np.ones(n_slots, bool)
        for repeat in range(self.settings.action_repeat):
            if repeat:
                live &= ~(terminated | truncated) & self._still_allowed(actions)
                self._show(live.nonzero()[0])
            self._worlds, view, result = self._simulator.step(
                self._worlds, actions, live, self._take
            )
            at = live if repeat else slice(None)
            for name, array in view.items():
                self._latest[name][at] = array[at]
            for name, numbers in result.info.items():
                self._info.setdefault(name, np.zeros(n_slots))[at] = numbers[at]
            self._steps[at] += 1
            self._earned[at, 0] += (result.team_reward + result.rewards.sum(1))[at]
            self._earned[at, 1] += result.shaped.sum(1)[at]
            rewards[at] += (result.rewards + shaping * result.shaped)[at]
            team_reward[at] += result.team_reward[at]
            terminated[at] = result.terminated[at]
            truncated[at] = (result.truncated | (self._steps >= limit))[at]
        self._frames.push(self._latest)
        for stack in self._frames.stacks.values():
            stack[~self._latest["alive"]] = 0
        return Outcomes(rewards, team_reward, terminated, truncated & ~terminated)

    def _take(self, view: Mapping[str, Any]) -> View:
        """Readings that stay on a device are JAX's own memory, which it must not reuse too soon."""
        names = self.spec.reading_names
        taken = {
            k: put_on(self.readings_device if k in names else None, x) for k, x in view.items()
        }
        if self.readings_device:
            self._lent.append(taken)
        return taken

    def _still_allowed(self, actions: Actions) -> np.ndarray:
        """``[S]``: no living agent's held choice has been masked."""
        starts = np.cumsum([0, *self.spec.actions.branches])[:-1]
        alive = self._latest["alive"][..., None]
        held = np.where(alive, actions.discrete, 0) + starts
        return (np.take_along_axis(self._latest["avail_actions"], held, -1) | ~alive).all((1, 2))

    def observe(self, slots: np.ndarray) -> View:
        return {name: array[slots] for name, array in (self._latest | self._frames.stacks).items()}

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        info = dict(self._info)
        if self._simulator.game.is_shaped:
            info["sparse_return"], info["shaped_return"] = self._earned.T
        return [{name: float(values[slot]) for name, values in info.items()} for slot in slots]

    def world(self) -> State:
        return {
            "worlds": self._simulator.to_arrays(self._worlds),
            "frames": {name: put_on(None, x).copy() for name, x in self._frames.stacks.items()},
            "steps": self._steps.copy(),
            "earned": self._earned.copy(),
        }

    def load_world(self, world: State) -> None:
        self._worlds = self._simulator.from_arrays([np.array(x) for x in world["worlds"]])
        self._frames.stacks = self._take({name: np.array(x) for name, x in world["frames"].items()})
        self._steps, self._earned = np.array(world["steps"]), np.array(world["earned"])

    def render(self, slot: int) -> np.ndarray | None:
        return self._simulator.draw(self._worlds, slot)


class Smax(JaxMarl):
    Settings = SmaxSettings


class Overcooked(JaxMarl):
    Settings = OvercookedSettings


def _simulator(settings: AnySettings) -> "Simulator":
    # Left alone, JAX takes three quarters of a GPU's memory, and keeps a thread for every core.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("PJRT_NPROC", "1")
    # Its import prints, and resets both streams to the process's first, which silences a notebook.
    unheard = io.StringIO()
    with patch.multiple(sys, stdout=unheard, __stdout__=unheard, stderr=sys.stderr):
        require("jaxmarl", "jaxmarl")
    if ":" in settings.recipe()[0]:  # the user's own class may have been edited since
        return _new_simulator(settings)
    if (name := repr(settings)) not in _compiled:
        _compiled[name] = _new_simulator(settings)
    return _compiled[name]


def _new_simulator(settings: AnySettings) -> "Simulator":
    from marl.envs.adapters.jaxmarl.games import make_game
    from marl.envs.adapters.jaxmarl.simulator import Simulator
    from marl.envs.adapters.jaxmarl.smax import Smax, SmaxEntities
    from marl.envs.adapters.jaxmarl.smax_copy import SmaxCopy

    game = make_game(*settings.recipe())
    if not isinstance(settings, SmaxSettings):
        return Simulator(game)
    fight = (SmaxEntities if settings.entities else Smax)(game.env)
    return SmaxCopy(fight) if settings.compiled else Simulator(fight)
