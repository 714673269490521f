"""The teams in one scene that one policy plays: Unity's rows in, ours out, and actions back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np

from marl.core.errors import EnvError
from marl.envs.contract import Actions, Rows, View
from marl.envs.rows import join_rows, join_views
from marl.unity.behaviour import Behaviour
from marl.unity.layout import Layout
from marl.unity.seating import Seating, Turn

Sent = Sequence[tuple[Behaviour, Sequence[Any]]]
"""The ``AgentInfoProto`` rows of one message, by behaviour. No list is empty."""


class Side:
    """``names`` select the behaviours, one for each kind in ``layout``."""

    def __init__(
        self, names: Sequence[str], layout: Layout, n_agents: int, independent: bool
    ) -> None:
        self.spec = layout.spec(n_agents)
        self.seating = Seating(n_agents, independent)
        self.ended: list[int] = []
        """The slots that the last message ended, in the order of events."""
        self._names, self._layout = names, layout
        self._kinds: dict[str, int | None] = {}
        self._latest = {  # what each seat, or for the state each slot, last showed
            name: np.zeros((0, *shape), dtype)
            for name, (shape, dtype) in self.spec.view_layout().items()
            if name not in ("alive", "acts")
        }
        self._blocks: list[tuple[Behaviour, int]] = []  # with where its rows stop
        self._sources = np.zeros((0, n_agents), np.int64)  # of the rows that await actions

    def plays(self, behaviour: Behaviour) -> bool:
        return self._kind(behaviour) is not None

    def read(self, sent: Sent) -> Rows:
        """The rows of a message that holds only behaviours that this side ``plays``."""
        agents: list[Any] = []
        kinds: list[int] = []
        views, self._blocks = [], []
        for behaviour, own in sent:
            kind = self._kind(behaviour)
            assert kind is not None
            views.append(
                self._layout.arrange(kind, behaviour.readings(own), behaviour.allowed(own))
            )
            agents += own
            kinds += [kind] * len(own)
            self._blocks.append((behaviour, len(agents)))
        readings = join_views(views) if views else {}

        endings, decisions = self.seating.read(agents, kinds)
        self.ended = [turn.slot for turn in endings]
        self._make_room()
        # Endings first: a slot's next episode overwrites what its seats last showed.
        parts = [self._rows(sorted(endings, key=lambda t: t.slot), readings)[0]] if endings else []
        rows, self._sources = self._rows(decisions, readings)
        return join_rows([*parts, rows])

    def answer(self, actions: Actions, rl_input: Any) -> None:
        """Write the actions for the last rows read. Unity matches them to agents by position."""
        if not len(self._sources):
            return
        sources = self._sources.ravel()
        seats = sources.argsort()[np.count_nonzero(sources < 0) :]
        discrete, continuous = (
            part.reshape(len(sources), part.shape[2]).take(seats, axis=0)
            for part in (actions.discrete, actions.continuous)
        )
        start = 0
        for behaviour, end in self._blocks:
            stop = int(sources[seats].searchsorted(end))
            if stop > start:
                behaviour.write(Actions(discrete[start:stop], continuous[start:stop]), rl_input)
            start = stop

    def _kind(self, behaviour: Behaviour) -> int | None:
        if behaviour.name not in self._kinds:
            kind = next(
                (n for n, name in enumerate(self._names) if behaviour.is_called(name)), None
            )
            if kind is not None:
                model = self._layout.behaviours[kind]
                if replace(behaviour, name=model.name) != model:
                    raise EnvError(
                        f"'{behaviour.name}' and '{model.name}' differ in sensors or actions. "
                        "Name the one you mean in full."
                    )
            self._kinds[behaviour.name] = kind
        return self._kinds[behaviour.name]

    def _make_room(self) -> None:
        for name, table in self._latest.items():
            if missing := self.seating.n_slots - len(table):
                self._latest[name] = np.pad(table, [(0, missing)] + [(0, 0)] * (table.ndim - 1))

    def _rows(self, turns: list[Turn], readings: View) -> tuple[Rows, np.ndarray]:
        """Rows for turns that all end, or all decide, and their sources ``[R, A]``."""
        shape = (len(turns), self.spec.n_agents)
        slot = np.array([turn.slot for turn in turns], np.int64)
        sources = np.array([n for turn in turns for n in turn.source], np.int64).reshape(shape)
        alive = np.array([n for turn in turns for n in turn.alive], bool).reshape(shape)
        rewards = np.array([n for turn in turns for n in turn.rewards], np.float32).reshape(shape)
        team_reward = np.array([turn.team_reward for turn in turns], np.float32)
        if not isfinite(rewards.sum() + team_reward.sum()):
            raise EnvError("An agent's reward or group reward is NaN or infinite.")
        first = np.array([turn.first for turn in turns], bool)
        terminated = np.array([turn.terminated for turn in turns], bool)
        truncated = np.array([turn.truncated for turn in turns], bool)
        info: list[Mapping[str, float]] = [{} for t in turns if t.terminated or t.truncated]
        view = self._view(slot, sources, alive, readings)
        return Rows(slot, first, terminated, truncated, view, rewards, team_reward, info), sources

    def _view(
        self, slot: np.ndarray, sources: np.ndarray, alive: np.ndarray, readings: View
    ) -> View:
        """What the seats of ``slot`` show: a new reading, their last one, or zeros if dead."""
        acts = sources >= 0
        view = {"alive": alive, "acts": acts}
        if 0 < np.count_nonzero(acts) == acts.size:  # the usual case: every seat has a new reading
            for name, table in self._latest.items():
                fresh = sources[:, -1] if name == "state" else sources
                table[slot] = view[name] = readings[name].take(fresh, axis=0)
            return view

        row, seat = acts.nonzero()
        fresh, owner, dead = sources[row, seat], slot[row], ~alive
        for name, table in self._latest.items():
            if len(fresh):
                table[owner if name == "state" else (owner, seat)] = readings[name][fresh]
            view[name] = table[slot]
            if name != "state":
                view[name][dead] = self._layout.idle_mask if name == "avail_actions" else 0
        return view
