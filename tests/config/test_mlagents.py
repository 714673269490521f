"""ML-Agents' trainer files. The defaults and formulas expected here are those of mlagents 1.1.0."""

import json
import re
from dataclasses import replace

import pytest
import yaml

import marl
from marl.cli import main
from marl.config import presets, resolve
from marl.config.sources import Entry, from_assignments
from marl.core.errors import ConfigError
from marl.sweeps.plan import plan
from marl.sweeps.search import Search
from tests.league.games import QUICK, Duel, UnlikeDuel
from tests.running import ROOT

TEAM = """\
behaviors:
  Crew:
    trainer_type: poca
    hyperparameters:
      batch_size: 1024
      buffer_size: 10240
      learning_rate: 1e-3
      learning_rate_schedule: constant
      epsilon_schedule: linear
    network_settings: {hidden_units: 16, num_layers: 3}
    max_steps: 2.0e7
    threaded: true
"""


@pytest.fixture
def write(tmp_path):
    def written(content, name="Crew é.yaml", encoding="utf-8"):
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return written


def one(**settings):
    return {"behaviors": {"Crew": settings}}


def configure(path, *words):
    return resolve([f"config={path}", "seed=1", *words])


def layer_of(path):
    return {key: e.value for key, e in presets.load_algorithm(Entry(str(path), "")).layer.items()}


def holds(values, **expected):
    assert {key: values[key] for key in expected} == expected


def test_agent_steps_become_team_steps_once_the_team_is_known(write):
    config = configure(write(TEAM))
    assert config.pending["t_max"] == "20000000/agents"
    values = config.for_team(3).values
    holds(values, t_max=6_666_667, rollout_steps=3414, n_minibatches=10, fragment_steps=64)
    holds(values, log_interval=16_667, save_model_interval=166_667, keep_checkpoints=5)
    holds(values, env="unity", name="Crew é", critic_type="poca_critic", common_reward=True)
    holds(values, lr=1e-3, lr_finish=None, entropy_coef_finish=None, eps_clip_finish=0.1)
    holds(values, hidden_dim=16, critic_hidden_dim=16, agent_layers=3, use_rnn=False)
    assert not config.for_team(3).pending


def test_their_defaults_hold_where_a_file_says_nothing(write):
    ppo = configure(write("behaviors:\n  3DBall:\n")).values
    holds(ppo, critic_type="ac_critic", common_reward=False, t_max=500_000, epochs=3, lr=3e-4)
    holds(ppo, entropy_coef=5e-3, lr_finish=1e-10, entropy_coef_finish=1e-5, hidden_dim=128)
    assert ppo["env_args"]["quality_level"] == 5
    sac = configure(write(one(trainer_type="sac"))).for_team(4).values
    holds(sac, learner="sac_learner", batch_size=32, buffer_steps=12_500, updates_per_step=4)
    holds(sac, temperature=1, target_update_interval_or_tau=0.005, prefill_steps=0, window=1)
    holds(sac, lr_finish=None, save_buffer=False)


def test_memory_sets_the_length_of_what_is_trained_on(write):
    network = {"network_settings": {"memory": {"sequence_length": 16}}}
    ppo = configure(write(one(**network))).values
    holds(ppo, use_rnn=True, critic_use_rnn=True, agent_layers=3, fragment_steps=16)
    sac = configure(write(one(trainer_type="sac", **network))).for_team(2).values
    holds(sac, use_rnn=True, window=16, batch_size=4)


def test_signals_and_cloning(write):
    signals = {
        "gail": {"gamma": 0.9, "demo_path": "absent.demo", "encoding_size": 32},
        "rnd": {"strength": 0.01, "network_settings": {"hidden_units": 8, "num_layers": 3}},
    }
    cloning = {"demo_path": "absent.demo", "steps": 1000}
    config = configure(write(one(reward_signals=signals, behavioral_cloning=cloning)))
    values = config.for_team(2).values
    holds(values, extrinsic_strength=0, gamma=0.9, gail_strength=1, gail_hidden_dim=32)
    holds(values, rnd_strength=0.01, rnd_lr=1e-4, rnd_hidden_dim=8, curiosity_strength=0)
    holds(values, bc_steps=500, bc_batch_size=512, bc_epochs=3, bc_strength=1)
    assert re.search(r"rnd.gamma: 0.99 \* +no effect: all signals share", config.notices[0])


def test_one_behaviour_with_self_play_keeps_their_units(write):
    layer = layer_of(write(one(self_play={"save_steps": 100, "window": 3})))
    holds(layer, self_play=True, save_steps=100, team_change=500, swap_steps=2000, pool_size=3)


def test_several_behaviours_are_merged_over_the_defaults_key_by_key(write):
    content = {
        "default_settings": {
            "trainer_type": "poca",
            "hyperparameters": {"beta": 0.5, "num_epoch": 7},
            "network_settings": {"memory": {"sequence_length": 8}},
            "self_play": {"swap_steps": 10},
            "summary_freq": 900,
        },
        "behaviors": {
            "Goalie": {"hyperparameters": None, "reward_signals": {"curiosity": {}}},
            "Big Striker": {
                "hyperparameters": {"beta": 0.25},
                "network_settings": {"memory": None},
                "summary_freq": 300,
            },
        },
    }
    layer = layer_of(write(content))
    goalie, striker = (
        {key.rpartition(".")[2]: v for key, v in layer.items() if f".{name}." in key}
        for name in ("Goalie", "Big_Striker")
    )
    holds(layer, self_play=True, log_interval="300/agents", entropy_coef=0.5, common_reward=True)
    holds(goalie, config="poca", entropy_coef=0.5, epochs=7, use_rnn=True, swap_steps=10)
    holds(goalie, extrinsic_strength=1, curiosity_strength=1, t_max="500000/agents")
    holds(striker, entropy_coef=0.25, epochs=7, use_rnn=False)
    assert not {"self_play", "log_interval", "keep_checkpoints"} & goalie.keys()


RUN = {
    "env_settings": {"env_path": "game", "env_args": ["--level", 2], "num_envs": 3, "seed": 7},
    "engine_settings": {"time_scale": 5, "no_graphics": True, "capture_frame_rate": 30},
    "checkpoint_settings": {"run_id": "007", "results_dir": "out", "resume": False},
    "torch_settings": {"device": "cpu"},
}


def test_settings_of_the_run(write):
    values = resolve([f"config={write(one() | RUN)}"]).values
    holds(values, batch_size_run=3, seed=7, label="007", use_cuda=False)
    holds(values["env_args"], args=["--level", "2"], no_graphics=True, capture_frame_rate=30)
    holds(values["env_args"], learning_time_scale=5, test_time_scale=5)
    assert values["local_results_path"].endswith("out")


def test_our_keys_override_and_the_translation_says_so(write):
    path = write(one() | RUN)
    config = configure(path, "t_max=10", "batch_size=4", "env_args.editor=True", "batch_size_run=1")
    holds(config.for_team(5).values, t_max=10, batch_size=4, rollout_steps=None)
    assert config.values["env_args"]["path"] is None
    elsewhere = configure(path, "env=spread")
    assert re.search(r"time_scale: 5.0 +no effect: it is for env=unity", elsewhere.notices[0])
    told = configure(write(TEAM), "lr=0.5").notices[0]
    assert re.search(r"learning_rate: 0.001 +no effect: overruled by lr=0.5", told)
    with pytest.raises(ConfigError, match=r"ML-Agents' name.* t_max"):
        configure(path, "max_steps=10")
    with pytest.raises(ConfigError, match="config=FILE"):
        resolve([str(path), "env=unity"])


def test_a_file_of_ours_extends_theirs_and_an_environments_file_beats_their_defaults(write):
    write(TEAM, "theirs.yaml")
    scene = write("extends: unity\nenv_args: {quality_level: 1}", "scene.yaml")
    values = configure(write("extends: theirs.yaml\nepochs: 9"), f"env={scene}").values
    holds(values, epochs=9, hidden_dim=16)
    assert values["env_args"]["quality_level"] == 1


EVERYTHING = {
    "trainer_type": "ppo",
    "hyperparameters": {
        **dict.fromkeys(("batch_size", "buffer_size", "num_epoch"), 64),
        **dict.fromkeys(("learning_rate", "beta", "epsilon", "lambd"), 0.1),
        **dict.fromkeys(("learning_rate_schedule", "beta_schedule", "epsilon_schedule"), "linear"),
        "shared_critic": True,
    },
    "network_settings": {
        **dict.fromkeys(("normalize", "deterministic"), True),
        **dict.fromkeys(("hidden_units", "num_layers"), 4),
        "vis_encode_type": "match3",
        "goal_conditioning_type": "none",
        "memory": {"sequence_length": 4, "memory_size": 4},
    },
    "reward_signals": {
        "extrinsic": {"gamma": 0.5, "strength": 2, "network_settings": {"hidden_units": 4}},
        "gail": {"demo_path": "a", "use_vail": True, "use_actions": True, "learning_rate": 0.1},
    },
    "behavioral_cloning": {"demo_path": "a", "samples_per_update": 5},
    **dict.fromkeys(("keep_checkpoints", "checkpoint_interval", "max_steps"), 5),
    **dict.fromkeys(("time_horizon", "summary_freq"), 5),
    **dict.fromkeys(("even_checkpoints", "threaded"), False),
}


def leaves(mapping):
    for key, value in mapping.items():
        yield from leaves(value) if isinstance(value, dict) else [key]


def test_every_written_key_has_a_line_of_its_own_and_a_place_in_the_manual(write):
    content = one(**EVERYTHING) | RUN | {"debug": True}
    told = configure(write(content)).notices[0].splitlines()
    written = [line.split(":")[0].rpartition(".")[2].strip() for line in told if line[0] == " "]
    defaults = [line for line in told if re.search(r" \*  ", line)]
    assert len(written) - len(defaults) == len([*leaves(content)])
    assert {*leaves(content)} <= {*written}
    manual = (ROOT / "docs/mlagents.md").read_text(encoding="utf-8")
    assert [key for key in leaves(content) if not re.search(rf"[`.]{key}\b", manual)] == []


def lessons(**criteria):
    first = {"name": "easy", "value": 1, "completion_criteria": {"behavior": "Crew", **criteria}}
    return {"environment_parameters": {"wall": {"curriculum": [first, {"name": 2, "value": 3}]}}}


def sampler(kind, **parameters):
    return {"sampler_type": kind, "sampler_parameters": parameters}


def test_samplers_and_curricula(write):
    content = lessons(threshold=0.8, min_lesson_length=50, require_reset=True)
    content["environment_parameters"] |= {
        "g": 9.81,
        "mass": sampler("uniform", max_value=4),
        "size": sampler("gaussian", mean=2, seed=5),
        "gap": sampler("multirangeuniform", intervals=[[1, 2], [5, 9]]),
    }
    gates = {"until_agent_return": 0.8, "smoothing": 0.25, "agent_episodes": 50, "reset": True}
    assert configure(write(one() | content), "env_parameters.g=1").values["env_parameters"] == {
        "wall": [{"name": "easy", "value": 1, **gates}, {"name": "2", "value": 3}],
        "g": 1,
        "mass": {"uniform": [0, 4]},
        "size": {"gaussian": [2, 1], "seed": 5},
        "gap": {"ranges": [[1, 2], [5, 9]]},
    }
    several = {"behaviors": {"Crew": {}, "Rival": {}}} | lessons(measure="progress", threshold=0.5)
    holds(layer_of(write(several))["env_parameters.wall"][0], until_progress=0.5, behaviour="Crew")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEAM.replace("buffer_size", "bufer_size"), r"line 6\. Did you mean 'buffer_size'"),
        (TEAM.replace("threaded: true", "beta: 1"), r"line 12\. It belongs under 'Crew.hyperp"),
        (TEAM.replace("behaviors", "behaviours"), r"line 1\. Did you mean 'behaviors'"),
        (TEAM.replace("poca", "dqn"), "line 3: expected ppo or poca or sac"),
        (TEAM.replace("1024", "-1", 1), "batch_size', set in .*line 5: must be at least 1"),
        (TEAM.replace("16", "1000000"), "'hidden_dim', set in .*line 10"),
        (TEAM + "lr: 1", "Unknown key 'lr'.*line 13"),
        (one(trainer_type="sac", hyperparameters={"beta": 1}), "Unknown key .*beta"),
        (one(hyperparameters=3), "line 3: expected keys under"),
        (one(init_path="a.pt"), "weights don't fit"),
        (one(reward_signals={"gail": {"demo_pth": "a"}}), "needs demo_path.*demo_pth"),
        (one(reward_signals={"curiosty": {}}), "Did you mean 'curiosity'"),
        ({"checkpoint_settings": {"resume": True}}, "checkpoint_path="),
        ({"torch_settings": {"device": "cuda:1"}}, "CUDA_VISIBLE_DEVICES"),
        (lessons(measure="progress", threshold=2), "at most 1"),
        (lessons(treshold=2), r"line 8\. Did you mean 'threshold'"),
        ({"behaviors": {"A": {}, "B": {}}} | lessons(), "behaviours are A, B"),
        ({"environment_parameters": {"m": sampler("uniform", min_value=2)}}, "above max_value"),
        ({"environment_parameters": {"m": "heavy"}}, "expected a number"),
        ("default:\n  trainer: ppo\n  batch_size: 8\n", "old format.*line 2.*upgrade_config"),
        ("behaviors:\n  Ball:\n    trainer: ppo\n", "old format"),
    ],
)
def test_refusals_name_the_line_and_the_cause(write, content, message):
    with pytest.raises(ConfigError, match=message):
        configure(write(content))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(write, encoding):
    expected = configure(write(TEAM)).values
    assert configure(write(TEAM.replace("\n", "\r\n"), encoding=encoding)).values == expected


def test_print_config_and_save_config_need_no_scene(write, tmp_path, capsys):
    words = ["with", f"config={write(TEAM)}", "env_args.path=absent"]
    assert main(["print_config", *words]) == 0
    printed = capsys.readouterr().out
    assert "t_max = '20000000/agents'" in printed and re.search("threaded.*no effect", printed)
    assert main(["save_config", *words, f"config_filename={tmp_path / 'later.json'}"]) == 0
    later = resolve([f"config={tmp_path / 'later.json'}"])
    holds(later.for_team(4).values, t_max=5_000_000, rollout_steps=2560)


def test_a_sweep_hands_its_trials_the_counts_unconverted(write):
    search = Search()
    search.add(from_assignments([f"with.config={write(TEAM)}", "grid.lr=[0.1,0.2]"]))
    assert [trial.values["t_max"] for trial in plan(search).trials] == ["20000000/agents"] * 2


def test_only_counts_of_steps_can_wait_for_the_team():
    assert (
        resolve(["config=vdn", "env=spread", "t_max=1e3/agents"]).for_team(3).values["t_max"] == 334
    )
    with pytest.raises(ConfigError, match="expected a whole number"):
        resolve(["config=vdn", "env=spread", "batch_size_run=8/agents"])


@pytest.mark.parametrize("trainer", ["poca", "ppo", "sac"])
def test_a_run_records_only_our_keys_and_so_repeats_and_resumes(write, tmp_path, trainer):
    hyper = {"batch_size": 30, "buffer_size": 150, "learning_rate_schedule": "constant"}
    hyper |= {"save_replay_buffer": True, "steps_per_update": 60} if trainer == "sac" else {}
    network = {"hidden_units": 8, "num_layers": 1}
    own = {"hyperparameters": hyper, "network_settings": network, "max_steps": 600}
    path = write(one(trainer_type=trainer, checkpoint_interval=300, **own))
    quiet = {"local_results_path": tmp_path, "use_tensorboard": False}
    brief = {"test_nepisode": 2, "batch_size_run": 2, "scene_defaults": False, "use_cuda": False}
    run = marl.train(path, "spread", seed=1, **brief, **quiet)
    assert run.t_env == 200 and run.metrics["agent_steps"] == 600 and run.clock.updates >= 4
    path.unlink()
    record = tmp_path / "sacred/1/config.json"
    holds(json.loads(record.read_text(encoding="utf-8")), t_max=200, save_model_interval=100)
    assert marl.train(record, **quiet).curves["grad_norm"] == run.curves["grad_norm"]
    resumed = marl.train(checkpoint_path=run.models, t_max="900/agents", **quiet)
    assert resumed.t_env == 300 and resumed.clock.updates > run.clock.updates


def duel(**settings):
    hyper = {"batch_size": 16, "buffer_size": 32}
    return {"hyperparameters": hyper, "self_play": {"save_steps": 40}, "max_steps": 100} | settings


def test_self_play_counts_the_steps_of_the_learning_team(write, tmp_path):
    class Pairs(Duel):
        spec = replace(Duel.spec, n_agents=4)
        teams = ("Player?team=0",) * 2 + ("Player?team=1",) * 2

        def step(self, actions):
            return self.show(), marl.Outcome(terminated=True)

        def show(self):
            return marl.Observation([[1, 0, 0, 0]] * 4)

    content = one(**duel(max_steps=128)) | {"env_settings": {"max_lifetime_restarts": 10}}
    run = marl.train(write(content), Pairs, local_results_path=tmp_path, **QUICK)
    holds(run.config, t_max=64, log_interval=25_000)
    assert (run.t_env, run.clock.agent_steps, run.clock.updates) == (64, 128, 4)


def test_each_behaviour_trains_as_its_part_of_the_file_says(write, tmp_path):
    sac = duel(trainer_type="sac", max_steps=200)
    sac["hyperparameters"]["steps_per_update"] = 20
    path = write({"behaviors": {"Left": duel(trainer_type="poca"), "Right Hand": sac}})
    run = marl.train(path, UnlikeDuel, local_results_path=tmp_path, **QUICK)
    assert run.config["t_max"] == 300 and "/agents" not in json.dumps(run.config)
    holds(run.config["behaviours"]["Left"], critic_type="poca_critic", t_max=100, rollout_steps=32)
    holds(run.config["behaviours"]["Right_Hand"], learner="sac_learner", updates_per_step=0.05)
    assert run.metrics["Left/agent_steps"] >= 100 and "Right_Hand/temperature" in run.metrics
