"""One running scene: the teams in training, and whoever else plays in it."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from marl.core.errors import EnvError, SettingError, nearest
from marl.core.teams import behaviour_key, side_of
from marl.envs.contract import Actions, EnvContext, Rows
from marl.envs.rows import join_rows, take_rows
from marl.unity import wire
from marl.unity.behaviour import Behaviour
from marl.unity.census import Census
from marl.unity.channels import Channels
from marl.unity.layout import Layout
from marl.unity.link import Link
from marl.unity.others import Others, find_all
from marl.unity.settings import UnitySettings, behaviour_names
from marl.unity.side import Sent, Side

_MOST_MESSAGES_TO_APPEAR = 1000  # so that a misspelt behaviour does not cost the whole time-out
_LEAST_MESSAGES_TO_APPEAR = 20  # where every team is wanted, since they may decide in turn


class Scene:
    """Call ``connect`` and ``discover``, then ``send`` and ``receive`` in turn.

    Each takes or returns an item for each of ``sides``, whose slots are numbered within the scene.
    """

    sides: list[Side]

    def __init__(self, link: Link, settings: UnitySettings, context: EnvContext, seed: int) -> None:
        self.link = link
        self.channels = Channels()
        self._settings, self._seed = settings, seed
        self._behaviours: dict[str, Behaviour] = {}
        self._brains: dict[str, Any] = {}  # declared, and waiting for a row to show their sensors
        self._others = Others(settings, context, seed)
        self._unplayed: Sent = []  # the last message's rows that are not the team's

    def connect(self, num_areas: int) -> None:
        settings = self._settings
        self.link.shake_hands(self._seed, num_areas)
        self.channels.engine.set_configuration_parameters(
            width=settings.width,
            height=settings.height,
            quality_level=settings.quality_level,
            time_scale=settings.learning_time_scale,
            target_frame_rate=settings.target_frame_rate,
            capture_frame_rate=settings.capture_frame_rate,
        )
        self._send(wire.Message(), wire.RESET)

    def discover(self, apart: bool = False, expected: Collection[str] = ()) -> list[Rows]:
        """Play at random until the behaviours to train have decided. Returns the first rows.

        ``apart`` makes a side of each team, and waits for the ``expected`` behaviours too.
        """
        settings, census = self._settings, Census(self._settings.ungrouped == "independent")
        deadline = time.monotonic() + self.link.timeout
        sent, played = self._receive(), False
        for n_messages in range(_MOST_MESSAGES_TO_APPEAR):
            names = self._teams() if apart else self._names()
            own = [part for part in sent if any(map(part[0].is_called, names))]
            census.count(own)
            found = find_all(names, self._behaviours.values())
            is_complete = bool(found) and census.is_playing
            if apart:
                is_complete &= len(names) > 1 and n_messages >= _LEAST_MESSAGES_TO_APPEAR
                is_complete &= {*expected} <= {*map(behaviour_key, self._behaviours)}
            if is_complete or time.monotonic() > deadline:
                break
            played |= census.is_playing
            message = wire.Message()
            rl_input = message.unity_input.rl_input
            self._others.act_at_random(own, rl_input)
            self._others.answer([part for part in sent if part not in own], rl_input)
            self._send(message, wire.STEP)
            sent = self._receive()
        asked = behaviour_names(settings.behaviour) if settings.behaviour else []
        if not (
            found and census.largest and (not asked or find_all(asked, self._behaviours.values()))
        ):
            raise self._missing(asked or names)

        census.warn_of_loners()
        if apart:
            self.sides = [self._side([b.name], [b], census.largest_like(b.name)) for b in found]
        else:
            census.check_opponents(names)
            self.sides = [self._side(names, found, census.largest)]
        return self.restart() if played else self._read(sent)

    def restart(self) -> list[Rows]:
        """Reset the scene. Its open episodes are dropped, since Unity does not end them."""
        for side in self.sides:
            side.seating.abandon()
        self._others.abandon()
        self._send(wire.Message(), wire.RESET)
        return self._read(self._receive())

    def send(self, actions: Sequence[Actions]) -> None:
        message = wire.Message()
        rl_input = message.unity_input.rl_input
        for side, own in zip(self.sides, actions, strict=True):
            side.answer(own, rl_input)
        if self._unplayed:
            with self._explained():
                self._others.answer(self._unplayed, rl_input)
        self._send(message, wire.STEP)

    def receive(self) -> list[Rows]:
        reports = self._read(self._receive())
        if self._settings.hard_reset and any(rows.n_ended for rows in reports):
            endings = [take_rows(rows, slice(rows.n_ended), rows.info) for rows in reports]
            return [join_rows(both) for both in zip(endings, self.restart(), strict=True)]
        return reports

    def _side(self, names: list[str], behaviours: list[Behaviour], size: int) -> Side:
        settings = self._settings
        layout = Layout(behaviours, settings.state_sensor)
        layout.check(settings.state_sensor)
        layout.take_targets_from(settings.target_sensor)
        return Side(names, layout, settings.team_size or size, settings.ungrouped == "independent")

    def _send(self, message: Any, command: int) -> None:
        rl_input = message.unity_input.rl_input
        rl_input.command, rl_input.side_channel = command, self.channels.outgoing()
        self.link.send(message)

    def _receive(self) -> Sent:
        output = self.link.receive()
        for brain in output.rl_initialization_output.brain_parameters:
            self._brains[brain.brain_name] = brain
        with self._explained():
            self.channels.read(output.rl_output.side_channel)
            infos = output.rl_output.agentInfos
            rows = [(name, list(infos[name].value)) for name in sorted(infos)]
            return [(self._behaviour(name, agents[0]), agents) for name, agents in rows if agents]

    def _behaviour(self, name: str, agent: Any) -> Behaviour:
        if name not in self._behaviours:
            if name not in self._brains:
                raise EnvError(f"Unity sent agents of '{name}' without declaring that behaviour.")
            channels_first = wire.channels_come_first(self.link.package_version)
            self._behaviours[name] = Behaviour.declared(self._brains[name], agent, channels_first)
        return self._behaviours[name]

    def _read(self, sent: Sent) -> list[Rows]:
        reports, self._unplayed = [], sent
        stats: list[dict[str, float]] = []
        for side in self.sides:
            with self._explained():
                rows = side.read([part for part in self._unplayed if side.plays(part[0])])
                self._unplayed = [part for part in self._unplayed if not side.plays(part[0])]
            if self._settings.hard_reset and (n_areas := side.seating.n_slots) > 1:
                raise SettingError(
                    "env_args.hard_reset",
                    f"a reset restarts the whole scene, and this one has {n_areas} areas. "
                    "Build it with one, and run several builds with batch_size_run.",
                )
            if side.ended:
                if len(stats) != len(side.ended):  # teams that end together share them
                    stats = self.channels.claim_stats(len(side.ended))
                by_slot = dict(zip(side.ended, stats, strict=True))
                rows.info = [by_slot[slot] for slot in sorted(by_slot)]
            reports.append(rows)
        return reports

    def _teams(self) -> list[str]:
        """The full names of those seen so far that the run is to play."""
        asked = self._settings.behaviour
        return sorted(
            (
                name
                for name, behaviour in self._behaviours.items()
                if not self._others.has_checkpoint(behaviour)
                and (asked is None or any(map(behaviour.is_called, behaviour_names(asked))))
            ),
            key=lambda name: (side_of(name), name),
        )

    def _names(self) -> list[str]:
        """The behaviours to train."""
        if self._settings.behaviour is not None:
            return behaviour_names(self._settings.behaviour)
        seen = self._behaviours
        names = [name for name in seen if not self._others.has_checkpoint(seen[name])]
        if len(seen) > 1 and len(names) != 1:
            raise SettingError(
                "env_args.behaviour",
                f"the scene has several behaviours: {', '.join(self._behaviours)}. Name the one "
                "to train, or several with commas to join them into one team. To train them all, "
                "set self_play=True if they are opponents, or else policy_per_behaviour=True.",
            )
        return names

    def _missing(self, names: Sequence[str]) -> Exception:
        seen = self._behaviours
        for name in names:
            if not find_all([name], seen.values()):
                return SettingError(
                    "env_args.behaviour",
                    f"no agent of '{name}' appeared; the scene has {', '.join(seen) or 'none'}."
                    + nearest(name, seen),
                )
        return self.link.error("No agent to train asked for a decision. Add a DecisionRequester.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Add the end of the player's log to a complaint about what it sent."""
        try:
            yield
        except EnvError as error:
            raise self.link.error(str(error)) from error
