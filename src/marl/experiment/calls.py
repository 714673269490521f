"""A run in the caller's own process, for ``marl.train`` and ``marl.evaluate``."""

import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from marl.compat.pymarl_models import saved_config
from marl.config.keywords import from_keywords
from marl.config.resolve import resolve_layer
from marl.config.sources import Layer
from marl.core.errors import CheckpointError
from marl.experiment.callbacks import Callbacks
from marl.experiment.handle import Run
from marl.experiment.record import Recording

_TURN = threading.RLock()  # a callback may start a run of its own


def train_one(given: Layer, callbacks: Callbacks) -> Run:
    run = Run(callbacks)
    with _borrowed_process():
        resolved = resolve_layer(given, saved_config)
        Recording(follow=run._following).run(resolved)
    return run


def evaluate(checkpoint: str | os.PathLike[str], **settings: Any) -> dict[str, float]:
    """The test statistics, such as ``test_return_mean``, of a run or of a model folder."""
    if not (checkpoint and isinstance(checkpoint, str | os.PathLike)):
        raise CheckpointError(f"marl.evaluate takes a run or a model folder, not {checkpoint!r}.")
    if isinstance(checkpoint, Run):
        if not checkpoint.config["save_model"]:
            raise CheckpointError("This run has save_model=False, so it has no checkpoint to test.")
        settings.setdefault("local_results_path", checkpoint.config["local_results_path"])
    callbacks = Callbacks(settings.pop("callbacks", ()))
    keys = {k: v for k, v in settings.items() if v is not None or k not in ("config", "env")}
    given = from_keywords(dict(checkpoint_path=checkpoint, evaluate=True, **keys))
    return train_one(given, callbacks).metrics


@contextmanager
def _borrowed_process() -> Iterator[None]:
    """A run uses what the whole process shares. So runs take turns, and each puts it all back."""
    with ExitStack() as undo:
        if not _TURN.acquire(blocking=False):
            print("Waiting for the run in another thread to end.", file=sys.stderr)
            _TURN.acquire()
        undo.callback(_TURN.release)
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        undo.enter_context(torch.random.fork_rng(devices=gpus))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        # As in a new process, whatever the caller has chosen for tensors of its own.
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        yield
