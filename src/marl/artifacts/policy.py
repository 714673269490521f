"""A trained team, from a checkpoint alone."""

from pathlib import Path

import numpy as np
import torch

from marl.artifacts.checkpoint import Checkpoint, find_checkpoint
from marl.controllers.actor import Actor
from marl.controllers.base import Controller, Occasion
from marl.core.config.reader import Reader
from marl.core.config.run import ControllerChoice
from marl.core.config.sources import from_values
from marl.envs.contract import Actions, Rows


def load_controller(checkpoint: Checkpoint) -> Controller:
    """The checkpoint's controller, on the CPU. No environment is imported or started."""
    entries = from_values(checkpoint.config, "in the checkpoint", by_user=False)
    with torch.random.fork_rng(devices=[]):  # its first weights must not use up a run's stream
        controller = Reader(entries).read(ControllerChoice).mac.build(checkpoint.spec)
    weights = checkpoint.read("learner")
    with checkpoint.fitting():
        controller.load_state_dict(weights["mac"])
    return controller.requires_grad_(False)


class CheckpointPlayer:
    """Plays a checkpoint's team as in a test, in any number of slots: a ``RowPolicy``."""

    def __init__(self, path: Path, seed: int = 0) -> None:
        checkpoint = find_checkpoint(path)
        self.spec = checkpoint.spec
        self._actor = Actor(load_controller(checkpoint))
        self._occasion = Occasion("test", checkpoint.t_env, np.random.default_rng(seed))

    def answer(self, rows: Rows) -> Actions:
        return self._actor.decide(rows, self._occasion).actions
