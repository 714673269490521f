"""A finished trial, read back from its folder."""

from functools import cached_property
from typing import Any

from marl.core.errors import MarlError
from marl.core.paths import shown
from marl.results.files import read_json
from marl.results.runs import find_runs
from marl.results.trials import join_resumed
from marl.sweeps.trial import TrialFolder


class Finished:
    """Its last Sacred run, with the curves of the runs that it resumed."""

    def __init__(self, folder: TrialFolder) -> None:
        whole = (t for t in join_resumed(find_runs([folder.path])) if t.last.status == "completed")
        if not (trial := next(whole, None)):
            raise MarlError(f"{shown(folder.path)} holds no record of a finished run.")
        self._record = trial.last.path
        self.id = int(self._record.name)
        self.models = folder.path / "models" / str(trial.last.token)
        self.curves = {
            name: [(int(point.step), point.value) for point in points]
            for name, points in trial.curves().items()
        }
        self.metrics = {name: curve[-1][1] for name, curve in self.curves.items()}

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self._record / "config.json")

    @property
    def stopped(self) -> bool:
        return "stopped_at" in read_json(self._record / "info.json")
