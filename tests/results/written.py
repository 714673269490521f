"""Runs with chosen numbers, laid out as Sacred lays them out."""

import json
from datetime import datetime, timedelta
from pathlib import Path

from marl.results.groups import group_trials
from marl.results.runs import find_runs
from marl.results.trials import join_resumed

EPYMARL_RUN = Path(__file__).with_name("epymarl_run")  # a real one, of 600 steps
BEGAN = datetime(2024, 5, 1, 12)
HOSTILE = '<script>window.hacked=1</script><a href="x">$\\frac$</a>'


def dump(path, value):
    path.write_text(json.dumps(value, sort_keys=True, indent=2), encoding="utf-8")


def write_run(
    root, returns=(0, 1, 2), *, steps=None, status="COMPLETED", task="maze", at=None, **settings
):
    """The next run under ``root``, at 100 steps a second. It resumes from step ``at``, if given."""
    sacred = root / "sacred"
    folder = sacred / str(len(list(sacred.glob("*"))) + 1)
    folder.mkdir(parents=True)
    steps = list(steps or range(0, 100 * len(returns), 100))
    stamps = [(BEGAN + timedelta(seconds=(step - (at or 0)) / 100)).isoformat() for step in steps]
    config = {"name": "qmix", "env": "grid", "seed": int(folder.name), "lr": 5e-4, "label": ""}
    config |= {"t_max": 200, "reward_scalarisation": "sum", "checkpoint_path": None}
    meta = {"marl": {"task": task} | ({} if at is None else {"checkpoint_step": at})}
    record = {"status": status, "start_time": BEGAN.isoformat(), "meta": meta}
    curve = {"steps": steps, "values": list(returns), "timestamps": stamps}
    dump(folder / "config.json", config | settings)
    dump(folder / "run.json", record | {"heartbeat": stamps[-1] if stamps else None})
    dump(folder / "metrics.json", {"loss": curve, "test_return_mean": curve} if steps else {})
    info = {"test_return_mean": list(returns), "test_return_mean_T": steps}
    dump(folder / "info.json", info | {"token": f"token{folder.name}"})
    return folder


def write_sweep(root):
    """On each of two tasks, qmix scores 4, 5 and 6 units, and vdn 1, 2 and 5."""
    for task, unit in ("maze", 1), ("race", 10):
        for name, finals in ("qmix", (4, 5, 6)), ("vdn", (1, 2, 5)):
            for seed, final in enumerate(finals):
                write_run(root, (0, unit, final * unit), task=task, name=name, seed=seed)


def grouped(root, ignore=()):
    return group_trials(join_resumed(find_runs([root])), ignore)


def members(root, ignore=()):
    groups = grouped(root, ignore).groups
    return {(group.task, group.method): [trial.id for trial in group.trials] for group in groups}
