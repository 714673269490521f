"""Sending statistics, and on request the trained networks, to Weights & Biases."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl.checkpoints.checkpoint import Checkpoint, best_of, step_folders
from marl.config import Config
from marl.core.errors import SettingError
from marl.core.optional import require
from marl.core.paths import slug
from marl.experiment.folders import RunFolders

# Runs that differ only in these are one group.
_NOT_OF_THE_GROUP = ("seed", "checkpoint_path", "load_step", "local_results_path")
# Describing the machine includes asking a cloud host's metadata service.
_OFFLINE = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}


class WandbSink:
    def __init__(self, config: Config, folders: RunFolders) -> None:
        settings = config.settings
        offline = settings.wandb_mode == "offline"
        if offline:
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        wandb = require("wandb", "wandb")
        self._models = folders.models if settings.wandb_save_model else None
        try:
            self._run = wandb.init(
                entity=settings.wandb_team,
                project=settings.wandb_project or "marl",
                name=folders.token,
                group=_group(config),
                config=config.values,
                dir=settings.local_results_path,
                mode=settings.wandb_mode,
                # Sacred already captures the output.
                settings=wandb.Settings(console="off", quiet=True, **(_OFFLINE if offline else {})),
            )
        except wandb.Error as error:
            raise SettingError("use_wandb", f"W&B could not start a run: {error}") from error

    def record_run(self, values: dict[str, Any], reasons: dict[str, str], backend: object) -> None:
        if reasons:
            self._run.config.update({key: values[key] for key in reasons}, allow_val_change=True)

    def write(self, t_env: int, statistics: Mapping[str, float]) -> None:
        self._run.log(dict(statistics), step=t_env)

    def flush(self) -> None:
        """W&B's own process already holds what was written."""

    def close(self) -> None:
        failed = sys.exception() is not None
        try:
            if self._models:
                self._add_checkpoints(self._models)
        finally:
            self._run.finish(exit_code=int(failed))

    def _add_checkpoints(self, models: Path) -> None:
        """The latest and the best, without the buffer."""
        saved = [Checkpoint.at(folder) for folder in step_folders(models)]
        files = Path(self._run.dir)
        for path in {one.path for one in (*saved[-1:], best_of(saved)) if one}:
            copy = files / "models" / path.name
            shutil.copytree(path, copy, ignore=shutil.ignore_patterns("experience.*"))
            for file in filter(Path.is_file, copy.rglob("*")):
                self._run.save(file, base_path=files, policy="end")


def _group(config: Config) -> str:
    shared = {key: value for key, value in config.values.items() if key not in _NOT_OF_THE_GROUP}
    digest = hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()
    # W&B takes up to 128 characters.
    return f"{slug(config.settings.name)[:50]}_{slug(config.settings.task)}_{digest[:10]}"
