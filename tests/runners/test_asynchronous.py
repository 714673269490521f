import multiprocessing
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from math import inf

import psutil
import pytest
import torch

from marl.core.batch import EpisodeBatch
from marl.core.collection import Demand
from marl.core.errors import ConfigError, EnvError
from marl.learners.feeds.replay import ReplayFeed
from marl.runners.actors.body import ActorBody
from marl.runners.actors.transports import InProcess
from marl.runners.asynchronous import AsyncRunner
from tests.runners.faulty import FAULTY, LEARN, assert_nothing_left, noted, seed_of
from tests.running import CHAOS, CUE, PRESETS, ROOT, Run, collect, command, parts_of
from tests.waiting import eventually, gone

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
DEBUG = "runner=async debug_actors=True n_actors=2"


@pytest.fixture
def in_threads(monkeypatch):
    """Actors that run side by side as usual, but spare a process each."""
    monkeypatch.setattr(AsyncRunner, "launch", staticmethod(InProcess))


@posix
def test_training_survives_faults_and_stores_each_whole_episode_once(tmp_path, caplog, monkeypatch):
    stored, store = [], ReplayFeed.store

    def store_and_kill(feed, collected):
        stored.extend(map(seed_of, collected.episodes))
        if len(stored) == 1 and collected.episodes:
            pids = map(int, noted(tmp_path, "pid"))
            actors = [p for p in multiprocessing.active_children() if p.name == "actor 0"]
            assert actors[0].pid in pids
            actors[0].kill()
        return store(feed, collected)

    monkeypatch.setattr(ReplayFeed, "store", store_and_kill)
    run = Run(
        f"{LEARN} {FAULTY} runner=async n_actors=1 batch_size_run=1 actor_timeout=5 t_max=1500 "
        "env_args.faults=[raise,hang,segfault] env_args.chance=0.05 env_args.litter=True "
        f"env_args.only_in=actor env_args.folder={tmp_path} env_args.once=True",
        tmp_path / "results",
    )
    faults = dict(fault.split("-")[::-1] for fault in noted(tmp_path, "fault"))
    assert len(set(stored)) == len(stored) == run.latest["episode"]
    assert not set(stored) & set(map(int, faults))
    assert set(faults.values()) == {"raise", "hang", "segfault"}
    assert run.latest["restarts"] >= 4 and run.latest["test_return_mean"] > 0.9
    assert run.latest["updates"] == len(stored) - 15  # one each, from the first full batch on
    assert f"Actor 0 on {socket.gethostname()} died (SIGKILL)" in caplog.text
    for name in ("queue_size", "policy_lag", "actor_0_return", "actor_0_steps_per_second"):
        assert run.latest[name] >= 0
    assert 0 <= run.latest["actor_idle"] <= 1 and 0 < run.latest["learner_idle"] <= 1
    assert_nothing_left(tmp_path)


def test_an_environment_that_always_fails_ends_the_run_with_its_own_error(tmp_path, caplog):
    faults = "env_args.faults=[raise] env_args.chance=1 env_args.only_in=actor"
    words = f"{LEARN} {FAULTY} {faults} runner=async n_actors=1 n_workers=1 max_restarts=1"
    told = rf"(?s)In actor 0 on {socket.gethostname()}: Traceback.*faulty\.py.*fell over"
    with pytest.raises(EnvError, match=told + ".*2 times in a row"):
        Run(words, tmp_path)
    assert caplog.text.count("RuntimeError: the simulator fell over") == 1


def test_actors_play_on_during_a_test_unless_the_learner_is_behind(in_threads, monkeypatch):
    words = f"{LEARN} {FAULTY} runner=async n_actors=1 batch_size_run=1 queue_size=3"
    gate, play = threading.Event(), ActorBody.play
    monkeypatch.setattr(ActorBody, "play", lambda *order: gate.wait() and play(*order))
    with parts_of(words) as parts:
        runner, crew = parts.runner, parts.runner._crew

        def queue_settles_at(n_episodes):
            eventually(lambda: crew.queued_episodes >= n_episodes)
            time.sleep(0.3)
            assert crew.queued_episodes == n_episodes

        for _ in range(4):  # the learner waits for an episode each time
            gate.clear()
            while runner.collect(Demand(), 0).steps:
                pass
            gate.set()
            collect(parts, 1)
        queue_settles_at(3)
        monkeypatch.setattr(runner._tester, "test", lambda *_: queue_settles_at(3 + 2))
        runner.test(2, 0)

        for _ in range(6):  # now it never does
            eventually(lambda: crew.queued_episodes)
            collect(parts, 1)
        monkeypatch.setattr(runner._tester, "test", lambda *_: queue_settles_at(3))
        runner.test(10, 0)


def test_on_policy_rounds_are_played_by_the_present_weights_alone(in_threads):
    with parts_of(f"config=mappo {CUE} env_args.delay=6 runner=async n_actors=2") as parts:
        mac, crew = parts.learner.mac, parts.runner._crew
        eventually(lambda: crew.n_ready == 2)
        for turn in range(3):
            with torch.no_grad():
                for parameter in mac.parameters():
                    parameter += 0.1 * torch.randn_like(parameter)
            collected = parts.runner.collect(Demand(inf, 64, cut=True), 0)
            assert collected.steps == sum(map(len, collected.episodes)) == 64
            assert {episode.slot for episode in collected.episodes} == set(range(16))
            fragments = [replace(e, constants=parts.feed._constants(e)) for e in collected.episodes]
            assert any(fragment.start_state for fragment in fragments) == (turn > 0)
            batch = EpisodeBatch.from_episodes(parts.feed._layout, fragments)
            policy = mac.distribution(mac.unroll(batch).outputs, batch["avail_actions"])
            now = policy.log_prob(batch["actions"], batch["unsquashed_actions"])
            for i, fragment in enumerate(fragments):
                played = slice(len(fragment))
                torch.testing.assert_close(now[i, played], batch["log_probs"][i, played])


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_plays_through_the_actors_messages(preset):
    with parts_of(f"config={preset} {CHAOS} {DEBUG} batch_size_run=2") as parts:
        stored = 0
        while stored < 4:
            collected = parts.runner.collect(parts.feed.demand(), 0)
            parts.feed.store(collected)
            stored += len(collected.summaries)
        assert collected.steps and len(parts.runner.test(2, 0)) == 2


def test_actors_have_their_own_seeds_and_exploration_and_get_the_parameters():
    levels = "epsilon_anneal_time=0 actor_exploration=[0,1] obs_last_action=False"
    with parts_of(f"{LEARN} {FAULTY} {DEBUG} batch_size_run=1 {levels}") as parts:
        parts.runner.sync({"level": 3.0})
        episodes = collect(parts, 40)
        parts.runner.sync({"level": 4.0})
        assert parts.runner.collect(Demand(), 100).episodes[0].rows["state"][-1, 3] == 4
    assert len(set(map(seed_of, episodes))) == 40
    assert all((episode.rows["state"][:, 3] == 3).all() for episode in episodes)
    answers = [set(), set()]  # each actor's (cue, action) pairs for the first agent
    for episode in episodes:
        cues, actions = episode.rows["obs"][:-1, 0].argmax(-1), episode.rows["actions"][:-1, 0, 0]
        answers[episode.slot] |= set(zip(cues, actions, strict=True))
    assert [len(pairs) for pairs in answers] == [3, 9]


def test_debugging_keeps_an_exceptions_frames(tmp_path):
    untried = "test_nepisode=1 scene_defaults=False"  # so that it is an actor's copy that fails
    with pytest.raises(RuntimeError, match="fell over") as caught:
        Run(f"{LEARN} {CHAOS} {DEBUG} env_args.fail_at=20 {untried}", tmp_path)
    assert caught.traceback[-1].locals["self"].life == 20
    assert any(entry.path.name == "body.py" for entry in caught.traceback)


def test_a_run_resumes_with_its_buffer_and_new_episodes(tmp_path):
    first = Run(f"{LEARN} {FAULTY} {DEBUG} t_max=100", tmp_path)
    second = Run(f"checkpoint_path={first.models} t_max=200", tmp_path)
    assert second.latest["updates"] == second.latest["episode"] - 15 > first.latest["updates"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("config=mappo actor_exploration=[0.1]", "has no epsilon_finish or noise_finish"),
        ("config=qmix actor_exploration=[2]", "from 0 to 1"),
    ],
)
def test_impossible_settings_are_refused(words, message):
    with pytest.raises(ConfigError, match=message), parts_of(f"{CUE} runner=async {words}"):
        pass


@posix
def test_actors_and_players_are_gone_soon_after_the_learner_is_killed(tmp_path):
    words = f"with config=qmix env=unity runner=async n_actors=1 local_results_path={tmp_path}"
    with subprocess.Popen(command(words), cwd=ROOT, stdout=subprocess.DEVNULL) as learner:
        try:
            eventually(lambda: learner.poll() or list(tmp_path.rglob("actor-0/player-0.log")))
            family = psutil.Process(learner.pid).children(recursive=True)
            players = [p for p in family if "marl.unity.stand_in" in p.cmdline()]
            assert len(players) == 2
            for process in {*players, *(player.parent() for player in players)}:
                process.suspend()  # so that none can notice, and leave by itself
        finally:
            learner.kill()
    eventually(lambda: all(gone(process.pid) for process in family), seconds=10)
