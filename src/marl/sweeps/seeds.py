"""``seeds=[1,2,3]``: a sweep of one configuration over those seeds."""

from collections import Counter
from typing import Any

from marl.config.coerce import coerce, is_nothing
from marl.config.sources import COMMAND_LINE, Entry, Layer, Raw
from marl.core.errors import ConfigError
from marl.sweeps.plan import Plan, plan
from marl.sweeps.search import Search
from marl.sweeps.values import listed


def plan_seeds(given: Layer) -> Plan:
    """``given`` holds ``seeds`` among the keys of a run."""
    fixed = dict(given)
    entry = fixed.pop("seeds")
    try:
        seeds = _seeds(entry.value)
    except (ValueError, ConfigError) as error:
        raise ConfigError(f"Can't use 'seeds', set {entry.origin}: {error}") from error
    # A file's seed yields to the command line, as any of its keys does.
    seed = fixed.pop("seed", Entry(None, ""))
    if not is_nothing(seed.value) and (seed.origin == COMMAND_LINE or entry.origin != COMMAND_LINE):
        raise ConfigError(f"'seed' is set {seed.origin}, and 'seeds' {entry.origin}. Keep one.")
    if not is_nothing(fixed.get("checkpoint_path", Entry(None, "")).value):
        raise ConfigError(
            "'seeds' can't go with checkpoint_path, which is of one seed. To resume them, repeat "
            "what started them. To start each from a checkpoint's weights, use init_from."
        )
    return plan(Search(fixed, grid={"seed": Entry(seeds, entry.origin)}))


def _seeds(value: Any) -> list[int]:
    if isinstance(value, Raw) and ("," in value or value.startswith("[")):
        value = listed(value)
    if not (isinstance(value, list) and value):
        raise ValueError("it lists the seeds themselves, as in seeds=[1,2,3].")
    seeds = [coerce(item, int) for item in value]
    for seed, times in Counter(seeds).items():
        if not 0 <= seed < 2**32:
            raise ValueError(f"a seed is from 0 to {2**32 - 1:,}, not {seed}.")
        if times > 1:
            raise ValueError(f"{seed} is in it more than once.")
    return seeds
