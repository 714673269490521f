"""``marl with ... seeds=[1,2,3]``: one configuration, trained once for each seed."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from marl.cli.sweep import conclude, train_trial
from marl.config.sources import Layer
from marl.core.cores import given_cores
from marl.core.errors import ConfigError
from marl.core.garbage import importing
from marl.sweeps.conduct import conduct
from marl.sweeps.finished import Finished
from marl.sweeps.nursery import started_early
from marl.sweeps.pool import LocalPool
from marl.sweeps.resources import visible_gpus
from marl.sweeps.seeds import plan_seeds
from marl.sweeps.summary import summary

_FOR_ONE_RUN = {
    "--unobserved": "a seed is known to have finished by its record",
    "--queue": "it queues one run",
    "--pdb": "the seeds have no terminal",
    "--id": "it names one run",
}


def train_seeds(given: Layer, command: str, options: Mapping[str, Any]) -> int:
    """Sacred's ``options`` go to each seed's run."""
    if command != "train":
        raise ConfigError(f"{command} is for one run. Give it seed= in place of seeds=.")
    flags = {name: value for name, value in options.items() if name.startswith("--") and value}
    for name in flags.keys() & _FOR_ONE_RUN.keys():
        raise ConfigError(f"{name} can't go with seeds: {_FOR_ONE_RUN[name]}.")
    words = [name if value is True else f"{name}={value}" for name, value in flags.items()]
    train = partial(train_trial, flags=words)
    with started_early(train) as early:
        with importing():  # this imports torch
            planned = plan_seeds(given)
        for notice in planned.notices:
            print(notice, file=sys.stderr)
        pool = LocalPool(given_cores(), visible_gpus(), train, early)
        failed = conduct(planned.trials, lambda _: pool)
    if done := {t.values["seed"]: Finished(t.folder) for t in planned.trials if t not in failed}:
        print(f"\n{summary(done)}")
    return conclude(planned.trials, failed)
