"""Where a run's files go."""

from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from marl.config import RunSettings
from marl.core.errors import SettingError
from marl.core.paths import slug


@dataclass(frozen=True)
class RunFolders:
    token: str
    models: Path
    curves: Path
    env_logs: Path
    replays: Path

    @property
    def onnx(self) -> Path:
        """The same for every run of a task."""
        return self.models.parents[1] / "onnx" / self.curves.parent.name

    @staticmethod
    def claim(settings: RunSettings) -> "RunFolders":
        """Making the model folder reserves the token, even among runs that start together."""
        root, task = settings.local_results_path, slug(settings.task)
        stem = f"{slug(settings.name)}_{task}_seed{settings.seed}_{datetime.now():%Y%m%d-%H%M%S}"
        for attempt in count(1):
            token = stem if attempt == 1 else f"{stem}_{attempt}"
            folders = RunFolders(
                token,
                root / "models" / token,
                root / "tb_logs" / task / token,
                root / "env_logs" / token,
                root / "replays" / token,
            )
            if not folders.curves.exists():
                try:
                    folders.models.mkdir(parents=True)
                    break
                except FileExistsError:
                    continue
        return folders

    def release(self) -> None:
        """Remove the model folder if nothing was saved in it."""
        if self.models.is_dir() and not any(self.models.iterdir()):
            self.models.rmdir()


def require_writable(root: Path) -> None:
    try:
        (root / "models").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SettingError("local_results_path", f"can't make {root}: {error.strerror}.") from error
