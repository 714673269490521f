"""The environment files and records of PyMARL's users, with their own classes."""

import json
from pathlib import Path

import pytest

from marl.config import resolve_env
from marl.core.errors import ConfigError
from tests.running import configure

TOY = "env=pymarl env_args.key=tests.config.test_env_files:Toy"
ARGS = {"n_agents": 5, "time_limit": 9, "key": "maze", "state_last_action": True}
FILE = {"env": "toy", "env_args": ARGS | {"seed": None}, "test_interval": 77, "rnn_hidden_dim": 8}
RECORD = FILE | {"agent_output_type": "q", "learner": "q_learner", "forks_own": 1}


class Toy:
    def __init__(self, n_agents, time_limit, key, state_last_action): ...


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("toy.yaml").write_text(json.dumps(FILE), encoding="utf-8")
    Path("config.json").write_text(json.dumps(RECORD), encoding="utf-8")


@pytest.mark.parametrize("words", ["config=qmix env=toy.yaml", "config.json", "config=config.json"])
def test_their_file_holds_when_the_class_is_named(words):
    values = configure(f"{words} {TOY} env_args.n_agents=6").values
    assert values["env_args"]["kwargs"] == ARGS | {"n_agents": 6}
    assert (values["test_interval"], values["hidden_dim"]) == (77, 8)
    assert values["env_args"]["time_limit"] is None
    Path("ours.json").write_text(json.dumps(values), encoding="utf-8")
    assert configure("ours.json").values == values


def test_the_environment_alone_is_read_the_same_way():
    assert resolve_env(["env=toy.yaml", *TOY.split()]).settings.kwargs == ARGS


@pytest.mark.parametrize("words", ["config=qmix env=toy.yaml", "config.json"])
def test_a_name_from_their_registry_asks_for_the_class(words):
    with pytest.raises(ConfigError, match=r"env=pymarl env_args\.key=module:Class"):
        configure(words)


@pytest.mark.parametrize("env", ["gymma env_args.key=Some-v0", "sc2", "sc2v2", "smaclite"])
def test_their_names_for_environments_pass_other_arguments_on(env):
    config = configure(f"config=qmix env={env} env_args.num_adversaries=2")
    assert config.settings.env.settings.kwargs == {"num_adversaries": 2}
    assert "constructor: env_args.num_adversaries." in config.notices[-1]


def test_a_file_that_a_later_word_replaces_earns_a_notice():
    Path("game.yaml").write_text("env: matrix\nt_max: 7", encoding="utf-8")
    config = configure("config=game.yaml config=qmix env=game.yaml env=two_step")
    assert config.values["t_max"] != 7
    assert sum(notice.startswith("game.yaml has no effect") for notice in config.notices) == 2


def test_their_record_of_a_replay_evaluates():
    replay = {"checkpoint_path": str(Path(__file__).parents[1] / "data/lbf_qmix")}
    record = RECORD | replay | {"evaluate": False, "save_replay": True}
    Path("config.json").write_text(json.dumps(record), encoding="utf-8")
    assert configure(f"config.json {TOY}").settings.evaluate
