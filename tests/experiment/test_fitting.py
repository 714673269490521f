"""Runs whose settings follow from the scene: what they say, record, keep and refuse."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from marl import ActionSpec, EnvSettings, EnvSpec, Observation, Outcome, Sensor, TeamEnv
from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main
from marl.core.errors import ConfigError
from marl.core.rewards import RewardSettings
from marl.experiment import room
from marl.runners.survey import survey
from tests.envs.playing import batch
from tests.running import QUIET, Run

WAIT = "tests.experiment.test_fitting:Wait"
LONG = f"env={WAIT} batch_size_run=2 hidden_dim=8 t_max=600"


class Wait(TeamEnv):
    """Every step earns ``wage``, and the last a ``prize`` too."""

    @dataclass(frozen=True)
    class Settings(EnvSettings):
        length: int = 128
        wage: float = -0.01
        prize: float = 1.0
        terminates: bool = False

    spec = EnvSpec(1, (Sensor("obs_map", (8, 8, 1), "image", "uint8"),), ActionSpec((2,)))
    n_steps = 0  # in all copies

    def reset(self, seed):
        self.t = 0
        return Observation(np.zeros((1, 8, 8, 1)))

    def step(self, actions):
        self.t, Wait.n_steps, rules = self.t + 1, Wait.n_steps + 1, self.settings
        over = self.t == rules.length
        outcome = Outcome(rules.wage + rules.prize * over, None, over and rules.terminates, over)
        return Observation(np.full((1, 8, 8, 1), self.t % 256)), outcome


@pytest.mark.parametrize(
    ("settings", "length", "share"),
    [
        ({"length": 50}, 50, 1 / 50),  # what every step costs tells nothing
        ({"length": 20, "wage": 1, "prize": 0, "terminates": True}, 20, 1 / 20),  # a fall does
        ({"length": 20, "wage": 0, "prize": 0, "terminates": True}, 20, 0),
        ({"length": 10**9}, 1024, 0),
    ],
)
def test_the_survey_finds_the_length_and_how_often_a_reward_tells(settings, length, share):
    Wait.n_steps = 0
    found = survey(batch(WAIT, 2, **settings), RewardSettings())
    assert found.saw_a_time_limit == (length == 50)
    assert found[:-1] == (
        2,
        length,
        pytest.approx(share),
        pytest.approx(1),
        Wait.n_steps,
        length < 1024,
    )


def test_a_run_prints_and_records_its_choices_and_its_record_repeats_it(tmp_path, capsys):
    words = [*QUIET.split(), f"local_results_path={tmp_path}"]
    assert main(["with", "config=qmix", *LONG.split(), "td_lambda=0.3", *words]) == 0
    printed = capsys.readouterr().out
    config, info = (
        json.loads((tmp_path / "sacred/1" / name).read_text())
        for name in ("config.json", "info.json")
    )
    assert (config["window"], config["td_lambda"], config["image_encoder"]) == (16, 0.3, "patches")
    assert "window" in info["scene_defaults"] and "td_lambda" not in info["scene_defaults"]
    for key, reason in info["scene_defaults"].items():
        assert any(line.startswith(f"  {key}=") and reason in line for line in printed.splitlines())
    assert find_checkpoint(tmp_path / "models" / info["token"]).config == config

    assert main(["with", str(tmp_path / "sacred/1/config.json")]) == 0
    assert "The scene has" not in capsys.readouterr().out
    assert json.loads((tmp_path / "sacred/2/info.json").read_text())["loss"] == info["loss"]


@pytest.mark.parametrize("name", ["qmix", "poca rollout_steps=100"])
def test_a_resume_keeps_what_was_chosen_though_the_scene_has_changed(name, tmp_path):
    first = Run(f"config={name} {LONG}", tmp_path)
    resumed = Run(f"checkpoint_path={first.models} t_max=700 env_args.length=5", tmp_path)
    before, after = (find_checkpoint(run.models).config for run in (first, resumed))
    assert {key for key in before if before[key] != after[key]} == {
        "t_max",
        "checkpoint_path",
        "env_args",
    }


def test_weights_from_another_run_keep_the_shape_that_they_had(tmp_path):
    words = f"config=poca {LONG} t_max=0"
    old = Run(f"{words} scene_defaults=False critic_use_rnn=False test_nepisode=1", tmp_path)
    new = find_checkpoint(Run(f"{words} init_from={old.models}", tmp_path).models).config
    assert (new["image_encoder"], new["critic_use_rnn"]) == ("conv", False)
    assert new["fragment_steps"] and new["test_at_start"]


def test_a_test_that_takes_longer_than_its_share_puts_the_next_off(tmp_path, capsys):
    words = "env_args.length=10 test_interval=40 test_nepisode=2 test_share=0.1 t_max=900"
    Wait.n_steps = 0
    run = Run(f"config=iql {LONG} scene_defaults=False updates_per_episode=0 {words}", tmp_path)
    assert [t for t, _ in run.curves["test_return_mean"]] == [0, 180, 360, 540, 720, 900]
    printed = capsys.readouterr().out
    assert printed.count("It took 20 steps") == 6
    assert f"Tests took {1 - 900 / Wait.n_steps:.0%} of the simulation" in printed


def test_a_test_that_runs_over_is_given_up_and_a_later_one_is_allowed_more(tmp_path, capsys):
    """A test needs 20 steps, and may take 8 after 40 of training, and 20 after 100."""
    words = f"config=iql {LONG} scene_defaults=False updates_per_episode=0 env_args.length=10 "
    words += "test_interval=40 test_nepisode=2 test_share=0.1 test_give_up=0.2 test_at_start=False"
    Wait.n_steps = 0
    run = Run(f"{words} t_max=500", tmp_path)
    assert [t for t, _ in run.curves["test_return_mean"]] == [140, 320, 500]
    printed = capsys.readouterr().out
    assert "step 40: given up after 10 steps" in printed
    assert f"Tests took {1 - 500 / Wait.n_steps:.0%} of the simulation" in printed


@pytest.mark.parametrize(
    ("words", "remedy"),
    [("config=qmix", "buffer_size"), ("config=mappo batch_size=4000", "rollout_steps")],
)
def test_only_what_t_max_lets_a_run_store_must_fit(words, remedy, tmp_path, monkeypatch):
    monkeypatch.setattr(room, "memory_limit", lambda device: 10**7)
    words += f" {LONG} scene_defaults=False test_nepisode=1"
    Wait.n_steps = 0
    with pytest.raises(ConfigError, match=f"only 10.0 MB of memory.*{remedy}"):
        Run(f"{words} t_max=1e6", tmp_path)
    assert Wait.n_steps == 2000  # the survey's, and none of training
    assert Run(words, tmp_path).latest["agent_steps"] >= 600
