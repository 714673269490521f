"""Joining a resumed run to its earlier parts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from marl.results.differences import differing, group_by, significant, text
from marl.results.files import mapping, number
from marl.results.runs import Point, Run, shared_depth

# Only a run's first part has these.
_STARTING_KEYS = ("init_from", "critic_from")
# A run from before this key gains it when resumed, and is still a seed like its fellows.
_SPELLED_OUT_ON_RESUME = "env_args.image_layout"


@dataclass(eq=False)
class Trial:
    """One seed's training from start to end: a run, and the runs that resumed it."""

    parts: list[Run]

    @property
    def last(self) -> Run:
        return self.parts[-1]

    @property
    def id(self) -> str:
        return "+".join(part.id for part in self.parts)

    @cached_property
    def changed_on_resume(self) -> str:
        """The settings of its earlier parts that later changed. Training on for longer is none."""
        each = [significant(part, ignore=["t_max", *_STARTING_KEYS]) for part in self.parts]
        return " then ".join(
            " ".join(f"{key}={text(earlier.get(key))}" for key in keys)
            for part, (earlier, later) in zip(self.parts, pairwise(each), strict=False)
            if (keys := [key for key in differing([earlier, later]) if key in part.settings])
        )

    def settings(self, ignore: Sequence[str]) -> dict[str, Any]:
        """All that must be equal for two trials to be seeds of one group."""
        first = significant(self.parts[0], ignore)
        settings = significant(self.last, ignore)
        settings |= {key: first[key] for key in _STARTING_KEYS if key in first}
        if _SPELLED_OUT_ON_RESUME not in self.parts[0].settings:
            settings.pop(_SPELLED_OUT_ON_RESUME, None)
        if "code" not in self.parts[0].own_meta:  # likewise the fingerprints of its own classes
            for key in mapping(self.last.own_meta.get("code")).keys() - {"marl"}:
                settings.pop(f"code.{key}", None)
        if self.changed_on_resume and "before_resume" not in ignore:
            settings["before_resume"] = self.changed_on_resume
        return settings

    def curves(self, names: Sequence[str] | None = None) -> dict[str, list[Point]]:
        """Each part counts up to the checkpoint that the next took up. The pause takes no time."""
        joined = self.parts[0].curves(names)
        for part in self.parts[1:]:
            later, at = part.curves(names), _resumed_step(part)
            if math.isnan(at):
                at = min((points[0].step for points in later.values()), default=math.inf)
            kept = {name: [p for p in points if p.step <= at] for name, points in joined.items()}
            spent = max((points[-1].seconds for points in kept.values() if points), default=0.0)
            for name, points in later.items():
                before = [p for p in kept.get(name, ()) if p.step < points[0].step]
                kept[name] = before + [p._replace(seconds=p.seconds + spent) for p in points]
            joined = {name: points for name, points in kept.items() if points}
        return joined


def parents(runs: Sequence[Run]) -> dict[Run, Run]:
    """For each run that loaded a checkpoint, the run that saved it, if that is among them."""
    loaders = [run for run in runs if run.settings.get("checkpoint_path")]
    savers = group_by(runs if loaders else (), lambda run: run.token)
    found = {}
    for run in loaders:
        # The path names the model folder, or one step in it.
        folders = re.split(r"[/\\]+", str(run.settings["checkpoint_path"]).rstrip("/\\"))[-2:]
        candidates = [saver for name in folders for saver in savers.get(name, ()) if saver != run]
        if candidates:  # runs in two results folders can share a token: take the nearest
            found[run] = max(candidates, key=lambda saver: shared_depth([saver.path, run.path]))
    return found


def join_resumed(runs: Sequence[Run]) -> list[Trial]:
    """The trials among ``runs``. Runs that only evaluate are in none."""
    training = [run for run in runs if not run.only_evaluates]
    parent_of = {run: one for run, one in parents(training).items() if one.task == run.task}
    trials = []
    for run in training:
        parts = [run]
        while (earlier := parent_of.get(parts[0])) and earlier not in parts:
            parts.insert(0, earlier)
        trials.append(Trial(parts))
    continued = {
        trial.parts[-2] for trial in trials if len(trial.parts) > 1 and _goes_on(*trial.parts[-2:])
    }
    return [trial for trial in trials if trial.last not in continued]


def _goes_on(earlier: Run, later: Run) -> bool:
    """Whether ``later`` takes the place of ``earlier``, and is no branch beside it."""
    if earlier.status not in ("completed", "running"):
        return True
    if Trial([earlier, later]).changed_on_resume:
        return False
    extends = number(later.settings.get("t_max")) > number(earlier.settings.get("t_max"))
    return earlier.status == "running" or (extends and later.status != "failed")


def _resumed_step(run: Run) -> float:
    return number(run.own_meta.get("checkpoint_step"))
