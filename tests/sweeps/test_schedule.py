"""The scheduler's decisions, over stand-ins for processes."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from marl.sweeps import schedule
from marl.sweeps.pool import LocalPool, Pool
from marl.sweeps.process import EXIT_TAKEN, Launch
from marl.sweeps.progress import Progress
from marl.sweeps.trial import Trial, TrialFolder


class ScriptedPool(Pool):
    """At each look the oldest trial ends, with the next of ``endings`` or else with 0."""

    def __init__(self, cores, endings=(), at_look=lambda: None):
        self.n_cores, self.endings, self.at_look = cores, list(endings), at_look
        self.busy, self.started = {}, []

    def cores(self):
        return self.n_cores

    def start(self, trial, launch, cores, at_once):
        self.busy[trial] = cores
        self.started.append((trial.index, sum(self.busy.values())))

    def ended(self):
        self.at_look()
        for trial in self.busy:
            del self.busy[trial]
            return {trial: self.endings.pop(0) if self.endings else 0}
        return {}

    def close(self):
        pass


@pytest.fixture
def trials(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "POLL_SECONDS", 0)
    common = {"n_threads": 1, "use_cuda": True}
    return lambda *each: [
        Trial(index, "", common | values, TrialFolder(tmp_path / str(index)))
        for index, values in enumerate(each)
    ]


def run(trials, pool, cores_per_trial=None):
    sweep = schedule.Schedule(trials, pool, Progress(0, len(trials)), cores_per_trial)
    sweep.run()
    return {trial.index: cause for trial, cause in sweep.failed.items()}


def test_cores_are_filled_and_exceeded_only_by_a_trial_that_is_alone(trials):
    pool = ScriptedPool(4)
    run(trials({}, {"n_threads": 2}, {}, {"n_actors": 2}, {"n_threads": 9}, {}), pool)
    assert pool.started == [(0, 1), (1, 3), (2, 4), (3, 4), (4, 9), (5, 1)]


def test_cores_per_trial(trials):
    pool = ScriptedPool(7)
    run(trials({}, {}, {}), pool, cores_per_trial=3)
    assert pool.started == [(0, 3), (1, 6), (2, 6)]


def test_workers_share_the_cores(trials):
    both = trials(*[{"n_workers": None, "batch_size_run": 8}] * 2)
    run(both, ScriptedPool(6))
    assert [json.loads(t.folder.settings.read_text())["n_workers"] for t in both] == [3, 3]


def test_failures_are_explained_and_a_lost_race_is_none(trials):
    pool = ScriptedPool(1, [-11, EXIT_TAKEN, 3, "its machine is gone."])
    failed = run(trials({}, {}, {}, {}), pool)
    assert failed == {0: "ended by SIGSEGV.", 2: "exit status 3.", 3: "its machine is gone."}
    assert [index for index, _ in pool.started] == [0, 1, 2, 3, 1]


@pytest.mark.parametrize(("status", "started"), [("COMPLETED", [1]), ("INTERRUPTED", [1, 0])])
def test_a_trial_that_runs_elsewhere_waits_for_how_that_ends(trials, status, started):
    taken, free = trials({}, {})
    taken.folder.write_settings(taken.values)
    lock, looks = taken.folder.lock(), iter(range(1000))
    lock.acquire()

    def at_look():
        if next(looks) == 5:
            assert taken.folder.state() == "running"
            (record := taken.folder.path / "sacred" / "1").mkdir(parents=True)
            (record / "run.json").write_text(json.dumps({"status": status}))
            lock.release()

    pool = ScriptedPool(2, at_look=at_look)
    assert not run([taken, free], pool)
    assert [index for index, _ in pool.started] == started


@pytest.fixture
def nursery(monkeypatch):
    """Notes each trial's variables in ``given``. Those whose numbers are in ``over`` have ended."""

    def start(folder, variables):
        number = len(stand_in.given)
        stand_in.given.append(variables)
        return lambda: 0 if number in stand_in.over else None

    stand_in = SimpleNamespace(given=[], over=set(), start=start)
    monkeypatch.setattr(LocalPool, "_nursery_for", lambda *_: stand_in)
    return stand_in


def test_each_trial_gets_the_least_busy_gpu(trials, nursery):
    pool = LocalPool(8, ["4", "7"], print)
    for trial in trials({}, {}, {"use_cuda": False}, {}, {}, {}, {}):
        if trial.index == 5:
            nursery.over |= {0, 4}
            assert len(pool.ended()) == 2
        pool.start(trial, Launch(trial.folder, 1, Path()), 1, 8)
    given = [variables.get("CUDA_VISIBLE_DEVICES") for variables in nursery.given]
    assert given == ["4", "7", None, "7", "4", "4", "4"]


@pytest.mark.parametrize(("cores", "own", "threads"), [(4, "", "2"), (3, "", None), (4, "1", None)])
def test_spare_cores_go_to_the_updates(trials, nursery, monkeypatch, cores, own, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", own)
    (trial,) = trials({})
    LocalPool(cores, [], print).start(trial, Launch(trial.folder, 1, Path()), 1, 2)
    assert nursery.given[0].get("OMP_NUM_THREADS") == threads
