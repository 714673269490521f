"""Refusing a run that can't fit in memory, before it collects."""

from collections.abc import Callable

from marl.core.errors import ConfigError
from marl.core.memory import Need, describe_bytes, memory_limit
from marl.core.survey import Survey
from marl.experiment.build import Parts


def require_room(parts: Parts, t_max: int, survey: Callable[[], Survey | None]) -> None:
    """``survey`` is asked how long episodes are only if that could matter."""
    seen = survey() if _shortfall(parts.feed.needs(episode_steps=t_max)) else None
    if seen and (problem := _shortfall(parts.feed.needs(seen.episode_steps))):
        raise ConfigError(problem)


def _shortfall(needs: list[Need]) -> str | None:
    for device in {need.device for need in needs}:
        there = sorted((need for need in needs if need.device == device), key=lambda n: -n.size)
        total, limit = sum(need.size for need in there), memory_limit(device)
        if total > limit:
            shares = ", and ".join(f"{describe_bytes(n.size)} for {n.purpose}" for n in there)
            return (
                f"This run would take {shares}, but there is only {describe_bytes(limit)} of "
                f"memory{' on the GPU' * (device.type == 'cuda')}. {there[0].remedy}"
            )
    return None
