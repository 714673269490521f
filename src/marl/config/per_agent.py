"""Numbers that depend on the size of the team, such as ``t_max=2e6/agents``.

They stay text until the environment has started. Before that they read as for a team of one.
"""

import math
import re
from collections.abc import Container
from dataclasses import replace
from typing import Any

from marl.config.sources import Layer

# Nothing that these keys govern is built before the environment has started.
OF_THE_RUN = (
    *("t_max", "test_interval", "save_model_interval"),
    *("log_interval", "runner_log_interval", "learner_log_interval"),
)
COUNTS = (
    *(*OF_THE_RUN, "anneal_time"),
    *("rollout_steps", "batch_size", "buffer_steps", "prefill_steps", "bc_steps", "bc_batch_size"),
)
RATES = ("updates_per_step",)

_NUMBER = r"(\d{1,20}(?:_\d{3}){0,6}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,2})?)"
_COUNT, _RATE = re.compile(rf"{_NUMBER}/agents"), re.compile(rf"{_NUMBER}\*agents")


def count(agent_steps: int) -> str | int:
    return agent_steps and f"{agent_steps}/agents"


def rate(per_agent_step: float) -> str:
    return f"{per_agent_step:.6g}*agents"


def for_team(key: str, value: Any, n_agents: int) -> Any:
    """Counts are rounded up. Any other value is returned as it is."""
    if key in COUNTS and (found := _COUNT.fullmatch(str(value))):
        return math.ceil(float(found[1]) / n_agents)
    if key in RATES and (found := _RATE.fullmatch(str(value))):
        return float(f"{float(found[1]) * n_agents:.6g}")
    return value


def pending(entries: Layer) -> dict[str, str]:
    """The keys that wait for the size of the team, with their text."""
    given = {key: entries[key].value for key in entries if key in COUNTS + RATES}
    return {key: str(value) for key, value in given.items() if for_team(key, value, 1) is not value}


def settled(entries: Layer, n_agents: int, keys: Container[str]) -> Layer:
    return entries | {
        key: replace(entries[key], value=for_team(key, text, n_agents))
        for key, text in pending(entries).items()
        if key in keys
    }
