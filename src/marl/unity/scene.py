"""One running scene: the team in training, and whoever else plays in it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from marl.core.errors import EnvError, SettingError, nearest
from marl.envs.contract import Actions, EnvContext, Rows
from marl.unity import wire
from marl.unity.behaviour import Behaviour
from marl.unity.channels import Channels
from marl.unity.layout import Layout
from marl.unity.link import Link
from marl.unity.others import Others, find_all
from marl.unity.seating import Key, team_key
from marl.unity.settings import UnitySettings, behaviour_names
from marl.unity.side import Sent, Side, join_rows, take_rows

logger = logging.getLogger(__name__)

_MOST_MESSAGES_TO_APPEAR = 1000  # so that a misspelt behaviour does not cost the whole time-out


class Scene:
    """Call ``connect`` and ``discover``, then ``send`` and ``receive`` in turn.

    Slots are numbered within the scene.
    """

    side: Side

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

    def discover(self) -> Rows:
        """Play at random until every behaviour of the team has decided. Returns the first rows."""
        settings = self._settings
        independent = settings.ungrouped == "independent"
        deadline = time.monotonic() + self.link.timeout
        sent = self._receive()
        teams: dict[Key, set[int]] = defaultdict(set)
        size, played = 0, False
        for _ in range(_MOST_MESSAGES_TO_APPEAR):
            names = self._names()
            own = [part for part in sent if any(map(part[0].is_called, names))]
            for agent in (agent for _, agents in own for agent in agents):
                members = teams[team_key(agent, independent)]
                (members.discard if agent.done else members.add)(agent.id)
            size = max([size, *map(len, teams.values())])
            found = find_all(names, self._behaviours.values())
            if (found and any(teams.values())) or time.monotonic() > deadline:
                break
            played |= any(teams.values())
            message = wire.Message()
            rl_input = message.unity_input.rl_input
            self._others.act_at_random(own, rl_input)
            self._others.answer([part for part in sent if part not in own], rl_input)
            self._send(message, wire.STEP)
            sent = self._receive()
        if not (found and size):
            raise self._missing(names)

        if independent and len(teams) > 1 and all(alone for alone, _ in teams):
            logger.warning(
                "The scene's %d agents are in no group, so each plays its own episodes. "
                "If they are one team, set env_args.ungrouped=team.",
                len(teams),
            )
        layout = Layout(found, settings.state_sensor)
        layout.check(settings.state_sensor)
        self.side = Side(names, layout, settings.team_size or size, independent)
        return self.restart() if played else self._read(sent)

    def restart(self) -> Rows:
        """Reset the scene. Its open episodes are dropped, since Unity does not end them."""
        self.side.seating.abandon()
        self._others.abandon()
        self._send(wire.Message(), wire.RESET)
        return self._read(self._receive())

    def send(self, actions: Actions) -> None:
        message = wire.Message()
        rl_input = message.unity_input.rl_input
        self.side.answer(actions, rl_input)
        if self._unplayed:
            with self._explained():
                self._others.answer(self._unplayed, rl_input)
        self._send(message, wire.STEP)

    def receive(self) -> Rows:
        rows = self._read(self._receive())
        if self._settings.hard_reset and rows.n_ended:
            return join_rows([take_rows(rows, slice(rows.n_ended), rows.info), self.restart()])
        return rows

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

    def _read(self, sent: Sent) -> Rows:
        side = self.side
        with self._explained():
            self._unplayed = [part for part in sent if not side.plays(part[0])]
            rows = side.read([part for part in sent if side.plays(part[0])])
        if self._settings.hard_reset and side.seating.n_slots > 1:
            raise SettingError(
                "env_args.hard_reset",
                f"a reset restarts the whole scene, and this one has {side.seating.n_slots} areas. "
                "Build it with one, and run several builds with batch_size_run.",
            )
        if side.ended:
            stats = dict(zip(side.ended, self.channels.claim_stats(len(side.ended)), strict=True))
            rows.info = [stats[slot] for slot in sorted(stats)]
        return rows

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
                "to train, or several with commas to join them into one team.",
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
