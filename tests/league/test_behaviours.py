"""A policy for each behaviour: its settings, its checkpoint, and the games that have several."""

import json
import logging
from pathlib import Path

import pytest

import marl
from marl.cli import main
from marl.core.errors import CheckpointError, ConfigError
from marl.envs.once import warn_once
from tests.league.games import UnlikeDuel, answers, arrays, train
from tests.running import ROOT

MIXED = {
    "t_max": 3000,
    "lr": 0.01,
    "use_rnn": False,
    "behaviours": {
        "Left": {"rollout_steps": 64},
        "Right Hand": {"config": "iql", "epsilon_anneal_time": 500, "updates_per_episode": 0.25},
    },
}
TAG = {"key": "mpe2.simple_tag_v4", "kwargs": {"max_cycles": 5}}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return train(UnlikeDuel, **MIXED, local_results_path=tmp_path_factory.mktemp("mixed"))


def weights(models, behaviour):
    return {k: x for (file, k), x in arrays(models).items() if file.startswith(behaviour)}


def test_each_learns_with_its_own_algorithm_in_one_checkpoint(mixed):
    kinds = {name: type(learner).__name__ for name, learner in mixed.learners.items()}
    assert kinds == {"Left": "ActorCriticLearner", "Right_Hand": "QLearner"}
    assert answers(marl.load_policy(mixed.models / "Left")) == 4
    assert answers(marl.load_policy(mixed.models / str(mixed.t_env) / "Right_Hand"), 1) == 4
    returns = [mixed.metrics[f"{name}/test_return_mean"] for name in kinds]
    assert min(returns) > 0.5  # against each other they would draw
    assert mixed.metrics["test_return_mean"] == sum(returns) / 2
    with pytest.raises(CheckpointError, match=r"Name one: .*Left or .*Right_Hand"):
        marl.load_policy(mixed)


def test_its_record_repeats_it(mixed):
    record = mixed.models.parents[1] / "sacred" / "1" / "config.json"
    assert main(["with", str(record), "local_results_path=again"]) == 0
    (again,) = Path("again/models").iterdir()
    assert arrays(again) == arrays(mixed.models)


def test_one_behaviour_is_evaluated_or_trained_on_alone(mixed):
    alone = {"self_play": False, "env_args": {"behaviour": "Right Hand"}}
    assert marl.evaluate(mixed, **alone, test_nepisode=50)["test_return_mean"] > 0.7
    run = marl.train(checkpoint_path=mixed.models / "Left", t_max=1600)
    assert (list(run.learners), answers(run.policy)) == ([""], 4)


def test_a_frozen_behaviour_keeps_its_weights_and_its_own_settings(mixed):
    frozen = {"Right_Hand": {"frozen": True, "init_from": mixed.models}}
    run = train(UnlikeDuel, t_max=200, hidden_dim=8, behaviours=frozen, self_play=True)
    resumed = marl.train(checkpoint_path=run, t_max=400)
    for own in (run, resumed):
        assert answers(marl.load_policy(own.models / "Right_Hand"), 1) == 4
        assert own.metrics["Right_Hand/agent_steps"] == own.metrics["Left/test_won_mean"] == 0
        assert own.metrics["Left/elo"] < 1200
    assert weights(run.models, "Right") == weights(resumed.models, "Right")
    assert weights(run.models, "Left") != weights(resumed.models, "Left")


def test_the_command_line_beats_a_file_and_a_behaviours_key_beats_the_runs():
    Path("mine.yaml").write_text(
        "extends: ippo\nlr: 0.1\ngamma: 0.1\nepochs: 1\nrollout_steps: 8\nbehaviours:\n"
        "  Left: {lr: 0.2, gamma: 0.2, epochs: 2, t_max: 16}\n  Right Hand: {t_max: 80}\n"
    )
    run = train(UnlikeDuel, "mine.yaml", gamma=0.3, epochs=3, behaviours={"Left": {"epochs": 4}})
    chosen = [
        [own[k] for k in ("lr", "gamma", "epochs")] for own in run.config["behaviours"].values()
    ]
    assert chosen == [[0.2, 0.3, 4], [0.1, 0.3, 3]]
    steps = [run.metrics[f"{name}/agent_steps"] for name in run.learners]
    assert (steps, run.config["t_max"]) == ([16, 80], 96)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"behaviours": {"Lefd": {"lr": 0.1}}}, "has only Left.*Did you mean 'Left'"),
        ({"behaviours": {"Left": {"lrr": 0.1}}}, "behaviour Left: Unknown key 'lrr'"),
        ({"behaviours": {"Left": {"lr": "fast"}}}, "behaviour Left: Can't use 'lr'"),
        ({"behaviours": {"Left": {"seed": 2}}}, "all behaviours share it"),
        ({"behaviours": {"Left": 3}}, "it must hold keys"),
        ({"behaviours": {"Left": {"frozen": True}}}, "it needs weights"),
        ({"self_play": True, "runner": "parallel"}, "runner=episode"),
        ({"self_play": True, "save_replay": True}, "marl watch"),
        ({"test_opponent": "somewhere"}, "it needs self_play"),
        ({"env_args": {"behaviour": "Centre"}}, "must name one of the teams Left"),
    ],
)
def test_mistakes_are_named(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        train(UnlikeDuel, t_max=10, **settings)


def test_keys_without_effect_are_named(capsys):
    train(UnlikeDuel, t_max=10, swap_steps=5, behaviours={"Left": {"mixer": "vdn"}})
    said = capsys.readouterr().out
    assert "'swap_steps', set in the call, has no effect in this run. It needs self_play" in said
    assert "Left: 'mixer', set in the call, has no effect" in said


def test_a_manifest_cant_name_a_folder_outside_itself(mixed):
    stated = json.loads((mixed.models / str(mixed.t_env) / "checkpoint.json").read_text())
    assert stated["format"] == 2
    Path("5").mkdir()
    Path("5/checkpoint.json").write_text(json.dumps(stated | {"behaviours": ["../Left"]}))
    with pytest.raises(CheckpointError, match="plain names"):
        marl.load_policy("5")


def test_pettingzoos_teams(caplog):
    warn_once.cache_clear()
    with caplog.at_level(logging.WARNING):
        run = train("pettingzoo", "mappo", env_args=TAG, t_max=60, self_play=True, team_change=40)
        sizes = {name: learner.spec.n_agents for name, learner in run.learners.items()}
        assert sizes == {"adversary": 3, "agent": 1}
        assert marl.evaluate(run.models / "agent")["test_ep_length_mean"] == 5
        assert not caplog.text
        assert train("pettingzoo", "mappo", env_args=TAG, t_max=0).learner.spec.n_agents == 4
    assert "adversary?team=0, agent?team=1 are trained as one team" in caplog.text


def test_strikers_and_a_goalie_behind_the_player():
    launcher = Path("unlike")
    launcher.write_text(
        f'#!/bin/sh\nexec "{ROOT}/examples/unity/soccer" "$@" env_args.teams=unlike'
    )
    launcher.chmod(0o755)
    settings = {"batch_size_run": 1, "test_nepisode": 1, "test_at_start": False, "t_max": 200}
    scene = {"path": launcher.absolute(), "num_areas": 2}
    run = train("unity", env_args=scene, **settings, rollout_steps=50, policy_per_behaviour=True)
    sizes = {
        name: (own.spec.n_agents, own.spec.sensors[0].shape) for name, own in run.learners.items()
    }
    assert sizes == {"Striker": (2, (294,)), "Goalie": (1, (738,))}
    assert run.metrics["Striker/agent_steps"] == 2 * run.metrics["Goalie/agent_steps"] >= 200
    assert {file.name for file in Path("results/onnx").rglob("*.onnx")} == {
        "Goalie.onnx",
        "Striker.onnx",
    }
