"""The part of a run's start-up that is the same for all, done once before trials are forked."""

import gc
import importlib
from contextlib import suppress

from marl.core.garbage import uncollected

# None of them starts a thread or touches a GPU as it is imported.
_MODULES = (
    "marl.cli.train",
    "marl.experiment.calls",
    "marl.experiment.run",
    "marl.accel.attach",
    "torch._dynamo",  # torch's optimisers import it
    "git",  # Sacred imports it
    "tensorboard.compat.proto.event_pb2",
    "tensorboard.summary.writer.record_writer",
)


def prepare() -> None:
    with uncollected():
        for name in _MODULES:
            with suppress(Exception):  # a trial that needs it will say what is wrong
                importlib.import_module(name)
        with suppress(Exception):
            importlib.import_module("marl.accel.attach").present_fingerprints()  # they are cached
            importlib.import_module("marl.accel.cpu.ahead").load()
    gc.freeze()  # or each fork's collector would write to, and so copy, all that they share


def reseed() -> None:
    """In a fork. Or an environment that seeds nothing would play the same in every trial."""
    import numpy as np
    import torch

    np.random.seed()  # noqa: NPY002
    torch.default_generator.seed()
