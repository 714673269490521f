"""The players that run in this process: a checkpoint, a user's function, and chance."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from marl.checkpoints.checkpoint import Checkpoint, find_checkpoint
from marl.checkpoints.inputs import InputError, shaped
from marl.core.errors import ConfigError
from marl.core.registry import import_object
from marl.deploy.protocol import Player, Reply, Turn, refuse_text
from marl.envs.random_play import random_actions


def play_at_random(turn: Turn) -> Reply:
    rng = np.random.default_rng(turn.seed)
    return random_actions(turn.actions, turn.avail_actions, rng)._asdict()


class TrainedPlayer:
    """Plays as in a test. Its memory is the controller's, with an array per name."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        from marl.checkpoints.policy import load_controller  # the other players need no torch

        self.checkpoint = checkpoint
        self._controller = load_controller(checkpoint)
        self._blank = self._controller.initial_state(1)

    def warm_up(self) -> None:
        """The first turn compiles or loads kernels, for longer than a client may wait."""
        spec = self.checkpoint.spec
        view = {name: np.ones(*layout) for name, layout in spec.view_layout().items()}
        self(Turn.of(view, spec))

    def __call__(self, turn: Turn) -> Reply:
        from marl.checkpoints.policy import act_once
        from marl.controllers.base import Situation

        memory = self._blank if turn.memory is None else self._recalled(turn.memory)
        situation = Situation("test", self.checkpoint.t_env, np.random.default_rng(turn.seed))
        try:
            actions, memory = act_once(self._controller, turn.view(), memory, situation)
        except (IndexError, RuntimeError) as error:  # as for a role that does not exist
            if turn.memory is None:
                raise
            raise InputError(f"This policy can't use 'memory': {error}") from error
        kept = {name: tensor[0].numpy() for name, tensor in memory.items()}
        if not all(np.isfinite(array).all() for array in (actions.continuous, *kept.values())):
            raise InputError("The inputs are so large that the network's outputs are not finite.")
        return {**actions._asdict(), "memory": kept}

    def _recalled(self, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict) or set(given) != set(self._blank):
            raise InputError("'memory' must be null, or that of this policy's last reply.")
        refuse_text({f"memory.{name}": value for name, value in given.items()})
        memory = {}
        for name, blank in self._blank.items():
            array = shaped(given[name], f"memory.{name}", blank.shape[1:], blank.numpy().dtype)
            memory[name] = blank.new_tensor(array)[None]
        return memory


def local_player(name: str, load_step: int | Literal["best"] = 0) -> Player:
    """``name`` is ``random``, an import path (``module:function``) or a checkpoint's folder."""
    if name == "random":
        return play_at_random
    path = Path(name).expanduser()
    if ":" not in name or path.drive or path.exists():
        return TrainedPlayer(find_checkpoint(path, load_step))
    player = import_object(name)
    if not callable(player) or isinstance(player, type):
        raise ConfigError(f"'{name}' must be a function, or an object that can be called.")
    return player
