"""Every preset finds the known optimum of a small task, and none does without its update."""

import pytest

from marl import UpdateResult
from tests.running import CUE, PRESETS, Run, configure

OFF_POLICY_ACTOR_CRITICS = ("ddpg", "maddpg", "facmac", "isac", "masac")
ON_POLICY = ("ia2c", "maa2c", "ippo", "mappo", "coma", "poca", "happo", "mat", "pac")
RECURRENT = [name for name in PRESETS if name not in OFF_POLICY_ACTOR_CRITICS]
SOLVED = 0.9


def recipe(name, updates, length):
    """Settings for about that many updates on episodes of ``length`` steps."""
    name = name.split()[0].removesuffix("_ns")
    words = "hidden_dim=32 lr=5e-3 batch_size_run=32 test_nepisode=90 save_model=False"
    if name == "mat":
        words += " transformer_dim=16 lr=2e-3"
    if name == "pac":
        words += " entropy_coef=0.05"
    if name == "pqn":
        return f"{words} batch_size=32 t_max={updates // 4 * 32 * length} epsilon_finish=1"
    if name in ON_POLICY:
        rollouts = updates // (4 if name in ("ippo", "mappo", "poca", "happo", "mat") else 1)
        return f"{words} critic_hidden_dim=32 batch_size=32 t_max={rollouts * 32 * length}"
    words += f" t_max={updates * 8 * length} updates_per_step={1 / 8 / length} batch_size=64"
    if name in OFF_POLICY_ACTOR_CRITICS:
        return f"{words} critic_hidden_dim=32 prefill_steps=256 lr=2e-3 critic_lr=1e-2"
    words += " target_update_interval_or_tau=10"
    if name == "rode":  # a role has no value of its own while every action is random
        roles = "role_action_spaces_update_start=200 n_role_clusters=2"
        return f"{words} {roles} epsilon_anneal_time={updates * 4 * length} epsilon_finish=0.2"
    return f"{words} epsilon_finish=1"


def score(name, tmp_path, task="", updates=100):
    length = 3 if "env_args.delay=2" in task else 1
    run = Run(
        f"config={name} {CUE} {recipe(name, updates, length)} test_interval=1e9 {task}", tmp_path
    )
    return run.latest["test_return_mean"]


@pytest.mark.parametrize("name", PRESETS)
def test_preset_learns_and_not_without_its_update(name, tmp_path, monkeypatch):
    # At this pace a deterministic policy hardens on its critic's first errors, in half the seeds.
    pace = ("reg=0.03", 150) if name in ("ddpg", "maddpg") else ()
    assert score(name, tmp_path, *pace) > SOLVED
    learner = configure(f"config={name} {CUE}").settings.learner.factory
    monkeypatch.setattr(learner, "update", lambda *_: UpdateResult({}))
    assert score(name, tmp_path, *pace) < 0.7


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_preset_remembers(name, tmp_path):
    updates = 600 if name == "qtran" else 300  # its agents learn at second hand, from the joint Q
    pace = "lr=1e-3" if name == "mat" else ""  # with more, it overshoots in a sixth of the seeds
    task = f"env_args.delay=2 obs_last_action=False {pace}"
    assert score(name, tmp_path, task, updates) > SOLVED


def test_the_memory_task_defeats_a_feed_forward_agent(tmp_path):
    assert score("vdn", tmp_path, "env_args.delay=2 obs_last_action=False use_rnn=False") < 0.5


@pytest.mark.parametrize("name", ["vdn", "mappo", "maddpg env_args.actions=continuous"])
def test_the_communicating_agent_passes_messages_under_any_learner(name, tmp_path):
    assert score(name, tmp_path, "env_args.swap=True agent=tarmac", updates=300) > SOLVED


def test_the_message_task_defeats_a_silent_agent(tmp_path):
    assert score("vdn", tmp_path, "env_args.swap=True") < 0.5


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("qmix", "env_args.actions=branched"),
        ("qmix_ns", "use_rnn=False optimizer=rmsprop lr=2e-3 td_lambda=0.6"),
        ("qmix", "prioritised_replay=True standardise_rewards=True standardise_returns=True"),
        ("qmix", "env_args.sensor=image"),
        ("vdn", "env_args.sensor=entities"),
        ("vdn", "env_args.delay=2 obs_last_action=False window=1 burn_in=2"),
        ("iql", "env_args.individual=True common_reward=False standardise_observations=True"),
        ("ippo", "env_args.actions=continuous"),
        ("ippo_ns", "env_args.individual=True common_reward=False q_nstep=5"),
        ("mappo", "env_args.actions=mixed n_minibatches=2 critic_use_rnn=True"),
        ("maa2c", "env_args.actions=branched"),
        ("poca", "env_args.actions=mixed"),
        ("mat", "env_args.actions=mixed env_args.swap=True"),
        ("dcg", "env_args.swap=True"),
        ("happo", "env_args.actions=continuous"),
        ("ddpg", "env_args.actions=continuous noise=ou prioritised_replay=True"),
        (
            "maddpg",
            "env_args.actions=mixed twin_critics=True policy_delay=2 critic_hidden_dim=64 lr=1e-3 "
            "prefill_steps=1500 t_max=5000",
        ),
        ("facmac", "env_args.actions=continuous"),
        ("isac", "env_args.actions=continuous env_args.individual=True common_reward=False"),
        ("masac", "env_args.actions=mixed"),
    ],
)
def test_option_learns(name, task, tmp_path):
    assert score(name, tmp_path, task, updates=200) > SOLVED


@pytest.mark.parametrize(("name", "expected"), [("qmix", 8), ("vdn", 7)])
def test_only_a_state_dependent_mixer_solves_the_two_step_game(name, expected, tmp_path):
    run = Run(f"config={name} env=two_step save_model=False", tmp_path)
    assert run.latest["test_return_mean"] == expected


@pytest.mark.parametrize("name", ["qtran", "ow_qmix", "cw_qmix", "qmix", "vdn"])
def test_only_the_unrestricted_methods_solve_the_nonmonotonic_game(name, tmp_path):
    run = Run(f"config={name} env=matrix t_max=3000 save_model=False", tmp_path)
    assert (run.latest["test_return_mean"] == 8) == (name not in ("qmix", "vdn"))
