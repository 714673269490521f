"""A command and its trials end quickly, and lose nothing that a plain exit would have written."""

import sys

import pytest

from tests.running import run_main

LEARNER = """
import atexit, ctypes, os, sys
from pathlib import Path

from marl import QLearner

class Noting(QLearner):
    notes = None

    def learn(self, batch, clock):
        if not clock.updates:
            atexit.register(lambda: print("once", file=open(f"handler-{os.getpid()}", "a")))
            if sys.platform == "linux":
                ctypes.CDLL(None).printf(b"said in C")
            if Path("leave-open").exists():
                Noting.notes = open(f"notes-{os.getpid()}", "w")
                Noting.notes.write("never closed")
        return super().learn(batch, clock)
"""
WORDS = "with config=vdn env=two_step learner=noting:Noting t_max=80 backend=torch use_cuda=False"


@pytest.mark.parametrize(
    ("which", "n_runs", "leaves_open"),
    [("seed=1", 1, True), ("seeds=1,2", 2, True), ("seeds=1,2", 2, False)],
)
def test_nothing_is_lost(which, n_runs, leaves_open, tmp_path):
    (tmp_path / "noting.py").write_text(LEARNER)
    if leaves_open:
        (tmp_path / "leave-open").touch()
    done = run_main(f"{WORDS} {which}", tmp_path)
    assert done.returncode == 0, done.stderr

    def texts(pattern):
        return [file.read_text() for file in tmp_path.glob(pattern)]

    assert texts("notes-*") == ["never closed"] * n_runs * leaves_open
    assert texts("handler-*") == ["once\n"] * n_runs
    if sys.platform == "linux":
        said = "".join([done.stdout, *texts("results/trials/*/log.txt")])
        assert said.count("said in C") == n_runs
