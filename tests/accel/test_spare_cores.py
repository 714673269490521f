import subprocess
import sys
import threading
import weakref
from functools import partial

import numpy as np
import pytest
import torch

from marl.accel.cpu import doze, shares, spare_cores
from marl.accel.cpu.spare_cores import together
from tests.running import CHAOS, Run
from tests.waiting import eventually


@pytest.fixture
def two_cores(monkeypatch):
    """Whatever the machine has, and however short the jobs are."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(spare_cores, "given_cores", lambda: 2)
    monkeypatch.setattr("marl.accel.cpu.shares.WORTH_SPLITTING", 1)
    spare_cores.allow(True)
    yield
    spare_cores.allow(False)


@pytest.fixture
def posted(monkeypatch):
    """How many jobs were offered to other cores, each time."""
    counts, post = [], spare_cores._Board.post

    def counted(board, jobs):
        counts.append(len(jobs))
        post(board, jobs)

    monkeypatch.setattr(spare_cores._Board, "post", counted)
    return counts


def meet():
    """Returns only if two threads run its halves."""
    meeting = threading.Barrier(2, timeout=60)
    return sorted(together(meeting.wait, meeting.wait))


INTERRUPTED = """
import os, signal, threading, torch
from marl.accel.cpu import spare_cores
spare_cores._board = spare_cores._Board(1)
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
    spare_cores.together(started.wait, job)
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
        assert together(int, meet) == together(meet, int)[::-1] == [0, [0, 1]]

    def test_jobs_that_split_again_and_again_all_end(self):
        def count(depth):
            half = partial(count, depth - 1)
            return sum(together(half, half)) if depth else 1

        assert count(8) == 256

    def test_a_finished_job_is_let_go_while_the_other_core_is_still_busy(self):
        meeting = threading.Barrier(2, timeout=60)

        def is_freed():
            meeting.wait()
            result = weakref.ref(together(int, partial(np.zeros, 1))[1])
            freed = result() is None
            meeting.wait()
            return freed

        assert together(is_freed, lambda: (meeting.wait(), meeting.wait()))[0]

    def test_omp_num_threads_1_keeps_to_one_core(self, monkeypatch, posted):
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        spare_cores.allow(True)
        assert together(int, str) == [0, ""] and not posted

    def test_the_second_job_has_the_callers_grad_mode(self):
        meeting = threading.Barrier(2, timeout=60)
        for mode in (False, True):
            with torch.set_grad_enabled(mode):
                _, seen = together(
                    meeting.wait, lambda: (meeting.wait(), torch.is_grad_enabled())[1]
                )
            assert seen is mode

    @pytest.mark.parametrize("jobs", [(int, lambda: 1 / 0), (lambda: 1 / 0, int)])
    def test_either_jobs_error_is_raised_and_frees_the_core(self, jobs):
        with pytest.raises(ZeroDivisionError):
            together(*jobs)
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


@pytest.fixture
def five_cores(two_cores, monkeypatch):
    monkeypatch.setattr(spare_cores, "given_cores", lambda: 5)
    monkeypatch.setattr(shares, "WORK_OF_A_SHARE", 1)
    monkeypatch.setattr(shares, "FEWEST_SEQUENCES", 1)
    spare_cores.allow(True)


@pytest.mark.usefixtures("five_cores")
class TestWithFiveCores:
    def test_five_jobs_overlap(self):
        meeting = threading.Barrier(5, timeout=60)
        for _ in range(20):
            assert sorted(together(*[meeting.wait] * 5)) == [0, 1, 2, 3, 4]

    def test_results_are_in_the_order_of_the_jobs(self):
        assert together(*[partial(int, i) for i in range(40)]) == [*range(40)]

    def test_omp_num_threads_is_the_most_that_are_used(self, monkeypatch):
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        spare_cores.allow(True)
        meeting = threading.Barrier(3, timeout=60)
        threads = together(*[lambda: (meeting.wait(), threading.get_ident())[1]] * 30)
        assert len({*threads}) == 3

    @pytest.mark.parametrize("words", ["config=qmix", "config=mappo critic_use_rnn=True"])
    def test_a_run_is_the_same_bits_as_on_one_core(self, words, tmp_path, monkeypatch, posted):
        words += f" {CHAOS} t_max=400 batch_size=8 log_interval=100 save_model=False"
        on_five = Run(words, tmp_path)
        assert max(posted) >= 5
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        assert Run(words, tmp_path).curves == on_five.curves


@pytest.mark.parametrize(
    ("shape", "n_weights", "sizes"),
    [
        ((8, 1, 3), 30_000, [8]),  # too little work
        ((1, 5000, 9), 130_000, [1]),  # an episode is never cut
        ((33, 51, 2), 40_000, [16, 17]),
        ((20, 100, 5), 130_000, [5] * 4),  # six would be too narrow
        ((6400, 100, 5), 130_000, [200] * 32),
    ],
)
def test_shares_cover_the_episodes_evenly(shape, n_weights, sizes):
    parts = [range(shape[0])[cut] for cut in shares.shares_of(shape, n_weights)]
    assert [*map(len, parts)] == sizes
    assert [i for part in parts for i in part] == [*range(shape[0])]


@pytest.mark.skipif(sys.platform != "linux", reason="threads doze only there")
class TestDozing:
    def test_it_looks_again_at_each_piece_of_news_and_ends_with_what_it_awaits(self, monkeypatch):
        monkeypatch.setattr(doze, "DOZE_SECONDS", 1e4)
        news, looks = doze.News(), []
        news.tell()
        dozer = threading.Thread(
            target=news.doze_until, args=[lambda: looks.append(1) or len(looks) == 3], daemon=True
        )
        dozer.start()
        for count in (1, 2):
            eventually(lambda count=count: len(looks) == count)
            assert dozer.is_alive()
            news.tell()
        eventually(lambda: not dozer.is_alive())
        assert len(looks) == 3

    def test_without_news_it_ends_by_itself(self):
        (news := doze.News()).tell()
        dozer = threading.Thread(target=news.doze_until, args=[bool], daemon=True)
        dozer.start()
        eventually(lambda: not dozer.is_alive())
