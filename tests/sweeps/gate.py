"""A task that stops at a known step, so that tests strike there however busy the machine is."""

import os
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.tasks import Cue, CueSettings
from tests.waiting import eventually, gone

GATE_STEP = 20  # of 8 copies: t_env is then past the checkpoint at 80
TINY = (
    "env=tests.sweeps.gate:Gate t_max=240 save_model_interval=80 log_interval=80 "
    "test_nepisode=2 batch_size=4 updates_per_episode=0.05 use_cuda=False use_tensorboard=False"
)


@dataclass(frozen=True)
class GateSettings(CueSettings):
    # Or "fail", "kill_parent", or "wait" until the working directory has a file `open`.
    at_gate: str = "pass"


class Gate(Cue):
    Settings = GateSettings
    n_steps = 0

    def advance(self, actions):
        self.n_steps += 1
        if self.n_steps == GATE_STEP and self.settings.at_gate == "fail":
            raise RuntimeError("the gate fell over")
        if self.n_steps == GATE_STEP and self.settings.at_gate == "wait":
            Path(f"waiting-{os.getpid()}").touch()
            eventually(Path("open").exists)
        if self.n_steps == GATE_STEP and self.settings.at_gate == "kill_parent":
            Path(f"killer-{os.getpid()}").touch()
            psutil.Process().parent().kill()
            os._exit(1)
        return super().advance(actions)


@contextmanager
def held_at_gate(words, folder):
    """A sweep, and its trial once that waits. Neither outlives the block."""
    sweep, family = subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True), []
    try:
        eventually(lambda: any(folder.glob("waiting-*")) or sweep.poll() is not None)
        (mark,) = folder.glob("waiting-*")
        mark.unlink()
        family = psutil.Process(sweep.pid).children(recursive=True)
        yield sweep, psutil.Process(int(mark.name.removeprefix("waiting-")))
    finally:
        sweep.kill()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        sweep.communicate()
        eventually(lambda: all(map(gone, family)))
