"""The numbers that show whether the actors or the learner hold a run up."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from marl.runners.actors.crew import Delivery

MEMORY_SECONDS = 10.0


class Meter:
    """Rates are ratios of sums that fade, so each describes the last few seconds."""

    def __init__(self, n_actors: int) -> None:
        self._n_actors = n_actors
        self._sums: dict[str | int, float] = defaultdict(float)  # an int: that actor's steps
        self._then: float | None = None

    def report(
        self, deliveries: Sequence[Delivery], t_env: int, began: float, n_ready: int
    ) -> dict[str, float]:
        """For a round in which the learner has waited since ``began`` (``time.monotonic``)."""
        now, sums = time.monotonic(), self._sums
        elapsed, self._then = now - (self._then or began), now
        for name in sums:
            sums[name] *= math.exp(-elapsed / MEMORY_SECONDS)
        sums["seconds"] += elapsed
        sums["waiting"] += now - began
        sums["available"] += elapsed * n_ready

        returns = defaultdict(list)
        for delivery in deliveries:
            sums["playing"] += delivery.seconds
            sums[delivery.actor] += delivery.collected.steps
            for summary in delivery.collected.summaries:
                returns[delivery.actor].append(summary.common_return)
        metrics = {f"actor_{i}_return": fmean(values) for i, values in returns.items()}
        if lags := [t_env - d.weights_t_env for d in deliveries if d.collected.episodes]:
            metrics["policy_lag"] = fmean(lags)
        if sums["available"]:
            metrics["actor_idle"] = max(1 - sums["playing"] / sums["available"], 0)
            metrics["learner_idle"] = sums["waiting"] / sums["seconds"]
            for i in range(self._n_actors):
                metrics[f"actor_{i}_steps_per_second"] = sums[i] / sums["seconds"]
        return metrics
