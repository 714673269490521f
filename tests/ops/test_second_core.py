import random
import threading
from functools import partial

import numpy as np
import pytest
import torch

from marl.ops import second_core
from marl.ops.second_core import TRIAL_CALLS, Pair, both
from tests.running import CHAOS, Run

GENERATORS = partial(torch.rand, 1), np.random.rand, random.random


@pytest.fixture
def two_cores(monkeypatch):
    """Whatever the machine has, and however short the jobs are."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(second_core, "given_cores", lambda: 2)
    monkeypatch.setattr(second_core, "WORTHWHILE_SECONDS", -1)
    monkeypatch.setattr("marl.ops.passes.WORTH_SPLITTING", 1)
    second_core.allow(True)
    yield
    second_core.allow(False)


def on_two_threads(run=both, first=lambda: None):
    one, two = run(lambda: (first(), threading.get_ident())[1], threading.get_ident)
    return one != two


@pytest.mark.usefixtures("two_cores")
class TestWithTwoCores:
    def test_the_jobs_overlap(self):
        meeting = threading.Barrier(2, timeout=60)
        assert sorted(both(meeting.wait, meeting.wait)) == [0, 1]

    def test_a_job_that_splits_again_runs_its_halves_in_turn(self):
        assert both(on_two_threads, on_two_threads) == (False, False)

    def test_omp_num_threads_1_keeps_to_one_core(self, monkeypatch):
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        second_core.allow(True)
        assert not on_two_threads()

    def test_the_second_job_has_the_callers_grad_mode(self):
        with torch.no_grad():
            assert both(int, torch.is_grad_enabled)[1] is False
        assert both(int, torch.is_grad_enabled)[1] is True

    @pytest.mark.parametrize("jobs", [(int, lambda: 1 / 0), (lambda: 1 / 0, int)])
    def test_either_jobs_error_is_raised_and_frees_the_core(self, jobs):
        with pytest.raises(ZeroDivisionError):
            both(*jobs)
        assert on_two_threads()

    @pytest.mark.parametrize("draws", [None, *GENERATORS])
    def test_jobs_that_draw_random_numbers_stay_in_turn(self, draws):
        pair, job = Pair(), lambda: draws and draws()
        seen = [on_two_threads(pair, job) for _ in range(TRIAL_CALLS + 1)]
        assert seen == [False] * TRIAL_CALLS + [not draws]

    @pytest.mark.parametrize(
        "words", ["config=qmix", "config=mappo n_minibatches=2 critic_use_rnn=True", "config=coma"]
    )
    def test_a_run_is_the_same_bits_as_on_one_core(self, words, tmp_path, monkeypatch):
        words += f" {CHAOS} t_max=400 batch_size=4 log_interval=100 save_model=False"
        handed_over, submit = [], second_core._pool.submit
        monkeypatch.setattr(
            second_core._pool, "submit", lambda *job: handed_over.append(1) or submit(*job)
        )
        on_two, count = Run(words, tmp_path), len(handed_over)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        assert Run(words, tmp_path).curves == on_two.curves
        assert len(handed_over) == count > 0
