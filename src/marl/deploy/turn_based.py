"""PettingZoo's turn-based (AEC) games, such as Go. They can be refereed, but not trained on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from marl.core.errors import SettingError
from marl.core.registry import import_object
from marl.core.specs import EnvSpec
from marl.deploy.games import Game, finite
from marl.deploy.stage import Stage
from marl.envs.adapters.actions import ActionWriter
from marl.envs.adapters.common import construct, import_module
from marl.envs.adapters.observations import ObservationReader, mask_inside
from marl.envs.adapters.pettingzoo import PettingZooSettings, is_among, make_registered
from marl.envs.contract import Actions, View


def open_turn_based(stage: Stage) -> "TurnGame | None":
    """None if the stage holds any other kind of environment."""
    settings = stage.env.settings
    if not isinstance(settings, PettingZooSettings) or not (factory := _factory(settings.key)):
        return None
    env = construct(settings.key, factory, settings.kwargs)
    if not hasattr(env, "agent_iter"):
        env.close()
        return None
    if (settings.time_limit, settings.action_repeat, settings.frame_stack) != (None, 1, 1):
        raise SettingError(
            "env_args",
            "a turn-based game takes no action_repeat, frame_stack or time_limit.",
        )
    return TurnGame(env, stage)


class TurnGame(Game):
    """Each seat is a side of its own, and sees the game as a team of one agent."""

    def __init__(self, env: Any, stage: Stage) -> None:
        self._env, self._stage = env, stage
        self._agents = list(env.possible_agents)
        self.seats = [str(agent) for agent in self._agents]
        shown = [env.observation_space(agent) for agent in self._agents]
        self._reader = ObservationReader(shown, layout=stage.env.settings.image_layout)
        self._writer = ActionWriter([env.action_space(a) for a in self._agents])
        self.spec = EnvSpec(1, self._reader.sensors, self._writer.spec)
        self._is_go = str(getattr(env, "metadata", {}).get("name")).startswith("go_v")

    def start(self, number: int) -> None:
        self._returns = dict.fromkeys(self.seats, 0.0)
        self._env.reset(seed=int(self._stage.seeds(number).take(1)[0]))
        self._find_mover()

    def sides(self, endpoints: Sequence[str]) -> list[list[int]]:
        return [[seat] for seat in range(len(self.seats))]

    def view(self, side: list[int]) -> View | None:
        agent = self._env.agent_selection
        if self._agents[side[0]] != agent:
            return None
        seen = self._env.observe(agent)
        mask = mask_inside(seen)
        mask = mask_inside(self._env.infos[agent]) if mask is None else mask
        view = self._reader.read([seen if a == agent else None for a in self._agents])
        view["avail_actions"] = self._writer.available(
            [mask if a == agent else None for a in self._agents]
        )
        view["alive"] = view["acts"] = np.ones(len(self._agents), bool)
        return {name: finite(array[side], name) for name, array in view.items()}

    def step(self, moves: Sequence[tuple[list[int], Actions]]) -> None:
        (((seat,), actions),) = moves
        for_all = Actions(*(part.repeat(len(self._agents), 0) for part in actions))
        self._env.step(self._writer.write(for_all)[seat])
        for agent, reward in self._env.rewards.items():
            self._returns[str(agent)] += float(finite(reward, "rewards"))
        self._find_mover()

    def score(self) -> dict[str, Any]:
        return {"returns": self._returns}

    def remarks(self, actions: Actions) -> dict[str, Any]:
        passes = self._is_go and actions.discrete[0, 0] == self.spec.actions.n_choices - 1
        return {"pass": True} if passes else {}

    def close(self) -> None:
        self._env.close()

    def _find_mover(self) -> None:
        """An agent that is done must still be stepped once, with no action, to leave."""
        env = self._env
        while env.agents and any(env.last(observe=False)[2:4]):
            env.step(None)
        self.over = not env.agents


def _factory(key: str) -> Callable[..., Any] | None:
    """What builds ``key``, unless it is known to have a parallel form."""
    pettingzoo = import_module("pettingzoo")
    if ":" in key:
        return import_object(key)
    if "/" in key or "-" in key:
        ids = set(pettingzoo.aec_registry) - set(pettingzoo.parallel_registry)
        return partial(make_registered, "aec", key) if is_among(key, ids) else None
    module = import_module(key)
    return None if hasattr(module, "parallel_env") else getattr(module, "env", None)
