"""Where Sacred keeps a run: in a folder that is safe to read at any moment, and in MongoDB."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sacred.observers import FileStorageObserver, MongoObserver
from sacred.observers.mongo import parse_mongo_db_arg
from sacred.serializer import flatten

from marl.core.errors import ConfigError, MarlError
from marl.core.optional import require
from marl.core.paths import move_into_place

MONGO_TIMEOUT_SECONDS = 3


class RunFolderObserver(FileStorageObserver):
    """A full disk only delays its files. Sacred would give an observer up at its first failure."""

    def __init__(self, basedir: Path) -> None:
        super().__init__(basedir)
        self._metrics: dict[str, dict[str, list[Any]]] = {}
        self._started = self._metrics_are_behind = self._warned = False

    def save_json(self, obj: Any, filename: str) -> bool:
        """Replace the file in one move, so that a kill can't leave half of it. True if it did."""
        final = Path(self.dir, filename)
        partial = final.with_name(f".{filename}.partial")
        # Flattening only what JSON can't hold: this thread takes its time from training's.
        # A configuration keeps its order, which an environment's arguments may depend on.
        content = json.dumps(obj, default=flatten, sort_keys=filename != "config.json", indent=2)
        with self._writing():
            partial.write_text(content, encoding="utf-8")
            move_into_place(partial, final)
            return True
        return False

    def save_cout(self) -> None:
        with self._writing():
            super().save_cout()

    def queued_event(self, *arguments: Any, **keywords: Any) -> Any:
        self.copy_sources = False  # Sacred would look for them in the working directory
        with self._writing():
            return super().queued_event(*arguments, **self._with_free_id(keywords))

    def started_event(self, *arguments: Any, **keywords: Any) -> Any:
        with self._writing():
            own_id = super().started_event(*arguments, **self._with_free_id(keywords))
        for name in ("info.json", "metrics.json"):  # readers expect them from the start
            self.save_json({}, name)
        self._started = True
        return own_id

    def _with_free_id(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """With -m the database hands out the id, and knows nothing of the folders here."""
        is_taken = Path(self.basedir, str(keywords["_id"])).exists()
        return keywords | {"_id": None} if is_taken else keywords

    def failed_event(self, *arguments: Any, **keywords: Any) -> None:
        if self._started:  # or else it was this observer that failed, and it has no folder
            super().failed_event(*arguments, **keywords)

    def log_metrics(self, metrics_by_name: dict[str, Any], info: dict[str, Any]) -> None:
        for name, new in metrics_by_name.items():
            series = self._metrics.setdefault(name, {"steps": [], "values": [], "timestamps": []})
            series["steps"] += new["steps"]
            series["values"] += new["values"]
            series["timestamps"] += [stamp.isoformat() for stamp in new["timestamps"]]
        if metrics_by_name or self._metrics_are_behind:
            self._metrics_are_behind = not self.save_json(self._metrics, "metrics.json")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"Can't write in {self.dir or self.basedir}: {error.strerror or error}."
            if not self._started:
                raise MarlError(problem) from error
            if not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning("%s It will be tried again.", problem)


def take_turns(run: Any) -> None:
    """Let any thread call for a heartbeat, and none overlap another or the run's last record."""
    turn = threading.Lock()

    @contextmanager
    def in_turn() -> Iterator[None]:
        with turn:
            yield

    for name in ("_emit_heartbeat", "_emit_completed", "_emit_interrupted", "_emit_failed"):
        setattr(run, name, in_turn()(getattr(run, name)))


def mongo_observer(address: str, results: Path) -> MongoObserver:
    """What Sacred's ``-m address`` would make, once the server has answered.

    Left to itself it waits half a minute at each try, and ends in a traceback.
    """
    errors = require("pymongo", "mongo").errors
    try:
        where = parse_mongo_db_arg(address)
    except AttributeError:  # how its pattern's failure to match comes out
        raise ConfigError(f"-m takes DATABASE or HOST:PORT:DATABASE, not '{address}'.") from None
    patience = MONGO_TIMEOUT_SECONDS * 1000
    try:
        observer = MongoObserver(
            **where,
            failure_dir=results / "mongo_failures",  # for a run that outlives the server
            serverSelectionTimeoutMS=patience,
            connectTimeoutMS=patience,
        )
        observer.runs.find_one({}, {"_id": 1})
    except errors.ConnectionFailure as error:
        raise MarlError(
            f"No MongoDB server answered at {where.get('url', 'localhost:27017')} within "
            f"{MONGO_TIMEOUT_SECONDS} s. Start it, or leave out -m: runs are kept in files too."
        ) from error
    except (errors.PyMongoError, ValueError, KeyError, RuntimeError) as error:
        raise MarlError(f"MongoDB can't be used as '{address}': {error}") from error
    return observer
