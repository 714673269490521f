"""Small environments whose right answers are known."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from marl import ActionSpec, EnvSettings, EnvSpec, Observation, Outcome, Sensor, TeamEnv
from marl.envs.lockstep import LockstepEnvironment, Outcomes

ACTIONS = {
    "discrete": ActionSpec((3,)),
    "branched": ActionSpec((3, 3)),
    "continuous": ActionSpec((), 1),
    "mixed": ActionSpec((3,), 1),
}
Kind = Literal["discrete", "branched", "continuous", "mixed"]


@dataclass(frozen=True)
class CueSettings(EnvSettings):
    actions: Kind = "discrete"
    delay: int = 0  # steps between the cue and the answer that counts: it must be remembered
    swap: bool = False  # each agent sees the other's cue: it must be told
    individual: bool = False  # each agent earns its own reward
    sensor: Literal["vector", "image", "entities"] = "vector"


class Cue(LockstepEnvironment):
    """Each of two agents must answer with its cue, one of three.

    The best return is 1. Ignoring the cue earns a third on a branch, and at most 0.6 on a
    continuous part, whose targets are -0.6, 0 and 0.6.
    """

    Settings = CueSettings

    def __init__(self, settings, context):
        self.settings = settings
        sensor = {
            "vector": Sensor("obs", (4,)),
            "image": Sensor("obs_camera", (8, 8, 1), "image", "uint8"),
            "entities": Sensor("obs_things", (5, 4), "entities"),
        }[settings.sensor]
        # A central critic has no memory, so where the cues vanish the state must keep them.
        state = (Sensor("state", (7,)),) if settings.delay else ()
        super().__init__(EnvSpec(2, (sensor,), ACTIONS[settings.actions], state), context.n_copies)
        self.seeds = np.zeros(self.n_slots, np.int64)
        self.t = np.zeros(self.n_slots, np.int64)

    def cues(self):
        return np.stack([self.seeds % 3, self.seeds // 3 % 3], 1)

    def restart(self, slots, seeds):
        self.seeds[slots], self.t[slots] = seeds, 0

    def advance(self, actions):
        cues = self.cues()[..., None]
        near = 1 - np.abs(actions.continuous - 0.6 * (cues - 1))
        scores = np.concatenate([actions.discrete == cues, near], -1).mean(-1)
        over = self.t == self.settings.delay
        self.t += 1
        rewards = (scores * over[:, None] / 2).astype(np.float32)
        individual = self.settings.individual
        return Outcomes(rewards * individual, rewards.sum(1) * (not individual), over, over & False)

    def observe(self, slots):
        cues = self.cues()[slots, :: -1 if self.settings.swap else 1]
        shown = np.eye(4, dtype=np.float32)[np.where(self.t[slots, None] == 0, cues, 3)]
        sensor = self.spec.sensors[0]
        reading = np.zeros((len(slots), 2, *sensor.shape), sensor.dtype)
        if sensor.kind == "image":
            reading[..., 0] = 255 * shown.repeat(2, -1)[..., None]
        elif sensor.kind == "entities":
            reading[np.arange(len(slots)), :, self.seeds[slots] // 9 % 5] = shown
        else:
            reading[:] = shown
        everyone = np.ones((len(slots), 2), bool)
        available = np.ones((len(slots), 2, self.spec.actions.n_choices), bool)
        view = {
            sensor.name: reading,
            "avail_actions": available,
            "alive": everyone,
            "acts": everyone,
        }
        if self.spec.state:
            kept = np.eye(3)[cues].reshape(-1, 6)
            view["state"] = np.column_stack([kept, self.t[slots] / self.settings.delay]).astype("f")
        return view

    def world(self):
        return {"seeds": self.seeds, "t": self.t}

    def load_world(self, world):
        self.seeds, self.t = world["seeds"], world["t"]


@dataclass(frozen=True)
class ChaosSettings(EnvSettings):
    actions: Kind = "discrete"
    rich: bool = False  # also an image and an entity list, and a state with an image
    fail_at: int = 0  # raise at this step of a copy's life


class Chaos(TeamEnv):
    """Everything awkward at once: deaths, waiting, empty masks, uneven lengths, both endings.

    It raises if it is sent an action that it forbade.
    """

    Settings = ChaosSettings

    def __init__(self, settings):
        super().__init__(settings)
        sensors, state = [Sensor("obs", (4,))], []
        if settings.rich:
            sensors += [
                Sensor("obs_camera", (9, 7, 2), "image", "uint8"),
                Sensor("obs_things", (3, 2), "entities"),
            ]
            state = [Sensor("state", (5,)), Sensor("state_map", (4, 4, 1), "image")]
        self.spec = EnvSpec(3, tuple(sensors), ACTIONS[settings.actions], tuple(state))
        self.life = 0

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.left, self.alive = self.rng.integers(1, 12), np.ones(3, bool)
        return self.observe(0.0)

    def step(self, actions):
        self.life += 1
        if self.life == self.settings.fail_at:
            raise RuntimeError("the simulator fell over")
        assert (np.abs(actions.continuous) <= 1).all()
        for agent in self.acts.nonzero()[0]:
            for mask, choice in zip(self.masks[agent], actions.discrete[agent], strict=True):
                assert mask[choice] or not mask.any()
        effect = (actions.discrete.sum(1) + actions.continuous.sum(1)) * self.acts
        self.left -= 1
        self.alive[1:] &= self.rng.random(2) > 0.15
        terminated = not self.left and self.rng.random() < 0.5
        outcome = Outcome(self.rng.normal(), 0.1 * effect, terminated, not self.left, {"won": 1})
        return self.observe(effect.sum()), outcome

    def observe(self, effect):
        def reading(sensor, *agents):
            values = self.rng.random((*agents, *sensor.shape))
            values = values * 255 if sensor.dtype == "uint8" else values + 0.01 * effect
            return (values.T * self.alive).T if agents else values

        self.masks = self.rng.random((3, len(self.spec.actions.branches), 3)) < 0.6
        self.acts = self.alive & (self.rng.random(3) < [1, 0.7, 0.7])
        return Observation(
            {sensor.name: reading(sensor, 3) for sensor in self.spec.sensors},
            {sensor.name: reading(sensor) for sensor in self.spec.state},
            self.masks.reshape(3, -1),
            self.alive.copy(),
            self.acts,
        )
