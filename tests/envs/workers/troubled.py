"""An environment that goes wrong on request. Run as a module, it is a parent to be killed."""

import faulthandler
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from marl.envs.factory import make_team
from marl.envs.workers.batch import WorkerBatch
from tests.envs.playing import Counter, part, play


class Troubled(Counter):
    @dataclass(frozen=True)
    class Settings(Counter.Settings):
        trouble: str = ""
        folder: str = ""  # where it leaves a file for each thing that happens

    def __init__(self, settings):
        super().__init__(settings)
        if settings.trouble == "unbuildable":
            raise KeyError("no such level")
        self.child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)"])
        self.note(f"pid-{os.getpid()}")
        self.note(f"pid-{self.child.pid}")

    def step(self, actions):
        self.note(f"torch-{'torch' in sys.modules}")
        match self.settings.trouble:
            case "raise":
                return 1 / 0
            case "crash":
                faulthandler._sigsegv()
            case "exit":
                os._exit(3)
            case "leave":
                os._exit(0)
            case "hang":
                time.sleep(300)
        return super().step(actions)

    def close(self):
        self.note(f"closed-{self.child.pid}")

    def note(self, name):
        Path(self.settings.folder, name).touch()


def start(folder, trouble="", n_copies=2):
    chosen = part("tests.envs.workers.troubled:Troubled", trouble=trouble, folder=str(folder))
    return WorkerBatch(partial(make_team, chosen), n_copies, 2)


if __name__ == "__main__":
    with start(*sys.argv[1:]) as env:
        play(env, 1)
        time.sleep(300)
