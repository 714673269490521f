import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from marl.results import statistics
from marl.results.comparison import compare, finished_trials, score_table
from marl.results.curves import band, lines, smoothed, up_to
from marl.results.runs import TEST_RETURN, Point
from marl.results.statistics import bootstrap_improvement
from tests.results.written import grouped, write_run, write_sweep


def scores(*tasks):
    return [np.array(task, float) for task in tasks]


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    # In order: -50 0 | 1 2 4 9 | 10 1000
    assert statistics.interquartile_mean(scores([1000, 0, 2, 9], [4, -50, 10, 1])) == 4
    assert statistics.interquartile_mean(scores([0, 1, 2, 6, 100])) == 3


def test_tasks_weigh_the_same_in_the_mean():
    assert statistics.mean(scores([0, 0, 0], [1])) == 0.5


def test_probability_of_improvement():
    # First task: of 6 pairs X wins 3 and ties 1, so 3.5 / 6. Second: it never wins.
    x, y = scores([1, 3, 5], [0, 0]), scores([2, 3], [1, 2])
    assert statistics.probability_of_improvement(x, y) == pytest.approx(3.5 / 12)
    assert statistics.probability_of_improvement(y, x) == pytest.approx(8.5 / 12)
    a, b = np.random.default_rng(0).integers(5, size=(2, 9)).astype(float)
    expected = mannwhitneyu(a, b).statistic / 81
    assert statistics.probability_of_improvement([a], [b]) == pytest.approx(expected)


def test_a_profile_counts_runs_strictly_above_each_threshold():
    profile = partial(statistics.performance_profile, thresholds=np.array([0, 0.5, 0.7, 1]))
    estimate = statistics.bootstrap(profile, scores([0, 0.5, 0.6, 1], [0.8, 0.9]))
    assert estimate.value.tolist() == [7 / 8, 6 / 8, 5 / 8, 0]
    # Above 0.5, the first task's share is 0 or 1 in 1/16 of draws each; the second's is always 1.
    assert (estimate.low[1], estimate.high[1]) == (0.5, 1)


def test_the_bootstrap_keeps_within_tasks():
    """Drawing across tasks would give these an interval as wide as 0 to 100."""
    estimate = statistics.bootstrap(statistics.mean, scores([0, 0, 0], [100, 100, 100]))
    assert tuple(estimate) == (50, 50, 50)


def test_the_interval_is_that_of_the_exact_distribution():
    # The sum of the two tasks' draws is Binomial(8, ½): P(0) = 0.4% and P(≤ 1) = 3.5%.
    estimate = statistics.bootstrap(statistics.mean, scores([0, 0, 1, 1], [0, 0, 1, 1]))
    assert tuple(estimate) == (4 / 8, 1 / 8, 7 / 8)
    # X wins by the share of its draws that are 9, which is Binomial(8, ½) / 8 again.
    chance = statistics.bootstrap_improvement(scores([0, 9] * 4), scores([4, 5]))
    assert tuple(chance) == (4 / 8, 1 / 8, 7 / 8)


def test_a_curves_interval_is_the_plain_one_at_each_point():
    values = np.random.default_rng(0).normal(size=(4, 7))
    plain = [statistics.bootstrap(statistics.mean, [point]) for point in values]
    assert np.allclose(statistics.bootstrap_curve(values), np.transpose(plain))


def test_one_run_has_no_interval():
    estimate = statistics.bootstrap(statistics.mean, scores([1, 2], [3]))
    assert estimate.value == 2.25 and np.isnan([estimate.low, estimate.high]).all()


def test_a_band_aligns_seeds_and_marks_where_one_is_missing():
    long = tuple(scores([0, 100, 200, 300], [0, 10, 20, 30]))
    short = tuple(scores([0, 125, 190], [0, 25, 40]))
    curve = band([short, long])
    assert curve.x.tolist() == [0, 100, 200, 300]
    assert curve.mean.tolist() == [0, 15, 30, 30]
    assert (curve.low[1], curve.high[1]) == (10, 20) and np.isnan(curve.low[3])
    assert curve.whole.tolist() == [True, True, True, False]


def test_a_band_has_points_wherever_any_seed_has():
    dense, sparse = scores([0, 1, 2, 3], [0, 0, 0, 0]), scores([0, 50, 100], [2, 2, 2])
    assert band([tuple(dense), tuple(sparse)]).x.tolist() == [0, 1, 2, 3, 50, 100]
    paused = scores([0, 98, 99, 100], [0, 0, 0, 0])
    assert band([tuple(paused), tuple(sparse)]).x.tolist() == [0, 50, 98, 99, 100]


def test_against_time_a_slow_start_is_no_missing_seed():
    quick, slow = [Point(0, 0, 1), Point(9, 8, 2)], [Point(0, 2, 50), Point(9, 8, 51)]
    curve = band(lines([quick, slow], "time"))
    assert (curve.x[:3].tolist(), curve.mean[:3].tolist()) == ([0, 1, 2], [1, 1, 5])
    assert curve.whole[:3].all()


def test_smoothing_shifts_nothing():
    x = np.arange(5.0)
    assert smoothed((x, x), 3)[1].tolist() == x.tolist()
    assert smoothed((x, np.array([0, 0, 9, 0, 3.0])), 3)[1].tolist() == [0, 3, 3, 4, 3]


def test_until_takes_a_test_that_falls_just_late():
    points = [Point(step, 0, 0) for step in (0, 1010, 2030, 3005)]
    assert [up_to(points, until)[-1].step for until in (2000, 1400, 1600)] == [2030, 1010, 1010]


def test_a_sweep_from_files_to_figures(tmp_path):
    write_sweep(tmp_path)
    finished = finished_trials(grouped(tmp_path), TEST_RETURN, np.inf)
    overall, maze, race = compare(finished, [])
    # Scaled by 6 and 60: vdn has 1 | 1 2 2 5 | 5 sixths, and qmix 4 | 4 5 5 6 | 6.
    assert {name: e.value for name, e in overall.iqm.items()} == pytest.approx(
        {"qmix": 5 / 6, "vdn": 2.5 / 6}
    )
    assert overall.improvement["qmix", "vdn"].value == pytest.approx(7.5 / 9)
    assert (maze.mean["qmix"].value, race.mean["qmix"].value) == (5, 50)
    assert score_table(finished)[1] == ["maze", "qmix", "3", "200", "5 [4, 6]", "5"]


def test_the_best_is_of_the_mean_curve_and_not_of_each_seed(tmp_path):
    write_run(tmp_path, (0, 10, 0))
    write_run(tmp_path, (0, 0, 8))
    table = score_table(finished_trials(grouped(tmp_path), TEST_RETURN, np.inf))
    assert table[1][-2:] == ["4 [0, 8]", "5"]


def test_unfinished_runs_have_no_score_and_say_so(tmp_path):
    write_run(tmp_path, (0, 1, 2))
    write_run(tmp_path, (0, 3), status="RUNNING")
    write_run(tmp_path, (0,), status="FAILED")
    write_run(tmp_path, (0, 5, float("nan")))
    for until, finals, n_notes in (np.inf, [2], 3), (100, [1, 3, 5], 1):
        grouping = grouped(tmp_path)
        (trials,) = finished_trials(grouping, TEST_RETURN, until).values()
        assert [y[-1] for _, y in trials.values()] == finals
        assert len(grouping.notes) == n_notes


def test_a_method_that_missed_a_task_is_not_compared_over_all(tmp_path):
    write_sweep(tmp_path)
    write_run(tmp_path, name="iql")
    notes = []
    overall, maze, _ = compare(finished_trials(grouped(tmp_path), TEST_RETURN, np.inf), notes)
    assert "iql" not in overall.iqm and "iql" in maze.iqm
    assert notes == ["iql has scores on 1 of 2 tasks: it is not compared over all tasks."]


def test_many_runs_need_no_array_of_all_pairs():
    x, y = np.random.default_rng(0).integers(0, 50, (2, 200)).astype(float)
    bootstrap_improvement([x[:2]], [y[:2]])  # imports SciPy
    tracemalloc.start()
    estimate = bootstrap_improvement([x], [y])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimate.value == pytest.approx((1 + np.sign(x[:, None] - y).mean()) / 2)
    assert peak < 40e6  # one batch of all pairs takes 160 MB
