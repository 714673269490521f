"""Sending statistics wherever they are kept."""

import io
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from marl.core.backend import Backend


class Sink(Protocol):
    def write(self, t_env: int, statistics: Mapping[str, float]) -> None: ...

    def flush(self) -> None:
        """Make all that was written outlive a kill."""

    def close(self) -> None: ...


class SacredSink:
    """Fills ``metrics.json``, and ``info.json`` with ``<name>`` and ``<name>_T`` as PyMARL does."""

    def __init__(self, run: Any) -> None:
        self._run = run
        # The MongoDB observer lists its statistics here, from Sacred's thread. Made now, the list
        # is shared by every copy of ``info`` below, and no entry can be lost between two of them.
        if any(hasattr(observer, "metrics") for observer in run.observers):
            run.info.setdefault("metrics", [])

    def write(self, t_env: int, statistics: Mapping[str, float]) -> None:
        # Replaced, not changed in place: Sacred's heartbeat thread may be saving the old one.
        info = dict(self._run.info)
        for name, value in statistics.items():
            self._run.log_scalar(name, value, t_env)
            info[name] = [*info.get(name, ()), value]
            info[f"{name}_T"] = [*info.get(f"{name}_T", ()), t_env]
        self._run.info = info

    def record_run(self, values: dict[str, Any], reasons: dict[str, str], backend: Backend) -> None:
        """Sacred records a configuration as the run starts, before the scene has had its say."""
        if reasons:
            self._run.info = self._run.info | {"scene_defaults": dict(reasons)}
        declined = [f"{what}: {why}" for what, why in backend.declined.items()]
        record = {"kernels": backend.kernels, "declined": declined}
        self._run.info = self._run.info | {"backend": record}
        self._run.config = values
        for observer in self._run.observers:
            if hasattr(observer, "save_json"):  # it keeps files
                observer.config = values
                observer.save_json(values, "config.json")
            elif "config" in (getattr(observer, "run_entry", None) or ()):  # a database's entry
                observer.run_entry["config"] = observer.run_entry["config"] | {
                    key: value for key, value in values.items() if not isinstance(value, dict)
                }

    def flush(self) -> None:
        """Write now what Sacred would write at its next heartbeat, up to 10 s later."""
        self._run._emit_heartbeat()

    def close(self) -> None:
        self.flush()  # Sacred waits only 2 s for its last heartbeat


class TensorBoardSink:
    """Writes at once. What a full disk refuses is kept, and written when there is room again.

    ``SummaryWriter`` would end the run instead, with a traceback from its thread.
    """

    def __init__(self, folder: Path) -> None:
        self._file = folder / f"events.out.tfevents.{int(time.time())}.marl"
        self._unwritten = bytearray()
        self._add(file_version="brain.Event:2")

    def write(self, t_env: int, statistics: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in statistics.items()]
        self._add(step=t_env, summary={"value": values})

    def flush(self) -> None:
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("ab", buffering=0) as file:
                while self._unwritten:
                    del self._unwritten[: file.write(self._unwritten)]

    def close(self) -> None:
        self.flush()
        if self._unwritten:
            logging.getLogger(__name__).warning("Can't write the last curves to %s.", self._file)

    def _add(self, **event: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        record = io.BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **event).SerializeToString())
        self._unwritten += record.getvalue()
        self.flush()


class Logger:
    """Writes to every sink, and remembers each statistic's latest value and its curve."""

    def __init__(self, sinks: Iterable[Sink] = ()) -> None:
        self.sinks = list(sinks)
        self.latest: dict[str, float] = {}
        self.curves: dict[str, list[tuple[int, float]]] = {}

    def log(self, t_env: int, statistics: Mapping[str, float]) -> None:
        statistics = {name: float(value) for name, value in statistics.items()}
        self.latest |= statistics
        for name, value in statistics.items():
            self.curves.setdefault(name, []).append((t_env, value))
        for sink in self.sinks:
            sink.write(t_env, statistics)

    def record_run(self, values: dict[str, Any], reasons: dict[str, str], backend: Backend) -> None:
        """The final settings, why the scene chose those that it did, and the kernels in use."""
        for sink in self.sinks:
            if hasattr(sink, "record_run"):
                sink.record_run(values, reasons, backend)

    def flush(self) -> None:
        """A checkpoint must not be ahead of its curves."""
        for sink in self.sinks:
            sink.flush()

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()
