"""Sacred's file observer, made safe to read at any moment and to run beside other observers."""

import json
import time
from pathlib import Path
from typing import Any

from sacred.observers import FileStorageObserver
from sacred.serializer import flatten


class RunFolderObserver(FileStorageObserver):
    def save_json(self, obj: Any, filename: str) -> None:
        """Replace the file in one move, so that a kill can't leave half of it."""
        final = Path(self.dir, filename)
        partial = final.with_name(f".{filename}.partial")
        partial.write_text(json.dumps(flatten(obj), sort_keys=True, indent=2), encoding="utf-8")
        for pause in (0.05, 0.2, 1.0):
            try:
                partial.replace(final)
                return
            except PermissionError:  # Windows, while someone is reading it
                time.sleep(pause)
        partial.replace(final)

    def started_event(self, *arguments: Any, **keywords: Any) -> Any:
        # With -m the database hands out the id, and knows nothing of the folders here.
        if Path(self.basedir, str(keywords["_id"])).exists():
            keywords["_id"] = None
        own_id = super().started_event(*arguments, **keywords)
        for name in ("info.json", "metrics.json"):  # readers expect them from the start
            self.save_json({}, name)
        return own_id
