import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from marl.cli import main
from marl.config import resolve_env
from marl.controllers.base import Decision
from marl.core.rewards import RewardSettings
from marl.core.scheme import team_layout
from marl.core.seeding import EpisodeSeeds
from marl.envs.contract import EnvContext
from marl.envs.factory import make_env
from marl.envs.random_play import random_actions
from marl.runners.recorder import Recorder
from marl.unity.demos import DemoError, format, read_episodes
from marl.unity.demos.recording import play
from marl.unity.demos.summary import summarise
from marl.unity.demos.writer import Writer
from tests.deploy.support import untrained
from tests.unity.demos.files import parsed
from tests.unity.demos.test_reading import fuzz
from tests.unity.support import connected, hosting

COMMON = RewardSettings()
CHAOS = ["env=tests.tasks:Chaos", "env_args.rich=True", "env_args.actions=mixed"]


def maker(words):
    return partial(make_env, resolve_env(words))


def record(env, folder, n_episodes, rewards=COMMON, **how):
    """Records random play. Returns the same episodes as a run's recorder has them."""
    recorder, seen = Recorder(team_layout(env.spec, rewards.common_reward), rewards), []
    rng, step = np.random.default_rng(0), env.step

    def answer(rows):
        if not seen:
            seen.append(recorder.see(rows))
        allowed = rows.view["avail_actions"][rows.n_ended :]
        actions = random_actions(env.spec.actions, allowed, rng)
        recorder.note(rows.slot[rows.n_ended :], Decision(actions, {}))
        return actions

    def watched(actions):
        seen.append(recorder.see(rows := step(actions)))
        return rows

    env.step, writer = watched, Writer(env.spec, env.staging, **how)
    for steps, truncated in play(env, answer, EpisodeSeeds(1), n_episodes):
        writer.add(steps, truncated)
    writer.save(folder)
    return [episode for ended in seen for episode, _ in ended]


def assert_same(read, expected):
    assert len(read) == len(expected)
    for ours, theirs in zip(read, expected, strict=True):
        assert ours.rows.keys() == theirs.rows.keys()
        for name, array in theirs.rows.items():
            assert ours.rows[name].dtype == array.dtype
            # Only an agent that decides has a row in its file.
            per_agent = name.startswith(("obs", "avail")) or "actions" in name
            where = theirs.rows["acts"] if per_agent else ...
            np.testing.assert_allclose(ours.rows[name][where], array[where], 0, 1e-6, err_msg=name)


@pytest.mark.parametrize("common_reward", [True, False])
def test_a_team_comes_back_as_a_run_would_have_stored_it(tmp_path, common_reward):
    rewards = RewardSettings(common_reward)
    with maker(CHAOS)(EnvContext()) as env:
        expected = record(env, tmp_path, 40, rewards, channels_first=common_reward)
    for episode in expected:  # an agent joins its file with its first decision
        decided = np.logical_or.accumulate(episode.rows["acts"][:-1])
        for name in ("alive", "acts"):
            episode.rows[name] &= np.vstack([decided, decided[-1]])
    read = read_episodes(tmp_path, env.spec, rewards)
    for ours, theirs in zip(read, expected, strict=True):  # a branch with no choice gains one
        assert (ours.rows["avail_actions"] >= theirs.rows["avail_actions"])[ours.rows["acts"]].all()
        empty = ~theirs.rows["avail_actions"].any(-1)
        theirs.rows["avail_actions"][empty] = ours.rows["avail_actions"][empty]
    assert_same(read, expected)
    assert any(not episode.rows["alive"][-1].all() for episode in read)
    returns = [e.rows["team_reward"].sum() + e.rows["agent_rewards"].sum() for e in expected]
    assert summarise(tmp_path)["return_mean"] == pytest.approx(np.mean(returns), abs=1e-5)


@pytest.mark.parametrize("scene", ["dungeon", "push"])
def test_one_recording_serves_a_scene_and_the_same_behind_unity(tmp_path, scene):
    make = maker([f"env={scene}"])
    with make(EnvContext()) as direct:
        expected = record(direct, tmp_path / "direct", 1)
    with connected(hosting(make)) as unity:
        hosted = record(unity, tmp_path / "unity", 1)
    assert_same(read_episodes(tmp_path / "unity", unity.spec, COMMON), hosted)
    for folder, episodes in (("direct", expected), ("unity", hosted)):
        for spec in (direct.spec, unity.spec):
            (episode,) = read_episodes(tmp_path / folder, spec, COMMON)
            seen, wanted = episode.rows[spec.sensors[0].name], next(iter(episodes[0].rows.values()))
            np.testing.assert_array_equal(seen, wanted)


def test_unlike_behaviours_and_a_state_sensor_come_back(tmp_path):
    make = maker(["env=soccer", "env_args.teams=unlike"])
    with connected(hosting(make), behaviour="Striker,Goalie", ungrouped="team") as unity:
        expected = record(unity, tmp_path / "soccer", 2)
    assert {file.name.split("_")[0] for file in (tmp_path / "soccer").iterdir()} == {
        "Striker",
        "Goalie",
    }
    assert_same(read_episodes(tmp_path / "soccer", unity.spec, COMMON), expected)

    make = maker(["env=tests.tasks:Cue", "env_args.delay=2"])
    with make(EnvContext()) as direct:
        expected = record(direct, tmp_path / "direct", 2)
    with connected(hosting(make, state_sensor="all"), state_sensor="all") as unity:
        hosted = record(unity, tmp_path / "unity", 2)
    assert_same(read_episodes(tmp_path / "unity", unity.spec, COMMON), hosted)
    assert_same(read_episodes(tmp_path / "direct", unity.spec, COMMON), expected)


def test_each_file_is_one_agents_play_in_unitys_own_fields(tmp_path, capsys):
    words = ["record", "scripted", "--episodes", "3", "--output", str(tmp_path)]
    assert main([*words, "with", "env=dungeon"]) == 0
    assert "3 episodes, with a mean return of 1," in capsys.readouterr().out
    paid, ids = [], set()
    for file in tmp_path.iterdir():
        header, brain, rows = parsed(file)
        agents = [row.agent_info for row in rows]
        assert (header.number_steps, brain.brain_name) == (len(rows), "Dungeon?team=0")
        assert header.number_episodes == sum(agent.done for agent in agents) == 3
        assert {tuple(tuple(seen.shape) for seen in a.observations) for a in agents} == {
            ((360,), (1,))
        }
        assert all(len(row.action_info.discrete_actions) == 1 for row in rows)
        paid += [agent.group_reward for agent in agents if agent.done]
        ids |= {(agent.group_id, agent.id) for agent in agents}
    assert sorted(paid) == [0] * 3 + [1] * 6  # one of three dies, and comes back under a new id
    assert len(ids) == 3 + 2


def test_a_checkpoint_is_recorded_and_nothing_is_overwritten_unasked(tmp_path, capsys):
    untrained(tmp_path / "model", "config=qmix env=two_step")
    folder = tmp_path / "démos de l'équipe"

    def run(*flags):
        status = main(["record", str(tmp_path / "model"), "--output", str(folder), *flags])
        return status, {file.name: file.read_bytes() for file in folder.iterdir()}

    status, first = run("--episodes", "3")
    assert (status, summarise(folder)["episodes"], len(first)) == (0, 3, 2)
    assert run() == (1, first) and "--overwrite" in capsys.readouterr().err
    (folder / "old.demo").touch()
    assert run("--episodes", "3", "--overwrite") == (0, first)
    assert main(["record", "scripted", "--output", str(tmp_path / "x"), "with", "env=two_step"])
    assert "no scripted team" in capsys.readouterr().err


def test_the_episodes_that_ended_outlive_a_crash_or_a_limit(tmp_path, monkeypatch, capsys):
    untrained(tmp_path / "model", "config=qmix env=tests.tasks:Chaos")
    words = ["record", str(tmp_path / "model"), "--output"]
    with pytest.raises(RuntimeError, match="fell over"):
        main([*words, str(tmp_path / "a"), "with", "env_args.fail_at=30"])
    monkeypatch.setattr(format, "MAX_ROWS", 60)
    assert main([*words, str(tmp_path / "b")]) == 1 and "limits" in capsys.readouterr().err
    assert all(0 < summarise(tmp_path / name)["episodes"] < 20 for name in "ab")


def test_part_of_a_team(tmp_path):
    with maker(CHAOS)(EnvContext()) as env:
        record(env, tmp_path, 4)
    last = tmp_path / "Marl_seat2.demo"
    for episode in read_episodes(last, env.spec, COMMON):
        assert episode.rows["alive"][0].tolist() == [False, False, True]
    with pytest.raises(DemoError, match="team of 3, and this environment's has 2"):
        read_episodes(tmp_path, replace(env.spec, n_agents=2), COMMON)
    shutil.copy(last, tmp_path / "copy.demo")
    with pytest.raises(DemoError, match="3 files, but its folder has 4"):
        read_episodes(tmp_path, env.spec, COMMON)
    last.unlink()
    (tmp_path / "copy.demo").unlink()
    with pytest.raises(DemoError, match="3 files, but its folder has 2"):
        read_episodes(tmp_path, env.spec, COMMON)


@pytest.mark.filterwarnings("error")
def test_damage_to_a_team_gives_sound_episodes_or_an_error(tmp_path):
    with maker(["env=tests.tasks:Chaos", "env_args.actions=mixed"])(EnvContext()) as env:
        record(env, tmp_path, 2)
    assert min(fuzz(sorted(tmp_path.iterdir()), env.spec, 500, seed=1)) > 20
