import signal
import subprocess
import sys
from functools import partial
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
import psutil
import pytest

from marl.core.errors import EnvError
from marl.envs.factory import make_team
from marl.envs.workers import batch as module
from marl.envs.workers.batch import WorkerBatch
from tests.envs.playing import COUNTER, assert_same_reports, batch, part, play
from tests.envs.workers.troubled import start
from tests.waiting import eventually, gone

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def assert_nothing_left(folder):
    pids = [int(path.name[4:]) for path in folder.glob("pid-*")]
    assert len(pids) >= 4
    eventually(lambda: all(map(gone, pids)))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (COUNTER, {"frame_stack": 2}),
        ("gym", {"key": "lbforaging:Foraging-5x5-2p-1f-v3", "time_limit": 6}),
    ],
)
def test_rows_seeds_and_snapshots_are_those_of_one_process(name, settings):
    local = batch(name, 5, **settings)
    with WorkerBatch(partial(make_team, part(name, **settings)), 5, 2) as remote:
        assert remote.spec == local.spec
        reports = play(local, 20)
        assert_same_reports(play(remote, 20), reports)
        snapshot = local.snapshot()
        np.testing.assert_equal(remote.snapshot(), snapshot)
        play(remote, 3, seed=7)
        remote.restore(snapshot)
        assert_same_reports(play(remote, 20, 1, reports[-1]), play(local, 20, 1, reports[-1]))


def test_pictures_and_parameters_cross_over_and_closing_leaves_nothing(tmp_path, monkeypatch):
    names = []

    class Watched(SharedMemory):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            names.append(self.name)

    monkeypatch.setattr(module, "SharedMemory", Watched)
    with start(tmp_path, n_copies=3) as env:
        env.set_parameters({"bonus": np.float32(10)})
        rows = play(env, 1)[-1]
        np.testing.assert_array_equal(env.render(2), np.ones((2, 4, 3), np.uint8), strict=True)
        if sys.platform != "win32":  # no name is left even now, so no way of dying leaks it
            with pytest.raises(FileNotFoundError):
                SharedMemory(names[0])
    env.close()
    assert rows.team_reward.tolist() == [11] * 3
    assert len(list(tmp_path.glob("closed-*"))) == 3
    assert [path.name for path in tmp_path.glob("torch-*")] == ["torch-False"]
    assert_nothing_left(tmp_path)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise", r"(?s)In worker \d on \S+: Traceback.*troubled\.py.*ZeroDivisionError"),
        pytest.param("exit", r"Worker \d on \S+ died \(exit code 3\)", marks=posix),
        pytest.param("leave", r"Worker \d on \S+ dropped its connection and ended", marks=posix),
        pytest.param("crash", r"(?s)Worker \d on \S+ died \(SIGSEGV\).*troubled\.py", marks=posix),
    ],
)
def test_a_workers_failure_reaches_the_user(tmp_path, trouble, message):
    with pytest.raises(EnvError, match=message), start(tmp_path, trouble) as env:
        play(env, 1)
    assert_nothing_left(tmp_path)


def test_an_environment_that_cannot_be_built_says_why(tmp_path):
    with pytest.raises(EnvError, match="no such level"):
        start(tmp_path, "unbuildable")


@posix
@pytest.mark.parametrize(
    ("trouble", "how"), [("hang", "SIGINT"), ("hang", "SIGKILL"), ("", "SIGKILL")]
)
def test_nothing_outlives_its_parent(tmp_path, trouble, how):
    command = [sys.executable, "-m", "tests.envs.workers.troubled", str(tmp_path), trouble]
    with subprocess.Popen(
        command,
        cwd=Path(__file__).parents[3],
        stderr=subprocess.DEVNULL,
    ) as parent:
        try:
            eventually((tmp_path / "torch-False").exists)
            family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
            parent.send_signal(signal.Signals[how])
            parent.wait(120)
        finally:
            parent.kill()
    assert_nothing_left(tmp_path)
    eventually(lambda: all(map(gone, family)))
