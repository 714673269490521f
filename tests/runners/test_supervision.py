"""Supervision under the runners that play in the learner's process."""

import sys

import psutil
import pytest

from marl.core.collection import Demand
from marl.core.errors import ConfigError, EnvError
from marl.envs.workers.supervision import SupervisionSettings, Supervisor
from tests.runners.faulty import FAULTY, LEARN, assert_nothing_left, noted, seed_of
from tests.running import QUIET, ROOT, Run, collect, parts_of, run_main

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def test_pauses_double_up_to_a_minute_and_an_episode_ends_the_streak():
    pauses = []
    supervisor = Supervisor(SupervisionSettings(max_restarts=10), sleep=pauses.append)
    supervisor.failed(EnvError("once"))
    supervisor.finished(1)
    for _ in range(10):
        supervisor.failed(EnvError("again"))
        supervisor.finished(0)
    assert pauses == [0, 0, 0.5, 1, 2, 4, 8, 16, 32, 60, 60]
    with pytest.raises(EnvError, match=r"at last\nIt has failed 11 times in a row \(max_restarts"):
        supervisor.failed(EnvError("at last"))
    assert supervisor.restarts == 11


def test_a_wrong_setting_is_not_tried_again():
    with pytest.raises(ConfigError, match="no such map"):
        Supervisor(SupervisionSettings()).failed(ConfigError("no such map"))


def test_by_default_the_ordinary_runner_stops_and_names_the_key(tmp_path):
    with pytest.raises(RuntimeError, match="fell over") as caught:
        Run(f"{LEARN} {FAULTY} env_args.faults=[raise] env_args.chance=1", tmp_path)
    assert "max_restarts" in caught.value.__notes__[0]


def test_broken_episodes_are_dropped_and_parameters_outlive_a_restart(tmp_path, caplog):
    faults = f"env_args.faults=[raise] env_args.chance=0.03 env_args.folder={tmp_path}"
    with parts_of(f"{LEARN} {FAULTY} {faults} batch_size_run=3 max_restarts=5") as parts:
        parts.runner.sync({"level": 2.0})
        episodes = collect(parts, 200)
        restarts = parts.runner.collect(Demand(), 0).totals["restarts"]
    broken = {int(fault.split("-")[1]) for fault in noted(tmp_path, "fault")}
    seeds = {seed_of(episode) for episode in episodes}
    assert len(seeds) == 200 and not seeds & broken and restarts == len(broken) > 2
    assert all((episode.rows["state"][:, 3] == 2).all() for episode in episodes)
    assert caplog.text.count("RuntimeError: the simulator fell over") == restarts


def test_recycling_rebuilds_without_a_failure_and_spares_a_test():
    with parts_of(f"{LEARN} {FAULTY} batch_size_run=1 recycle_after=3") as parts:
        runner, lives = parts.runner, []
        for _ in range(7):
            collected = runner.collect(Demand(), 0)
            lives.append(runner._train_env.inner)
        assert [lives.index(life) for life in lives] == [0, 0, 0, 3, 3, 3, 6]
        assert not collected.totals
        first = runner._test_env.inner
        runner.test(5, 0)
        assert runner._test_env.inner is first
        runner.test(1, 0)
        assert runner._test_env.inner is not first


@posix
def test_training_in_workers_survives_every_kind_of_fault(tmp_path, caplog):
    kinds = {"raise", "hang", "freeze", "segfault"}
    words = (
        f"{LEARN} {FAULTY} runner=parallel n_workers=1 batch_size_run=2 actor_timeout=3 t_max=1500 "
        f"env_args.faults=[{','.join(sorted(kinds))}] env_args.chance=0.05 env_args.litter=True "
        f"env_args.folder={tmp_path} env_args.once=True test_nepisode=8"
    )
    run = Run(words, tmp_path / "results")
    faults = [fault.split("-")[0] for fault in noted(tmp_path, "fault")]
    assert set(faults) == kinds and run.latest["restarts"] >= 1
    assert run.latest["test_return_mean"] > 0.9
    assert "made no progress in 3 s (actor_timeout)" in caplog.text
    assert "died (SIGSEGV)" in caplog.text and caplog.text.count("faulty.py") >= 3
    assert_nothing_left(tmp_path)


def test_a_killed_unity_player_is_started_again_on_request(caplog):
    with parts_of("config=qmix env=unity max_restarts=1") as parts:
        collect(parts, 1)
        player = parts.runner._train_env.inner.scenes[0].link.process
        psutil.Process(player.pid).kill()
        assert len(collect(parts, 16)) == 16 and parts.runner.restarts == 1
    assert "The Unity player" in caplog.text


def test_a_failure_that_was_survived_is_in_the_runs_own_log(tmp_path):
    faults = "env_args.faults=[raise] env_args.chance=0.1 max_restarts=9 batch_size_run=1"
    words = f"with {LEARN} {FAULTY} {QUIET} {faults} t_max=40 local_results_path={tmp_path}"
    assert not run_main(words, ROOT).returncode
    log = (tmp_path / "sacred/1/cout.txt").read_text(encoding="utf-8")
    assert "RuntimeError: the simulator fell over\nRestarting it" in log
