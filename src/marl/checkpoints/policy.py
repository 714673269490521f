"""A trained team, from a checkpoint alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from marl.checkpoints.allowance import NoLargerThan
from marl.checkpoints.checkpoint import Checkpoint, find_checkpoint
from marl.checkpoints.inputs import InputError, counted_in, team_view
from marl.checkpoints.resizing import differ_only_in_counts, is_over_entities, resized
from marl.config.reader import Reader
from marl.config.run import ControllerChoice
from marl.config.sources import CHECKPOINT, from_values
from marl.controllers.actor import Actor
from marl.controllers.base import Controller, Memory, Situation
from marl.core import holdings
from marl.core.attributes import ATTRIBUTES, of_controller
from marl.core.errors import CheckpointError
from marl.core.held import name_of
from marl.core.specs import EnvSpec
from marl.core.teams import Team
from marl.envs.contract import Actions, Rows, View
from marl.runners.arena import Player


def load_controller(checkpoint: Checkpoint) -> Controller:
    """The checkpoint's controller, on the CPU. No environment is imported or started."""
    entries = from_values(checkpoint.config, CHECKPOINT, by_user=False)
    mac = Reader(entries).read(ControllerChoice).mac
    weights = checkpoint.read("learner")
    # Its first weights must not use up a run's random stream.
    with checkpoint.fitting(), torch.random.fork_rng(devices=[]):
        with NoLargerThan(weights["mac"]):
            controller = mac.build(checkpoint.spec)
        controller.load_state_dict(weights["mac"])
        of_controller(controller).load(weights.get(ATTRIBUTES, {}), ["mac"])
    for network in holdings.networks({"mac": controller}).values():
        network.requires_grad_(False).eval()
    return controller


def require_playable(checkpoint: Checkpoint, spec: EnvSpec) -> None:
    """As ``require_spec``, for a test: a team over entities may play at other sizes."""
    if spec != checkpoint.spec and differ_only_in_counts(spec, checkpoint.spec):
        checkpoint = resized(checkpoint, load_controller(checkpoint), spec)
    checkpoint.require_spec(spec)


class CheckpointPlayer:
    """Plays a checkpoint's team as in a test, in any number of slots: a ``RowPolicy``."""

    def __init__(self, path: Path, seed: int = 0) -> None:
        checkpoint = find_checkpoint(path)
        self.spec = checkpoint.spec
        self._actor = Actor(load_controller(checkpoint))
        self._situation = Situation("test", checkpoint.t_env, np.random.default_rng(seed))

    def answer(self, rows: Rows) -> Actions:
        return self._actor.decide(rows, self._situation).actions


def players_of(checkpoint: Checkpoint, teams: Sequence[Team]) -> dict[str, Player]:
    """Its policies, for the behaviours that they fit: by name, or else by their sizes."""
    held = {name: checkpoint.of(name) for name in checkpoint.behaviours} or {"": checkpoint}
    players = {}
    for team in teams:
        fitting = [
            n for n, own in held.items() if replace(own.spec, state=team.spec.state) == team.spec
        ]
        if team.behaviour in held:
            fitting = [name for name in fitting if name == team.behaviour]
        if fitting and team.behaviour not in players:
            own = held[fitting[0]]
            players[team.behaviour] = Player(load_controller(own), "test", own.t_env)
    if not players:
        played = "; ".join(f"{team.name} has {team.spec}" for team in teams)
        raise CheckpointError(f"{checkpoint.path} was trained on {checkpoint.spec}, but {played}.")
    return players


def act_once(
    controller: Controller, view: View, memory: Memory, situation: Situation
) -> tuple[Actions, Memory]:
    """One team's step: ``view`` and the actions have no row axis, and the memory has one row."""
    rows = {name: array[None] for name, array in view.items()}
    with torch.no_grad():
        decision, memory = controller.act(rows, memory, situation)
    return Actions(decision.actions.discrete[0], decision.actions.continuous[0]), memory


class Policy:
    """One trained team, which acts as it does in tests. ``spec`` gives its sizes.

    A team of ``agent=entity`` takes its sizes from the first observation of each episode.
    """

    def __init__(self, checkpoint: Checkpoint, seed: int = 0) -> None:
        self.spec, self._checkpoint = checkpoint.spec, checkpoint
        self._controller = load_controller(checkpoint)
        self._situation = Situation("test", checkpoint.t_env, np.random.default_rng(seed))
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far."""
        self._memory, self._has_begun = self._controller.initial_state(1), False

    def act(
        self,
        obs: ArrayLike | Mapping[str, ArrayLike],
        avail_actions: ArrayLike | None = None,
        *,
        alive: ArrayLike | None = None,
        acts: ArrayLike | None = None,
    ) -> Actions:
        """``discrete`` ``[A, branches]`` and ``continuous`` ``[A, size]`` for the A agents.

        ``obs`` is ``[A, ...]``, or with several sensors a mapping from their names.
        ``avail_actions`` ``[A, choices]``, ``alive`` ``[A]`` and ``acts`` ``[A]`` (decides now)
        are all true by default. The entries of an agent that does not act mean nothing.
        """
        spec = counted_in(obs, self.spec) if is_over_entities(self._controller) else self.spec
        view = team_view(spec, obs, avail_actions, alive, acts)
        if spec != self.spec:
            self._resize(spec)
        actions, self._memory = act_once(self._controller, view, self._memory, self._situation)
        self._has_begun = True
        return actions

    def _resize(self, spec: EnvSpec) -> None:
        if self._has_begun:
            raise InputError(
                "The numbers of agents and entities can't change within an episode. Pad with "
                "zeros, or call reset() to begin another."
            )
        spec = replace(spec, state=())  # whose size is unknown here
        self._controller = load_controller(resized(self._checkpoint, self._controller, spec))
        self.spec = spec
        self.reset()


def load_policy(
    checkpoint: str | Path, load_step: int | Literal["best"] = 0, *, seed: int = 0, **parts: type
) -> Policy:
    """The team in a run's model folder: its latest step (0), the nearest to a step, or the best.

    ``seed`` matters only to a team whose tests are not greedy. ``parts``, such as
    ``agent=MyAgent``, give again the classes that can't be imported.
    """
    if load_step != "best" and not (isinstance(load_step, int | np.integer) and load_step >= 0):
        raise CheckpointError(f"load_step must be 0 (the latest), a step or 'best': {load_step!r}.")
    found = find_checkpoint(Path(checkpoint).expanduser(), load_step)
    for key, part in parts.items():
        if key not in found.config or not callable(part):
            raise CheckpointError(f"load_policy takes classes for a run's parts, not {key}={part}.")
        found = replace(found, config=found.config | {key: name_of(part)})
    return Policy(found, seed)
