"""Commands and files in the shape of PyMARL's, EPyMARL's, PyMARL2's and RODE's."""

import json
from pathlib import Path

import pytest

from marl.cli import main
from marl.config import resolve_env
from marl.core.errors import ConfigError
from tests.running import CUE, Run, configure

VALUES = "agent_output_type: q; action_selector: epsilon_greedy; buffer_size: 500; "
OLD = VALUES + "target_update_interval: 200; "
POLICY = "agent_output_type: pi_logits; runner: parallel; batch_size_run: 4; batch_size: 4; "
NEW_POLICY = POLICY + "action_selector: soft_policies; target_update_interval_or_tau: 0.01; "
APART = "mac: non_shared_mac; agent: rnn_ns; "
GYMMA = "env: gymma; env_args:;  key: null;  time_limit: 100;  pretrained_wrapper: null"
ALGORITHMS = {
    "pymarl qmix": (
        OLD + "learner: q_learner; mixer: qmix; rnn_hidden_dim: 8",
        {"optimizer": "rmsprop", "hidden_dim": 8, "hypernet_layers": 1, "batch_size_run": 1},
    ),
    "pymarl parallel": (
        OLD + "learner: q_learner; mixer:; runner: parallel; batch_size_run: 8",
        {"updates_per_episode": 0.125, "target_update_interval_or_tau": 25, "mixer": None},
    ),
    "pymarl qtran": (
        OLD + "learner: qtran_learner; mixer: qtran_base; mixing_embed_dim: 9; network_size: small",
        {"optimizer": "rmsprop", "joint_embed_dim": 9, "mixer": "vdn"},
    ),
    "pymarl coma": (
        POLICY + "learner: coma_learner; action_selector: multinomial; q_nstep: 0; lr: 0.1; "
        "target_update_interval: 200; env_args:;  state_last_action: False",
        {"optimizer": "rmsprop", "critic_type": "coma_critic", "q_nstep": None, "epochs": 1}
        | {"entropy_coef": 0, "critic_hidden_dim": 128, "critic_lr": 5e-4},
    ),
    "pymarl2 qmix": (
        OLD + "learner: nq_learner; mac: n_mac; agent: n_rnn; mixer: qmix; runner: parallel; "
        "batch_size_run: 4; optimizer: 'adam'; q_lambda: False; optimizer: 'adam'; use_per: True; "
        "name: qmix_env=4",
        {"optimizer": "adam", "hypernet_layers": 2, "updates_per_episode": 0.25}
        | {"target_update_interval_or_tau": 50, "prioritised_replay": True},
    ),
    "rode": (
        OLD.replace("epsilon_greedy", "soft_epsilon_greedy")
        + "learner: rode_learner; mac: rode_mac; agent: rode; role: dot; epsilon_anneal_time: 5; "
        "epsilon_anneal_time_exp: 70",
        {"optimizer": "rmsprop", "epsilon_anneal_time": 70},
    ),
    "weighted qmix": (
        OLD + "learner: max_q_learner; mixer: qmix; w: 0.75; hysteretic_qmix: False; "
        "central_loss: 1; central_mixer: ff; central_mixing_embed_dim: 8; training_iters: 2",
        {"learner": "weighted_q_learner", "weighting": "central", "weighting_alpha": 0.75}
        | {"optimizer": "rmsprop", "updates_per_episode": 2, "target_update_interval_or_tau": 400},
    ),
    "pymarl2 qplex": (
        OLD + "learner: dmaq_qatten_learner; mixer: dmaq; num_kernel: 3; is_minus_one: True; "
        "td_lambda: 0.6; adv_hypernet_layers: 2",
        {"learner": "q_learner", "mixer": "qplex", "qplex_heads": 3, "optimizer": "adam"},
    ),
    "facmac": (
        "agent_output_type: ~; action_selector: ~; learner: facmac_learner; mac: cqmix_mac; "
        "agent: mlp; mixer: qmix; runner_scope: transition; buffer_size: 900; learn_interval: 4; "
        "target_update_mode: soft; target_update_tau: 0.02; target_update_interval: ~; "
        "test_greedy: ~; act_noise: 0.2; start_steps: 8; weight_decay: True; td_lambda: 0.8",
        {"critic_type": "ddpg_critic", "mixer": "qmix", "use_rnn": False, "window": 1}
        | {"buffer_steps": 900, "updates_per_step": 0.25, "target_update_interval_or_tau": 0.02}
        | {"noise_start": 0.2, "prefill_steps": 8, "weight_decay": 0, "td_lambda": 0},
    ),
    "epymarl vdn_ns": (
        VALUES + APART + "learner: q_learner; mixer: vdn; target_update_interval_or_tau: 200",
        {"optimizer": "adam", "share_parameters": False, "updates_per_episode": 1},
    ),
    "epymarl ia2c": (
        NEW_POLICY + "learner: actor_critic_learner; critic_type: ac_critic; hidden_dim: 12",
        {"epochs": 1, "eps_clip": None, "critic_hidden_dim": 12, "standardise_advantages": False},
    ),
    "epymarl mappo_ns": (
        NEW_POLICY + APART + "learner: ppo_learner; critic_type: cv_critic_ns; epochs: 3",
        {"epochs": 3, "eps_clip": 0.2, "share_parameters": False, "critic_type": "cv_critic"},
    ),
    "epymarl maddpg_ns": (
        "agent_output_type: pi_logits; learner: maddpg_learner; mac: maddpg_mac; agent: rnn_ns; "
        "critic_type: maddpg_critic_ns; target_update_interval_or_tau: 0.01",
        {"share_parameters": False, "window": None, "critic_hidden_dim": 64, "buffer_size": 32},
    ),
}
PARALLEL = ALGORITHMS["pymarl parallel"][0]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Lines are given joined by "; ", or by ";" before an indent."""
    monkeypatch.chdir(tmp_path)

    def write(lines, name="algs/theirs.yaml"):
        Path(name).parent.mkdir(exist_ok=True)
        text = lines.replace(";  ", "\n  ").replace("; ", "\n")
        Path(name).write_text(text, encoding="utf-8")
        return name

    return write


def test_their_command_line_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = (
        "--config=qmix --env-config gymma with env_args.key=lbforaging:Foraging-5x5-2p-1f-v3 "
        "env_args.time_limit=5 rnn_hidden_dim=8 t_max=60 batch_size=2 test_nepisode=1 "
        "use_tensorboard=False"
    )
    assert main(words.split()) == 0
    config = json.loads(Path("results/sacred/1/config.json").read_text(encoding="utf-8"))
    assert (config["mixer"], config["env"], config["hidden_dim"]) == ("qmix", "gym", 8)
    assert main(["show", "results/sacred/1"]) == 0
    assert "with config=qmix env=gymma env_args.key=" in capsys.readouterr().out


def test_a_flag_without_its_value_is_named(capsys):
    assert main(["--config", "with", "env=matrix"]) == 1
    assert "--config needs a preset or a file" in capsys.readouterr().err


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_file_keeps_its_meaning_and_trains(name, write, tmp_path):
    lines, expected = ALGORITHMS[name]
    run = Run(f"config={write(lines)} {CUE} t_max=48 test_nepisode=1 save_model=False", tmp_path)
    values = run.config.values
    assert {key: values[key] for key in expected} == expected
    assert run.latest["updates"] > 0
    again = configure(write(json.dumps(values), "config.json"))
    assert (again.values, again.notices) == (values, ())


def test_a_parallel_runner_updates_once_a_round(write, tmp_path):
    words = f"config={write(PARALLEL)} {CUE} batch_size=1 test_nepisode=1 save_model=False"
    run = Run(f"{words} t_max=80", tmp_path)
    assert (run.latest["episode"], run.latest["updates"]) == (80, 10)
    assert run.config.notices[0] == "Read as a PyMARL file: rmsprop, one update per 8 episodes."


@pytest.mark.parametrize(
    ("words", "rate", "interval"),
    [
        ("", 1 / 8, 25),  # the environment's preset has a rate of its own
        ("batch_size_run=16", 1 / 16, 13),
        ("runner=episode", 1, 200),
        ("updates_per_episode=2", 2, 400),
        ("target_update_interval_or_tau=0.01", 1 / 8, 0.01),
        ("target_update_interval=80", 1 / 8, 10),
    ],
)
def test_the_command_line_has_the_last_word(write, words, rate, interval):
    values = configure(f"config={write(PARALLEL)} env=two_step {words}").values
    assert values["updates_per_episode"] == rate
    assert values["target_update_interval_or_tau"] == interval


def test_each_key_without_effect_gets_one_notice(write):
    lines = ALGORITHMS["epymarl ia2c"][0] + "; mask_before_softmax: True; buffer_size: 4"
    notices = configure(f"config={write(lines)} {CUE} repeat_id=2").notices
    named = sorted(notice.split("'")[1] for notice in notices if "no effect" in notice)
    assert named == [
        "buffer_size",
        "mask_before_softmax",
        "repeat_id",
        "target_update_interval_or_tau",
    ]


def test_their_edited_defaults_count_but_not_for_logging_and_saving(write):
    write("repeat_id: 1; gamma: 0.5; lr: 1; save_model: False; forks_own: 2", "default.yaml")
    mine = write(f"extends: {write(PARALLEL + '; lr: 2')}", "mine.yaml")
    config = configure(f"config={mine} env=skirmish")
    assert [config.values[key] for key in ("gamma", "lr", "save_model")] == [0.5, 2, True]
    assert len(config.notices) == 2 and "'forks_own'" in config.notices[1]
    ours = write("extends: qmix", "algs/ours.yaml")
    assert configure(f"config={ours} env=skirmish").values["gamma"] == 0.99


def test_the_configuration_of_a_run_of_theirs_is_read():
    path = Path(__file__).parents[1] / "results/epymarl_run/config.json"
    theirs, ours = json.loads(path.read_text(encoding="utf-8")), configure(f"'{path}'").values
    shared = theirs.keys() & ours.keys() - {"env", "env_args", "checkpoint_path"}
    differing = {key for key in shared if theirs[key] != ours[key]}
    assert len(shared) > 30 and differing <= {"local_results_path"}


def test_environment_arguments_go_to_the_constructor(write):
    gymma = [f"env={write(GYMMA, 'gymma.yaml')}", "env_args.key=Some-v0", "env_args.sight=2"]
    settings = resolve_env(gymma).settings
    assert (settings.time_limit, settings.kwargs) == (100, {"sight": 2})

    sc2 = "env: sc2; env_args:;  continuing_episode: False;  difficulty: '7';  seed: null"
    coma = write(ALGORITHMS["pymarl coma"][0])
    values = configure(f"config={coma} env={write(sc2, 'sc2.yaml')} env_args.map_name=8m").values
    assert values["env_args"]["map_name"] == "8m"
    assert values["env_args"]["kwargs"] == {"difficulty": "7", "state_last_action": False}


@pytest.mark.parametrize(
    ("lines", "words", "message"),
    [
        (PARALLEL + "; gama: 1", "", "Did you mean 'gamma'?"),
        (PARALLEL + "; lr: 1; lr: 2", "", "'lr' twice"),
        (PARALLEL + "; use_layer_norm: True", "", "agent=module:Class"),
        (PARALLEL, "q_lambda=True", "no Q\\(λ\\)"),
        (PARALLEL, "batch_size_run=0", "'batch_size_run'.*at least 1"),
        (PARALLEL, "target_update_interval=soon", "'target_update_interval'.*whole number"),
        (NEW_POLICY + "learner: pac_learner", "", "'pac_learner' is not among the learners"),
        (OLD + "learner: w_q_learner", "", "without a central Q.*config=ow_qmix"),
        (OLD + "learner: my_q_learner", "", "learners. We have"),
        (OLD + "learner: max_q_learner; central_loss: 0", "", "'central_loss'.*weight 1"),
        (OLD + "learner: dmaq_qatten_learner; mixer: dmaq_qatten", "", "without Qatten"),
        ("extends: qmix", "learner=dmaq_qatten_learner", "QPLEX is config=qplex"),
        ("learner: facmac_learner", "", "FACMAC is config=facmac"),
        (PARALLEL, "env=gymma.yaml", "name a task"),
        (PARALLEL, "env=gymma.yaml env_args.pretrained_wrapper=Tag", "register the wrapped task"),
        # Our own files are as strict as ever.
        ("extends: qmix; rnn_hidden_dim: 8", "", "Unknown key 'rnn_hidden_dim'"),
        ("extends: qmix; repeat_id: 1", "", "Unknown key 'repeat_id'"),
        ("extends: qmix; lr: 1; lr: 1", "", "'lr' twice"),
        ("extends: qmix; learner: nq_learner", "", "not among the learners"),
        ("extends: mappo", "mac=basic_mac", "needs a StochasticController"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_mistake_is_named(write, lines, words, message):
    write(GYMMA, "gymma.yaml")
    with pytest.raises(ConfigError, match=message):
        configure(f"config={write(lines)} env=matrix {words}")
