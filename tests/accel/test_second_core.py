import subprocess
import sys
import threading
import weakref
from functools import partial

import numpy as np
import pytest
import torch

from marl.accel.cpu import second_core
from marl.accel.cpu.second_core import both
from tests.running import CHAOS, Run


@pytest.fixture
def two_cores(monkeypatch):
    """Whatever the machine has, and however short the jobs are."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(second_core, "given_cores", lambda: 2)
    monkeypatch.setattr("marl.accel.cpu.passes.WORTH_SPLITTING", 1)
    second_core.allow(True)
    yield
    second_core.allow(False)


@pytest.fixture
def posted(monkeypatch):
    """The jobs that have been offered to the second core."""
    jobs, post = [], second_core._board.post
    monkeypatch.setattr(second_core._board, "post", lambda job: jobs.append(job) or post(job))
    return jobs


def meet():
    """Returns only if two threads run its halves."""
    meeting = threading.Barrier(2, timeout=60)
    return sorted(both(meeting.wait, meeting.wait))


INTERRUPTED = """
import os, signal, threading, torch
from marl.accel.cpu import second_core
second_core._allowed = True
started, interrupted = threading.Event(), threading.Event()

def job():
    started.set()
    while not interrupted.wait(0.5):
        os.kill(os.getpid(), signal.SIGINT)
    for _ in range(200):
        torch.ones(200, 200) @ torch.ones(200, 200)
    print("finished")

def interrupt(*_):
    interrupted.set()
    raise KeyboardInterrupt

signal.signal(signal.SIGINT, interrupt)
try:
    second_core.both(started.wait, job)
except KeyboardInterrupt:
    pass
"""


@pytest.mark.skipif(sys.platform == "win32", reason="signals")
def test_after_ctrl_c_python_waits_for_the_running_job():
    """A thread that is cut off inside torch aborts the process."""
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, timeout=600)
    assert (ended.returncode, ended.stdout.strip()) == (0, b"finished")


@pytest.mark.usefixtures("two_cores")
class TestWithTwoCores:
    def test_the_jobs_overlap(self):
        assert meet() == [0, 1]

    def test_the_thread_of_a_short_job_goes_on_to_half_of_the_other(self):
        assert both(int, meet) == both(meet, int)[::-1] == (0, [0, 1])

    def test_jobs_that_split_again_and_again_all_end(self):
        def count(depth):
            half = partial(count, depth - 1)
            return sum(both(half, half)) if depth else 1

        assert count(8) == 256

    def test_a_finished_job_is_let_go_while_the_other_core_is_still_busy(self):
        meeting = threading.Barrier(2, timeout=60)

        def is_freed():
            meeting.wait()
            result = weakref.ref(both(int, partial(np.zeros, 1))[1])
            freed = result() is None
            meeting.wait()
            return freed

        assert both(is_freed, lambda: (meeting.wait(), meeting.wait()))[0]

    def test_omp_num_threads_1_keeps_to_one_core(self, monkeypatch, posted):
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        second_core.allow(True)
        assert both(int, str) == (0, "") and not posted

    def test_the_second_job_has_the_callers_grad_mode(self):
        meeting = threading.Barrier(2, timeout=60)
        for mode in (False, True):
            with torch.set_grad_enabled(mode):
                _, seen = both(meeting.wait, lambda: (meeting.wait(), torch.is_grad_enabled())[1])
            assert seen is mode

    @pytest.mark.parametrize("jobs", [(int, lambda: 1 / 0), (lambda: 1 / 0, int)])
    def test_either_jobs_error_is_raised_and_frees_the_core(self, jobs):
        with pytest.raises(ZeroDivisionError):
            both(*jobs)
        assert meet() == [0, 1]

    @pytest.mark.parametrize(
        "words",
        [
            "config=qmix",
            "config=qplex",
            "config=mappo n_minibatches=2 critic_use_rnn=True",
            "config=coma",
        ],
    )
    def test_a_run_is_the_same_bits_as_on_one_core(self, words, tmp_path, monkeypatch, posted):
        words += f" {CHAOS} t_max=400 batch_size=4 log_interval=100 save_model=False"
        on_two, count = Run(words, tmp_path), len(posted)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        assert Run(words, tmp_path).curves == on_two.curves
        assert len(posted) == count > 0
