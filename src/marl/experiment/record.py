"""A run under Sacred: the one path that the command line and ``marl.train`` share."""

import errno
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from sacred import Experiment

import marl
from marl.compat.pymarl_models import find_models
from marl.config import Config, scene_defaults
from marl.core.errors import MarlError
from marl.experiment.folders import RunFolders, require_writable
from marl.experiment.logger import SacredSink
from marl.experiment.observer import RunFolderObserver, mongo_observer, take_turns
from marl.experiment.provenance import record_code

_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EFBIG)
_LOGGER = logging.getLogger("sacred")


class Recording:
    """``program`` and ``follow`` are for ``execute``; ``follow`` also gets Sacred's run, first."""

    def __init__(
        self,
        program: Sequence[str] = (),
        follow: Callable[..., AbstractContextManager[None]] | None = None,
    ) -> None:
        self._program, self._follow = program, follow
        self.experiment: Any
        try:
            self.experiment = Experiment("marl")
        except Exception:  # no git, no commit yet, another user's clone: none may stop a run
            self.experiment = Experiment("marl", save_git_info=False)
        self.experiment.logger = _LOGGER

        @self.experiment.main
        def train(_run: Any) -> float:
            """Train, or with evaluate=True only test. This is the default."""
            return self._train(_run)

    def run(
        self, config: Config, command: str = "train", flags: Mapping[str, Any] | None = None
    ) -> Any:
        """Carry out one of Sacred's commands, with its ``flags``. Returns Sacred's run."""
        self._config, experiment, options = config, self.experiment, dict(flags or {})
        experiment.path = config.settings.name
        is_for_later = command == "save_config" or options.get("--queue")
        values = config.values | config.pending  # a run records numbers once it has them
        experiment.add_config(scene_defaults.as_asked(config) if is_for_later else values)
        address, folder = options.pop("--mongo_db", None), options.pop("--file_storage", None)
        if command == "train":
            experiment.observers += _observers(config.settings.local_results_path, address, folder)
        meta = {"marl": _meta(config) | record_code(experiment, config)}
        try:
            run = experiment._create_run(command, options=options, meta_info=meta)
            run.capture_mode = run.capture_mode or "sys"  # "fd" uses other processes, and is flaky
            take_turns(run)
            run()
        except OSError as error:
            if error.errno not in _OF_THE_DISK:
                raise
            where = error.filename or "the disk"
            raise MarlError(f"Can't use {where}: {error.strerror}.") from error
        return run

    def _train(self, run: Any) -> float:
        from marl.experiment.run import execute  # imports torch

        run.run_logger.addFilter(_is_wanted)
        folders = RunFolders.claim(self._config.settings)
        run.info["token"] = folders.token
        sink = SacredSink(run)
        sink.flush()  # however soon it is killed, the run names its model folder
        follow = self._follow and partial(self._follow, run)
        return execute(self._config, folders, [sink], self._program, follow)["test_return_mean"]


def _is_wanted(record: logging.LogRecord) -> bool:
    """Sacred's own lines, such as "Failed after", show only if -l asks for them."""
    return _LOGGER.isEnabledFor(logging.INFO) or " after %s" not in str(record.msg)


def _observers(results: Path, mongo_address: str | None, folder: str | None) -> list[Any]:
    database = [mongo_observer(mongo_address, results)] if mongo_address else []
    require_writable(results)
    folders = [results / "sacred", *([Path(folder)] if folder else [])]
    return [*database, *map(RunFolderObserver, {f.resolve(): f for f in folders}.values())]


def _meta(config: Config) -> dict[str, Any]:
    """What ``marl.results`` can't tell from the settings. Sacred writes it as the run starts."""
    settings = config.settings
    meta: dict[str, Any] = {"version": marl.__version__, "task": settings.task}
    if path := settings.checkpoint_path:
        meta["checkpoint_step"] = find_models(path, settings.load_step).t_env
    return meta
