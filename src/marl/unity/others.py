"""The behaviours that are not in training: each follows a checkpoint or acts at random."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from marl.core.errors import SettingError
from marl.envs.contract import EnvContext, RowPolicy
from marl.unity.behaviour import Behaviour
from marl.unity.layout import Layout
from marl.unity.settings import UnitySettings, behaviour_names
from marl.unity.side import Sent, Side

logger = logging.getLogger(__name__)


def find_all(names: Sequence[str], known: Collection[Behaviour]) -> list[Behaviour]:
    """A behaviour for each name, or none at all while one is missing."""
    found = [next((b for b in known if b.is_called(name)), None) for name in names]
    return [] if None in found else [behaviour for behaviour in found if behaviour]


@dataclass
class _Follower:
    names: list[str]
    policy: RowPolicy
    side: Side | None = None  # once all of its behaviours have appeared


class Others:
    def __init__(self, settings: UnitySettings, context: EnvContext, seed: int) -> None:
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self._seen: dict[str, Behaviour] = {}
        self._followers = []
        for names, checkpoint in settings.others.items():
            if context.load_policy is None:
                raise SettingError("env_args.others", "this command can't load checkpoints.")
            self._followers.append(
                _Follower(behaviour_names(names), context.load_policy(checkpoint))
            )

    def has_checkpoint(self, behaviour: Behaviour) -> bool:
        return any(any(map(behaviour.is_called, f.names)) for f in self._followers)

    def answer(self, sent: Sent, rl_input: Any) -> None:
        """Write actions for every agent in ``sent`` that decides."""
        for behaviour, _ in sent:
            if behaviour.name not in self._seen:
                self._seen[behaviour.name] = behaviour
                if not self.has_checkpoint(behaviour):
                    logger.warning(
                        "'%s' acts at random: env_args.others gives it no checkpoint.",
                        behaviour.name,
                    )
        for follower in self._followers:
            side = follower.side = follower.side or self._seat(follower)
            if side is not None:
                rows = side.read([part for part in sent if side.plays(part[0])])
                sent = [part for part in sent if not side.plays(part[0])]
                if len(rows):
                    side.answer(follower.policy.answer(rows), rl_input)
        self.act_at_random(sent, rl_input)

    def act_at_random(self, sent: Sent, rl_input: Any) -> None:
        for behaviour, agents in sent:
            if deciding := [agent for agent in agents if not agent.done]:
                behaviour.write(behaviour.random_actions(deciding, self._rng), rl_input)

    def abandon(self) -> None:
        for follower in self._followers:
            if follower.side is not None:
                follower.side.seating.abandon()

    def _seat(self, follower: _Follower) -> Side | None:
        if not (behaviours := find_all(follower.names, self._seen.values())):
            return None
        trained = follower.policy.spec
        layout = Layout(behaviours, self._settings.state_sensor if trained.state else None)
        layout.take_targets_from(self._settings.target_sensor if trained.actions.targets else None)
        if (layout.sensors, layout.actions) != (trained.sensors, trained.actions):
            raise SettingError(
                "env_args.others",
                f"the checkpoint for '{','.join(follower.names)}' was trained on {trained}, "
                f"but the scene has {layout.spec(trained.n_agents)}.",
            )
        return Side(follower.names, layout, trained.n_agents, independent=trained.n_agents == 1)
