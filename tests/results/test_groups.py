import shutil

import pytest

from marl.results.runs import TEST_RETURN
from tests.results.written import EPYMARL_RUN, dump, grouped, members, write_run


def curve(root):
    ((trial,),) = (group.trials for group in grouped(root).groups)
    return [tuple(point) for point in trial.curves()[TEST_RETURN]]


def test_bookkeeping_does_not_part_seeds(tmp_path):
    write_run(tmp_path, use_cuda=True, wandb_mode="online", batch_size=32, use_rnn=True)
    write_run(tmp_path, use_cuda=False, test_interval=5, batch_size=32.0, use_rnn=1)
    assert members(tmp_path) == {("maze", "qmix"): ["1", "2"]}


@pytest.mark.parametrize("key, value", [("lr", 0.001), ("label", "new"), ("t_max", 999)])
def test_any_other_setting_parts_them_unless_ignored(tmp_path, key, value):
    write_run(tmp_path)
    write_run(tmp_path, **{key: value})
    write_run(tmp_path, name="vdn")
    groups = members(tmp_path)
    assert len(groups) == 3
    assert groups["maze", f"qmix ({key}={value})"] == ["2"] and groups["maze", "vdn"] == ["3"]
    assert members(tmp_path, ignore=[key])["maze", "qmix"] == ["1", "2"]


def test_other_rewards_or_rules_make_another_task_even_across_algorithms(tmp_path):
    write_run(tmp_path)
    write_run(tmp_path, name="vdn", reward_scalarisation="mean")
    write_run(tmp_path, task="race", env_args={"laps": 1})
    write_run(tmp_path, task="race", env_args={"laps": 2})
    write_run(tmp_path, task="race", name="vdn")
    assert members(tmp_path) == {
        ("maze (reward_scalarisation=mean)", "vdn"): ["2"],
        ("maze (reward_scalarisation=sum)", "qmix"): ["1"],
        ("race", "vdn"): ["5"],
        ("race (env_args.laps=1)", "qmix"): ["3"],
        ("race (env_args.laps=2)", "qmix"): ["4"],
    }


def test_settings_tuned_for_each_task_are_one_method(tmp_path):
    write_run(tmp_path, lr=0.1)
    write_run(tmp_path, lr=0.2, task="race")
    assert grouped(tmp_path).methods == ["qmix"]


def test_a_default_that_has_changed_is_named_on_both_sides(tmp_path):
    write_run(tmp_path, name="qplex", mixer="qplex")
    write_run(tmp_path, name="qplex", mixer="qplex", qplex_weight_floor=0, qplex_margin=0)
    write_run(tmp_path, name="qplex", mixer="qplex", qplex_weight_floor=0, qplex_margin=1)
    assert members(tmp_path) == {
        ("maze", "qplex (qplex_margin=0)"): ["1", "2"],
        ("maze", "qplex (qplex_margin=1)"): ["3"],
    }


def test_two_libraries_share_a_task_under_short_names(tmp_path):
    write_run(tmp_path, task="Foraging-5x5-2p-1f-v3", env_args={"time_limit": None})
    shutil.copytree(EPYMARL_RUN, tmp_path / "theirs")
    assert members(tmp_path) == {
        ("Foraging-5x5-2p-1f-v3", "qmix (library=epymarl)"): ["theirs"],
        ("Foraging-5x5-2p-1f-v3", "qmix (library=marl)"): ["1"],
    }


def test_two_libraries_are_two_methods_on_any_tasks(tmp_path):
    write_run(tmp_path)
    shutil.copytree(EPYMARL_RUN, tmp_path / "theirs")
    assert grouped(tmp_path).methods == ["qmix (library=epymarl)", "qmix (library=marl)"]


def test_a_name_holds_as_few_of_many_differences_as_suffice(tmp_path):
    for n in range(4):
        write_run(tmp_path, a=n // 2, b=n // 2, c=n // 2, d=n // 2, e=n % 2)
    assert grouped(tmp_path).methods == [f"qmix (a={a} e={e})" for a in (0, 1) for e in (0, 1)]


def test_a_runner_names_a_method_rather_than_the_keys_that_it_brings(tmp_path):
    write_run(tmp_path, runner="episode")
    write_run(tmp_path, runner="async", actor_timeout=120, n_actors=4, queue_size=2)
    assert sorted(grouped(tmp_path).methods) == ["qmix (runner=async)", "qmix (runner=episode)"]


def test_a_repeated_seed_counts_once_unless_it_went_differently(tmp_path):
    write_run(tmp_path, (0, 1), seed=7, status="FAILED")
    write_run(tmp_path, (0, 1, 2), seed=7)
    write_run(tmp_path, (0, 5, 2), seed=7)
    assert members(tmp_path) == {("maze", "qmix"): ["2", "3"]}
    assert grouped(tmp_path).notes == ["Run 1 repeats run 2, seed and all: it is left out."]


def test_a_resumed_run_goes_on_from_its_checkpoint(tmp_path):
    """The first part was killed at step 300, having last saved at 100. The pauses take no time."""
    write_run(tmp_path, (0, 1, -9, -9), status="RUNNING", seed=1)
    resumed = {"seed": 1, "status": "INTERRUPTED"}
    write_run(tmp_path, (3,), steps=[250], at=100, checkpoint_path="/moved/token1", **resumed)
    write_run(tmp_path, (4,), steps=[400], at=250, checkpoint_path=r"C:\m\token2\250", seed=1)
    assert curve(tmp_path) == [(0, 0, 0), (100, 1, 1), (250, 3, 2.5), (400, 4, 4)]
    assert members(tmp_path) == {("maze", "qmix"): ["1+2+3"]}


def test_a_finished_run_trained_on_is_one_trial(tmp_path):
    write_run(tmp_path, seed=1)
    write_run(tmp_path, (3,), steps=[300], at=200, checkpoint_path="token1", seed=1, t_max=300)
    assert [step for step, _, _ in curve(tmp_path)] == [0, 100, 200, 300]


def test_a_run_that_changed_course_is_not_a_seed_of_either_setting(tmp_path):
    write_run(tmp_path, lr=0.1)
    write_run(tmp_path, lr=0.2)
    write_run(tmp_path, (5,), steps=[200], at=100, checkpoint_path="token1", lr=0.2)
    assert members(tmp_path) == {
        ("maze", "qmix (lr=0.1)"): ["1"],
        ("maze", "qmix (lr=0.2)"): ["2"],
        ("maze", "qmix (before_resume=lr=0.1 lr=0.2)"): ["1+3"],
    }


def test_a_resumed_run_keeps_the_weights_it_started_from(tmp_path):
    write_run(tmp_path, init_from="old")
    write_run(tmp_path, (0, 5), init_from="old", status="INTERRUPTED")
    write_run(tmp_path, (6,), steps=[200], at=100, checkpoint_path="token2", init_from=None)
    write_run(tmp_path, init_from=None)
    assert members(tmp_path) == {
        ("maze", "qmix (init_from=old)"): ["1", "2+3"],
        ("maze", "qmix"): ["4"],
    }


def test_two_resumes_of_one_run_are_one_seed(tmp_path):
    write_run(tmp_path, (0, 1), status="INTERRUPTED", seed=1)
    write_run(tmp_path, (), at=100, checkpoint_path="token1", seed=1, status="FAILED")
    write_run(tmp_path, (2,), steps=[200], at=100, checkpoint_path="token1", seed=1)
    assert members(tmp_path) == {("maze", "qmix"): ["1+3"]}


def test_evaluations_are_in_no_curve(tmp_path):
    write_run(tmp_path)
    write_run(tmp_path, (99,), steps=[200], at=200, checkpoint_path="token1", evaluate=True)
    assert [value for _, value, _ in curve(tmp_path)] == [0, 1, 2]


def test_epymarls_resumed_runs_are_joined_too(tmp_path):
    first, second = (shutil.copytree(EPYMARL_RUN, tmp_path / name) for name in "12")
    (trial,) = grouped(first).groups[0].trials
    dump(first / "run.json", {"status": "INTERRUPTED"})
    config = (first / "config.json").read_text()
    path = f'"checkpoint_path": "results/models/{trial.last.token}"'
    (second / "config.json").write_text(config.replace('"checkpoint_path": ""', path))
    (second / "cout.txt").unlink()
    dump(second / "metrics.json", {TEST_RETURN: {"steps": [356, 560], "values": [0.5, 1]}})
    (second / "info.json").unlink()
    assert [point[:2] for point in curve(tmp_path)] == [(20, 0), (236, 0), (356, 0.5), (560, 1)]


def test_resuming_a_run_from_before_image_layout_makes_no_new_task(tmp_path):
    write_run(tmp_path, (0, 1), status="INTERRUPTED", seed=1)
    resumed = {"checkpoint_path": "token1", "env_args": {"image_layout": "flat_stacks"}}
    write_run(tmp_path, (2,), steps=[200], at=100, seed=1, **resumed)
    write_run(tmp_path)
    assert members(tmp_path) == {("maze", "qmix"): ["1+2", "3"]}
