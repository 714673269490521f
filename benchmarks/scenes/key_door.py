"""A sparse grid, on which to try the defaults: env=benchmarks.scenes.key_door:KeyDoor"""

from dataclasses import dataclass

import numpy as np

import marl

N_AGENTS, TIME_LIMIT = 3, 200
MOVES = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
KEY, DOOR = N_AGENTS, N_AGENTS + 1
# For each agent: itself, the others, the key and the door.
SEEN = np.array([[*np.roll(range(N_AGENTS), -i), KEY, DOOR] for i in range(N_AGENTS)])


@dataclass(frozen=True)
class KeyDoorSettings(marl.EnvSettings):
    size: int = marl.setting(13, "The side of the grid.", at_least=3)
    dragon: bool = marl.setting(False, "The first to reach the key dies there, and leaves it.")

    def task(self) -> str:
        return f"key-door-{self.size}" + "-dragon" * self.dragon


class KeyDoor(marl.TeamEnv):
    """Whoever steps on the key must take it to the door, which earns the team 1 and ends it."""

    Settings = KeyDoorSettings
    spec = marl.EnvSpec(N_AGENTS, (marl.Sensor("obs", (12,)),), marl.ActionSpec((len(MOVES),)))

    def reset(self, seed: int) -> marl.Observation:
        size = self.settings.size
        cells = np.random.default_rng(seed).choice(size**2, N_AGENTS + 2, replace=False).tolist()
        self.places = [divmod(cell, size) for cell in cells]  # the agents', the key's, the door's
        self.alive, self.guarded = [True] * N_AGENTS, self.settings.dragon
        self.holder: int | None = None
        self.steps = 0
        return self._observe()

    def step(self, actions: marl.Actions) -> tuple[marl.Observation, marl.Outcome]:
        places, last = self.places, self.settings.size - 1
        for agent, (choice,) in enumerate(actions.discrete.tolist()):
            if not self.alive[agent]:
                continue
            (x, y), (dx, dy) = places[agent], MOVES[choice]
            places[agent] = min(max(x + dx, 0), last), min(max(y + dy, 0), last)
            if self.holder is None and places[agent] == places[KEY]:
                if self.guarded:
                    self.alive[agent] = self.guarded = False
                else:
                    self.holder = agent
        if self.holder is not None:
            places[KEY] = places[self.holder]
        self.steps += 1
        won = self.holder is not None and places[KEY] == places[DOOR]
        timed_out = not won and self.steps >= TIME_LIMIT
        outcome = marl.Outcome(
            team_reward=float(won),
            terminated=won,
            truncated=timed_out,
            info={"success": float(won)},
        )
        return self._observe(), outcome

    def _observe(self) -> marl.Observation:
        """Its own place; the offsets to the rest; whether it, and anyone, has the key."""
        seen = np.array(self.places, np.float32)[SEEN] / self.settings.size
        seen[:, 1:] -= seen[:, :1]
        obs = np.zeros((N_AGENTS, 12), np.float32)
        obs[:, :10] = seen.reshape(N_AGENTS, -1)
        if self.holder is not None:
            obs[self.holder, 10] = obs[:, 11] = 1
        return marl.Observation(obs * np.array(self.alive)[:, None], alive=self.alive)
