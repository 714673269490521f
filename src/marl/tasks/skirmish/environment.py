"""The fight as an environment: its settings, reward and picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from marl.core.errors import SettingError, nearest
from marl.core.settings import setting
from marl.core.specs import ActionSpec, EnvSpec, Sensor
from marl.envs.canvas import BLUE, FAINT, GREEN, INK, RED, Canvas
from marl.envs.contract import Actions, EnvContext, EnvSettings, View
from marl.envs.lockstep import Outcomes
from marl.tasks.skirmish import rules
from marl.tasks.skirmish.entities import EntityView
from marl.tasks.skirmish.maps import load_roster, map_names, unit_kinds
from marl.tasks.skirmish.rules import ARENA, NOBODY, Field
from marl.tasks.toolkit.arrays import ArrayEnvironment

# Shares of a won episode's return.
DAMAGE_REWARD, KILL_REWARD, WIN_REWARD = 10.0, 4.0, 6.0


@dataclass(frozen=True)
class SkirmishSettings(EnvSettings):
    map_name: str = setting("3m", "Who fights whom: 3m, 8m, 2s3z, 5m_vs_6m or MMM.")
    entities: bool = setting(False, "Show allies and enemies as lists, for `agent=entity`.")

    def __post_init__(self) -> None:
        names = map_names()
        if self.map_name not in names:
            raise SettingError(
                "map_name",
                f"there is no map '{self.map_name}'.{nearest(self.map_name, names)} "
                f"Choose from {', '.join(names)}.",
            )

    def task(self) -> str:
        return f"skirmish-{self.map_name}"


class Skirmish(ArrayEnvironment):
    """Actions: no-op (for the dead alone), stop, north, south, east, west, then one per target."""

    Settings = SkirmishSettings
    arrays: Field

    def __init__(self, settings: SkirmishSettings, context: EnvContext) -> None:
        self.settings = settings
        self.roster = roster = load_roster(settings.map_name)
        n_slots, n_agents, (n_units, n_kinds) = context.n_copies, roster.n_agents, roster.kind.shape
        n_targets = max(n_units - n_agents, n_agents if roster.heals[:n_agents].any() else 0)
        own, seen = rules.OWN_FEATURES + n_kinds, rules.SEEN_FEATURES + n_kinds
        spec = EnvSpec(
            n_agents=n_agents,
            sensors=(Sensor("obs", (own + (n_units - 1) * seen,)),),
            actions=ActionSpec((rules.FIRST_TARGET + n_targets,)),
            state=(Sensor("state", (n_units * own,)),),
        )
        self._layout = spec.view_layout()
        self._lists = EntityView(roster, spec) if settings.entities else None
        field = Field(
            position=np.zeros((n_slots, n_units, 2)),
            health=np.zeros((n_slots, n_units)),
            target=np.full((n_slots, n_units), NOBODY, np.int64),
            steps=np.zeros(n_slots, np.int64),
            dice=np.zeros(n_slots, np.int64),
        )
        super().__init__(self._lists.spec if self._lists else spec, n_slots, field)
        self._health_worth = DAMAGE_REWARD / roster.health[n_agents:].sum()
        self._life_worth = KILL_REWARD / (n_units - n_agents)

    def restart(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        rules.deploy(self.roster, self.arrays, slots, seeds)

    def advance(self, actions: Actions) -> Outcomes:
        before = self._enemy_worth()
        rules.fight(self.roster, self.arrays, self.choices(actions))
        after = self._enemy_worth()
        team_stands = self.arrays.health[:, : self.spec.n_agents].any(axis=1)
        enemy_fell = after == 0
        reward = before - after + WIN_REWARD * (enemy_fell & team_stands)
        terminated = enemy_fell | ~team_stands
        truncated = (self.arrays.steps >= self.roster.time_limit) & ~terminated
        return Outcomes(self._no_rewards, reward.astype(np.float32), terminated, truncated)

    def observe(self, slots: np.ndarray) -> View:
        view = {}
        for name in ("obs", "state", "avail_actions"):
            shape, dtype = self._layout[name]
            view[name] = np.zeros((len(slots), *shape), dtype)
        rules.look(self.roster, self.arrays, slots, *view.values())
        if self._lists:
            view |= self._lists.split(view["obs"])
        alive = self.arrays.health[slots, : self.spec.n_agents] > 0
        return {**view, "alive": alive, "acts": alive}

    def final_info(self, slots: np.ndarray) -> Sequence[Mapping[str, float]]:
        n_agents = self.spec.n_agents
        return [
            {"battle_won": float(any(health[:n_agents]) and not any(health[n_agents:]))}
            for health in self.arrays.health[slots].tolist()
        ]

    def render(self, slot: int) -> np.ndarray:
        """The team in blue and the enemy in red, with health bars and lines to their targets."""
        roster, health = self.roster, self.arrays.health[slot]
        place = self.arrays.position[slot] * (1, -1) + (0, ARENA)  # north is up
        team, enemy = unit_kinds(self.settings.map_name)
        colours = [BLUE] * len(team) + [RED] * len(enemy)
        living = health.nonzero()[0]
        canvas = Canvas(ARENA, ARENA)
        canvas.grid(7, 7, ARENA / 7)
        for unit in (health == 0).nonzero()[0]:
            canvas.disc(place[unit], 0.35, FAINT)
        for unit in living:
            target = self.arrays.target[slot, unit]
            if target != NOBODY:
                colour = GREEN if roster.heals[unit] else colours[unit]
                canvas.line(place[unit], place[target], colour)
        for unit in living:
            radius, (x, y) = 0.4 + roster.health[unit] / 250, place[unit]
            canvas.disc((x, y), radius, colours[unit])
            canvas.label((x, y), "+" if roster.heals[unit] else (team + enemy)[unit][0], 1.0)
            left, top = x - radius, y - radius - 0.3
            filled = 2 * radius * health[unit] / roster.health[unit]
            canvas.line((left, top), (x + radius, top), INK, 3)
            canvas.line((left, top), (left + filled, top), GREEN, 3)
        return canvas.pixels()

    def _enemy_worth(self) -> np.ndarray:
        """The reward still to be had from damage and kills, ``[S]``. Healing takes reward back."""
        health = self.arrays.health[:, self.spec.n_agents :]
        return (self._health_worth * health + self._life_worth * (health > 0)).sum(axis=1)
