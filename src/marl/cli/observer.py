"""Where Sacred keeps a run: in a folder that is safe to read at any moment, and in MongoDB."""

import json
import threading
from collections.abc import Callable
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
    def save_json(self, obj: Any, filename: str) -> None:
        """Replace the file in one move, so that a kill can't leave half of it."""
        final = Path(self.dir, filename)
        partial = final.with_name(f".{filename}.partial")
        # Flattening only what JSON can't hold: this thread takes its time from training's.
        content = json.dumps(obj, default=flatten, sort_keys=True, indent=2)
        partial.write_text(content, encoding="utf-8")
        move_into_place(partial, final)

    def started_event(self, *arguments: Any, **keywords: Any) -> Any:
        # With -m the database hands out the id, and knows nothing of the folders here.
        if Path(self.basedir, str(keywords["_id"])).exists():
            keywords["_id"] = None
        own_id = super().started_event(*arguments, **keywords)
        for name in ("info.json", "metrics.json"):  # readers expect them from the start
            self.save_json({}, name)
        return own_id

    def log_metrics(self, metrics_by_name: dict[str, Any], info: dict[str, Any]) -> None:
        if metrics_by_name:  # Sacred would read and write the whole file regardless
            super().log_metrics(metrics_by_name, info)


def take_turns(run: Any) -> None:
    """Let any thread call for a heartbeat, and none overlap another or the run's last record."""
    turn = threading.Lock()

    def in_turn(method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            with turn:
                method(*arguments)

        return call

    for name in ("_emit_heartbeat", "_emit_completed", "_emit_interrupted", "_emit_failed"):
        setattr(run, name, in_turn(getattr(run, name)))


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
