"""A controller's part in play: it answers rows, and its episodes are recorded."""

import numpy as np

from marl.controllers.actor import Actor
from marl.controllers.base import Controller, Situation
from marl.core.collection import Collected
from marl.core.rewards import RewardSettings
from marl.core.scheme import team_layout
from marl.core.stateful import State
from marl.envs.contract import Actions, Rows
from marl.runners.recorder import Recorder
from marl.runners.watchdog import Watchdog


class Seat:
    def __init__(
        self,
        controller: Controller,
        rewards: RewardSettings,
        watchdog: Watchdog,
        device: str | None = None,
    ) -> None:
        """``device`` is that of the environment's readings."""
        layout = team_layout(controller.spec, rewards.common_reward)
        self.devices = dict.fromkeys(controller.spec.reading_names, device) if device else {}
        self.recorder = Recorder(layout.extended(controller.extra_scheme()), rewards, self.devices)
        self._actor, self._watchdog = Actor(controller), watchdog

    def answer(self, rows: Rows, situation: Situation, into: Collected) -> Actions:
        """The recorder must have seen ``rows``."""
        self._watchdog.check(rows, *self.recorder.extent)
        decision = self._actor.decide(rows, situation)
        slots, acts = rows.slot, rows.view["acts"]
        if n_ended := rows.n_ended:
            slots, acts = slots[n_ended:], acts[n_ended:]
        self.recorder.note(slots, decision)
        into.steps += len(slots)
        into.agent_steps += int(np.count_nonzero(acts))
        return decision.actions

    def cut(self, latest: Rows, into: Collected, at_least: int = 1) -> None:
        """Hand over the open episodes' steps as fragments, where there are ``at_least`` so many."""
        waiting = set(latest.slot[latest.n_ended :].tolist())
        into.episodes += self.recorder.cut(
            lambda slot: self._actor.memory_at_last_row(slot, answered=slot not in waiting),
            at_least,
        )

    def state_dict(self) -> State:
        return {"actor": self._actor.state_dict(), "recorder": self.recorder.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._actor.load_state_dict(state["actor"])
        self.recorder.load_state_dict(state["recorder"])
