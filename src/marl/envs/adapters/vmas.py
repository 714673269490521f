"""VMAS, whose one simulator steps every slot at once."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from marl.core.errors import SettingError, nearest
from marl.core.registry import import_object
from marl.core.seeding import EpisodeSeeds, derive_seed
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.core.stateful import State
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.common import SpaceSettings, construct, drawing_with_opengl, import_module
from marl.envs.adapters.observations import ObservationReader, require_use_of
from marl.envs.contract import Actions, EnvContext, Rows, View
from marl.envs.lockstep import LockstepEnvironment, Outcomes
from marl.envs.team import numbers_in
from marl.envs.wrappers import Frames


@dataclass(frozen=True)
class VmasSettings(SpaceSettings):
    example = "navigation"
    key: str = setting("", "A scenario's name, or module:Class for your own.")
    time_limit: int = setting(100, "Cut episodes short after this many steps.", at_least=1)


class VmasEnv(LockstepEnvironment):
    """A snapshot is the open episodes' seeds and the actions since the oldest began."""

    Settings = VmasSettings

    def __init__(self, settings: VmasSettings, context: EnvContext) -> None:
        vmas, n_slots = import_module("vmas"), context.n_copies
        self.settings = settings
        # Every VMAS simulator in a process draws on these, so we set them before each use.
        self._generators = vmas.simulator.environment.Environment.vmas_random_state
        self._seed(0)
        fixed = {
            "scenario": _scenario(vmas, settings.key),
            "num_envs": n_slots,
            "max_steps": settings.time_limit,
            "terminated_truncated": True,
        }
        if taken := settings.kwargs.keys() & {*fixed, "dict_spaces", "wrapper", "seed", "device"}:
            raise SettingError(f"env_args.kwargs.{min(taken)}", "the adapter sets this itself.")
        arguments = {"continuous_actions": False, **settings.kwargs, **fixed}
        self.env = construct(settings.key, vmas.make_env, arguments)
        shown = [_modern(space) for space in self.env.observation_space]
        self._reader = ObservationReader(shown, layout=settings.image_layout)
        require_use_of(settings.image_layout, shown)
        self._writer = ActionWriter([_modern(space) for space in self.env.action_space])
        spec = EnvSpec(self.env.n_agents, self._reader.sensors, self._writer.spec)
        self._frames = Frames(spec, settings.frame_stack, n_slots)
        super().__init__(self._frames.spec, n_slots)
        self._info: dict[int, Mapping[str, float]] = {}
        self._cameras: dict[int, Callable[[np.ndarray], None]] = {}
        self._clock = 0  # decisions since reset
        self._began = np.zeros(n_slots, np.int64)
        self._episode_seeds = np.zeros(n_slots, np.int64)
        self._played: list[Actions] = []

    def reset(self, seeds: EpisodeSeeds) -> Rows:
        self._clock, self._played = 0, []
        return super().reset(seeds)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._seed(seed)
            self.env.reset_at(slot, return_observations=False)
        (seen,) = self.env.get_from_scenario(
            get_observations=True, get_rewards=False, get_infos=False, get_dones=False
        )
        latest = self._reader.read(seen, (self.n_slots,))
        self._frames.fill(slots, {name: array[slots] for name, array in latest.items()})
        self._began[slots], self._episode_seeds[slots] = self._clock, seeds
        del self._played[: len(self._played) - (self._clock - self._began.min())]
        self._shoot(slots)

    def advance(self, actions: Actions) -> Outcomes:
        self._played.append(Actions(actions.discrete.copy(), actions.continuous.copy()))
        self._clock += 1
        self._seed(derive_seed(self._seeds.root, self._clock, 0))
        chosen = self._writer.write(actions)
        rewards = np.zeros((self.n_slots, self.spec.n_agents), np.float32)
        terminated, truncated = np.zeros((2, self.n_slots), bool)
        latest: dict[str, np.ndarray] = {}
        for _ in range(self.settings.action_repeat):
            # A slot that has ended is simulated on with the rest, but no longer listened to.
            live = ~(terminated | truncated)
            seen, earned, finished, cut, infos = self.env.step(list(chosen))
            for name, array in self._reader.read(seen, (self.n_slots,)).items():
                latest.setdefault(name, array)[live] = array[live]
            rewards[live] += torch.stack(earned, -1).numpy().reshape(rewards.shape)[live]
            terminated[live], truncated[live] = finished.numpy()[live], cut.numpy()[live]
            for slot in (live & (terminated | truncated)).nonzero()[0].tolist():
                self._info[slot] = numbers_in([_of_slot(info, slot) for info in infos])
            self._shoot(live.nonzero()[0])
        self._frames.push(latest)
        return Outcomes(rewards, np.zeros(self.n_slots, np.float32), terminated, truncated)

    def observe(self, slots: np.ndarray) -> View:
        everyone = np.ones((len(slots), self.spec.n_agents), bool)
        return {
            **{name: stack[slots] for name, stack in self._frames.stacks.items()},
            "avail_actions": np.tile(self._writer.available(), (len(slots), 1, 1)),
            "alive": everyone,
            "acts": everyone,
        }

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        return [self._info[slot] for slot in slots.tolist()]

    def world(self) -> State:
        return {
            "seeds": self._episode_seeds.copy(),
            "began": self._began.copy(),
            "discrete": np.array([actions.discrete for actions in self._played]),
            "continuous": np.array([actions.continuous for actions in self._played]),
        }

    def load_world(self, world: State) -> None:
        seeds, began = np.asarray(world["seeds"]), np.asarray(world["began"])
        self._clock, self._played = int(began.min()), []
        self.restart(self._every_slot, seeds)
        for parts in zip(world["discrete"], world["continuous"], strict=True):
            self.advance(Actions(*parts))
            if len(starting := (began == self._clock).nonzero()[0]):
                self.restart(starting, seeds[starting])

    def render(self, slot: int) -> np.ndarray:
        with drawing_with_opengl(self.settings.key):
            return np.array(self.env.render(mode="rgb_array", env_index=slot))

    def film(self, slot: int, show: Callable[[np.ndarray], None]) -> bool:
        self._cameras[slot] = show
        return True

    def close(self) -> None:
        if self.env.viewer is not None:
            self.env.viewer.close()
            self.env.viewer = None

    def _shoot(self, slots: np.ndarray) -> None:
        for slot, show in self._cameras.items():
            if slot in slots:
                show(self.render(slot))

    def _seed(self, seed: int) -> None:
        """VMAS's own ``seed`` would also reseed the learner's GPU."""
        self._generators[:] = (
            torch.Generator().manual_seed(seed).get_state(),
            np.random.RandomState(seed).get_state(),
            random.Random(seed).getstate(),
        )


def _scenario(vmas: ModuleType, key: str) -> Any:
    if ":" in key:
        return import_object(key)()
    known = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]
    if key not in known:
        raise SettingError("env_args.key", f"VMAS has no scenario '{key}'.{nearest(key, known)}")
    return key


def _modern(space: Any) -> spaces.Space:
    """The Gymnasium form of a space of the old ``gym`` package, which VMAS uses."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _modern(inner) for key, inner in space.spaces.items()})
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    return spaces.Discrete(space.n) if hasattr(space, "n") else spaces.Box(space.low, space.high)


def _of_slot(info: Mapping[str, Any], slot: int) -> dict[str, np.ndarray]:
    batched = {key: value for key, value in info.items() if torch.is_tensor(value) and value.ndim}
    return {key: value[slot].numpy() for key, value in batched.items()}
