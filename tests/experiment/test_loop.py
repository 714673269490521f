"""When the loop updates, tests, logs and saves."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from marl.checkpoints.checkpoint import find_checkpoint
from marl.core.errors import ConfigError, DivergedError
from marl.experiment.folders import RunFolders
from marl.nets.agents import RNNAgent
from tests.running import CHAOS, CUE, Run, configure
from tests.tasks import Cue

TINY = f"config=qmix {CUE} hidden_dim=8 batch_size=8 test_nepisode=9"


@pytest.mark.parametrize("copies", [1, 8, 40])
@pytest.mark.parametrize(
    ("rate", "expected"), [("updates_per_episode=0.25", 18), ("updates_per_step=0.1", 21)]
)
def test_updates_do_not_depend_on_the_number_of_copies(copies, rate, expected, tmp_path):
    run = Run(f"{TINY} env_args.delay=2 t_max=240 batch_size_run={copies} {rate}", tmp_path)
    # The first 7 of 80 episodes only fill the buffer.
    assert [run.latest[key] for key in ("episode", "agent_steps", "updates")] == [80, 480, expected]


def test_tests_come_first_on_their_interval_and_last_and_checkpoints_follow(tmp_path, capsys):
    words = "t_max=500 batch_size_run=4 test_interval=200 save_model_interval=300 log_interval=250"
    run = Run(f"{TINY} {words} lr=0.01 updates_per_episode=0.25", tmp_path)
    tests = dict(run.curves["test_return_mean"])
    assert list(tests) == [0, 200, 400, 500]
    new_bests = {t for t in tests if all(tests[t] > tests[e] for e in tests if e < t)}
    assert run.steps_saved == sorted({300, 500} | new_bests) and 200 in new_bests
    assert [t for t, _ in run.curves["loss"]] == [252, 500]
    assert {
        "return_std",
        "ep_length_mean",
        "epsilon",
        "grad_norm",
        "buffer_fill",
    } < run.latest.keys()
    printed = capsys.readouterr().out
    assert (
        printed.count("td_error_abs") == 2 and "evaluate=True" in printed and "\x1b" not in printed
    )


def test_rewards_and_the_environments_numbers_are_logged_apart(tmp_path):
    latest = Run(f"config=iql {CHAOS} t_max=50 common_reward=False", tmp_path).latest
    own = [latest[f"test_agent_{i}_return_mean"] for i in range(3)]
    assert latest["test_return_mean"] == pytest.approx(latest["test_team_return_mean"] + sum(own))
    assert latest["test_individual_return_mean"] == pytest.approx(sum(own) / 3)
    assert latest["test_won_mean"] == 1


def test_continuous_actions_are_refused_by_qmix_which_names_those_that_take_them(tmp_path):
    with pytest.raises(ConfigError, match=r"qmix can't learn continuous.*maddpg.*mappo") as caught:
        Run(f"{TINY} env_args.actions=continuous", tmp_path)
    assert "coma" not in str(caught.value) and not list(tmp_path.glob("models/*"))


def test_a_buffer_that_cannot_fit_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"GB for a buffer .*but there is only.*buffer_size"):
        Run(f"{TINY} buffer_size=1e12 t_max=1e12", tmp_path)


def test_divergence_stops_the_run_and_leaves_a_sound_checkpoint(tmp_path):
    with pytest.raises(DivergedError, match="'loss'"):
        Run(f"{TINY} lr=1e30 t_max=1000", tmp_path)
    (models,) = tmp_path.glob("models/*")
    assert all(w.isfinite().all() for w in find_checkpoint(models).read("learner")["mac"].values())


def test_runs_that_start_together_get_folders_of_their_own_inside_the_results(tmp_path):
    settings = configure(f"{TINY} seed=1 'name=../a b:c' local_results_path={tmp_path}").settings
    with ThreadPoolExecutor(8) as pool:
        claimed = list(pool.map(RunFolders.claim, [settings] * 8))
    assert len({folders.models for folders in claimed}) == len(list(tmp_path.glob("models/*"))) == 8
    assert claimed[0].token.startswith("a-b-c_Cue_seed1_")


def test_a_critic_warms_up_on_random_play_and_serves_another_run(tmp_path, capsys):
    words = f"config=ddpg {CUE} env_args.actions=continuous critic_hidden_dim=16 critic_lr=0.01"
    words += " prefill_steps=200 updates_per_step=0 prioritised_replay=True"
    warmed = Run(f"{words} t_max=300 critic_warm_start=True patience=2", tmp_path)
    assert 2 < warmed.latest["warm_start_epochs"] < 200 and 200 in warmed.steps_saved
    assert {"noise_scale", "priority_mean", "priority_variance"} < warmed.latest.keys()
    assert "The critic warmed up" in capsys.readouterr().out

    def weights(run, name):
        return [x.tolist() for x in find_checkpoint(run.models).read("learner")[name].values()]

    cold = Run(f"{words} t_max=0", tmp_path)
    reused = Run(f"{words} t_max=0 seed=2 critic_from={warmed.models}", tmp_path)
    assert weights(cold, "mac") == weights(warmed, "mac") != weights(reused, "mac")
    assert weights(cold, "critic") != weights(warmed, "critic") == weights(reused, "target_critic")


def test_rode_says_what_its_roles_hold_and_does_not_form_them_again(tmp_path, capsys):
    words = f"config=rode {CHAOS} batch_size=4 role_action_spaces_update_start=100 hidden_dim=8"
    first = Run(f"{words} t_max=300 updates_per_episode=0.25", tmp_path)
    assert "Role 0 holds the actions [0" in capsys.readouterr().out and "role_loss" in first.latest
    resumed = Run(f"checkpoint_path={first.models} t_max=400", tmp_path)
    assert "holds the actions" not in capsys.readouterr().out and "role_loss" in resumed.latest
    anew = Run(f"{words} init_from={first.models} t_max=60 epsilon_anneal_time=50", tmp_path)
    assert anew.latest["epsilon"] == 0.05


@pytest.mark.parametrize("copies", [1, 8, 40])
@pytest.mark.parametrize("size", ["batch_size=10", "rollout_steps=10"])
def test_on_policy_updates_do_not_depend_on_the_number_of_copies(copies, size, tmp_path):
    run = Run(f"config=ia2c {CUE} t_max=120 batch_size_run={copies} {size}", tmp_path)
    assert run.latest["updates"] == 12


def test_a_policy_is_judged_on_observations_scaled_as_when_it_acted(tmp_path):
    words = f"config=ia2c {CHAOS} batch_size_run=1 standardise_observations=True t_max=200"
    assert Run(words, tmp_path).latest["kl"] < 1e-6


class Editor(Cue):
    exclusive = True


def test_tests_in_a_borrowed_environment_leave_long_episodes_time_to_end(tmp_path):
    words = f"{TINY} env=tests.experiment.test_loop:Editor env_args.delay=299 batch_size_run=2"
    run = Run(f"{words} batch_size=2 t_max=2400 test_interval=100 test_nepisode=1", tmp_path)
    assert run.latest["episode"] == 8
    assert [t_env for t_env, _ in run.curves["test_return_mean"]] == [0, 1800, 2400]


def test_a_run_that_learned_nothing_says_so(tmp_path, capsys):
    Run(f"{TINY} t_max=3 batch_size_run=1", tmp_path)
    assert "Nothing was learned" in capsys.readouterr().out


def test_a_simulators_crash_loses_no_training(tmp_path):
    with pytest.raises(RuntimeError, match="fell over"):
        Run(f"{TINY} {CHAOS} batch_size_run=1 env_args.fail_at=200", tmp_path)
    (models,) = tmp_path.glob("models/*")
    assert 185 < find_checkpoint(models).t_env < 200
    assert Run(f"checkpoint_path={models} t_max=250", tmp_path).latest["updates"] > 25


class Forgetful(RNNAgent):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, x, memory, context):
        MODES.add((torch.is_grad_enabled(), self.dropout.training))
        return super().forward(self.dropout(x), memory, context)


MODES = set()


def test_dropout_is_on_only_where_a_network_is_trained(tmp_path):
    Run(f"{TINY} t_max=20 agent=tests.experiment.test_loop:Forgetful", tmp_path)
    assert {(True, True), (False, False)} == MODES
