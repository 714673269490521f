"""Statistics for comparing methods from few runs, as in rliable and marl-eval.

A method's *scores* are a sequence with one array for each task, holding one score for each run.
Every statistic works along the last axis, so that it can take many resamples at once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from marl.core.optional import require

CONFIDENCE = 0.95
RESAMPLES = 2000
_SCORES_AT_ONCE = 500_000  # over a batch of resamples

Scores = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """A value and the ends of its interval, which are NaN where a task has a single run."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def mean(scores: Scores) -> np.ndarray:
    """The mean over tasks of the mean over runs."""
    return np.mean([task.mean(axis=-1) for task in scores], axis=0)


def interquartile_mean(scores: Scores) -> np.ndarray:
    """The mean of all n scores but the ⌊n/4⌋ lowest and the ⌊n/4⌋ highest."""
    pooled = np.concatenate(scores, axis=-1)
    return np.asarray(require("scipy.stats", "results").trim_mean(pooled, 0.25, axis=-1))


def probability_of_improvement(x: Scores, y: Scores) -> np.ndarray:
    """P(X > Y) + ½ P(X = Y) for a run of each, on a task drawn at random."""
    return np.mean([_share_of_wins(a, b) for a, b in zip(x, y, strict=True)], axis=0)


def _share_of_wins(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U over the number of pairs. Ranks need no array of all the pairs."""
    n, m = a.shape[-1], b.shape[-1]
    ranks = require("scipy.stats", "results").rankdata(np.concatenate([a, b], axis=-1), axis=-1)
    return np.asarray((ranks[..., :n].sum(axis=-1) - n * (n + 1) / 2) / (n * m))


def performance_profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """[threshold, ...]: the share of a task's runs that score above τ, averaged over tasks."""
    return mean([np.less.outer(thresholds, task) for task in scores])


def t_half_width(runs: np.ndarray) -> float:
    """Of the mean's interval by Student's t: t(n − 1) · s / √n."""
    # A plain install has no SciPy. With t = √ν tan θ, the density of θ is cos θ to the ν − 1.
    dof, edges = len(runs) - 1, np.linspace(0, np.pi / 2, 200_001)
    mass = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (dof - 1)))
    quantile = np.sqrt(dof) * np.tan(np.interp(CONFIDENCE * mass[-1], mass, edges))
    return float(quantile * runs.std(ddof=1) / np.sqrt(len(runs)))


def welch_p_value(x: np.ndarray, y: np.ndarray) -> float:
    """Two-sided, for equal means: t = (x̄ − ȳ) / √(s²ₓ / n + s²ᵧ / m)."""
    if np.isclose(x.mean(), y.mean(), rtol=1e-6, atol=0):
        return 1.0  # where no run varies, a rounding error would pass for a difference
    moments = [moment for runs in (x, y) for moment in (runs.mean(), runs.std(ddof=1), len(runs))]
    test = require("scipy.stats", "results").ttest_ind_from_stats
    return float(test(*moments, equal_var=False).pvalue)


def bootstrap(statistic: Callable[[Scores], np.ndarray], scores: Scores) -> Estimate:
    """The stratified percentile interval: runs are drawn again within each task, independently."""
    value = statistic(scores)
    if min(task.shape[-1] for task in scores) < 2:
        return Estimate(value, np.full_like(value, np.nan), np.full_like(value, np.nan))
    result = require("scipy.stats", "results").bootstrap(
        scores,
        lambda *resampled, axis: statistic(resampled),
        axis=-1,
        vectorized=True,
        method="percentile",
        confidence_level=CONFIDENCE,
        n_resamples=RESAMPLES,
        batch=min(500, max(1, _SCORES_AT_ONCE // sum(task.size for task in scores))),
        rng=np.random.default_rng(0),  # the same runs always give the same figure
    )
    return Estimate(value, *result.confidence_interval)


def bootstrap_curve(values: np.ndarray) -> Estimate:
    """The mean over runs at each point of ``values`` [point, run].

    It draws the runs' numbers and counts them, which is far cheaper than gathering their curves.
    """
    n_runs = values.shape[1]

    def mean_of(drawn: Scores) -> np.ndarray:
        draws = drawn[0].reshape(-1, n_runs).astype(int)
        cells = draws + n_runs * np.arange(len(draws))[:, None]
        counts = np.bincount(cells.ravel(), minlength=draws.size).reshape(drawn[0].shape)
        return values @ counts.T / n_runs

    return bootstrap(mean_of, [np.arange(n_runs)])


def bootstrap_improvement(x: Scores, y: Scores) -> Estimate:
    n_tasks = len(x)
    return bootstrap(lambda xy: probability_of_improvement(xy[:n_tasks], xy[n_tasks:]), [*x, *y])
