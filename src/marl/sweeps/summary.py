"""What several seeds came to: each one's final test, and the means with their intervals."""

from collections.abc import Mapping

import numpy as np

from marl.core.paths import shown
from marl.core.words import counted
from marl.results.runs import TEST_RETURN
from marl.results.statistics import CONFIDENCE, t_half_width
from marl.results.tables import as_columns
from marl.sweeps.finished import Finished


def summary(by_seed: Mapping[int, Finished]) -> str:
    each = [("seed", "test return", "models")]
    for seed, run in by_seed.items():
        models = shown(run.models) if run.models.is_dir() else "none saved"
        each.append((str(seed), f"{run.metrics.get(TEST_RETURN, np.nan):.4g}", models))
    if len(by_seed) < 2:
        return as_columns(each, to_the_right=[0, 1])

    means = [("final test", "mean", f"{CONFIDENCE:.0%} interval")]
    in_all = set.intersection(*(set(run.metrics) for run in by_seed.values()))
    for name in sorted(filter(_is_a_test_mean, in_all), key=lambda n: (n != TEST_RETURN, n)):
        values = np.array([run.metrics[name] for run in by_seed.values()])
        mean, reach = values.mean(), t_half_width(values)
        means.append((name, f"{mean:.4g}", f"{mean - reach:.4g} to {mean + reach:.4g}"))
    return (
        f"{as_columns(each, to_the_right=[0, 1])}\n\n"
        f"Over {counted(len(by_seed), 'seed')}, by Student's t:\n"
        f"{as_columns(means, to_the_right=[1])}"
    )


def _is_a_test_mean(name: str) -> bool:
    return name.rpartition("/")[2].startswith("test_") and name.endswith("_mean")
