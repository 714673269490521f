"""Sending statistics wherever they are kept."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol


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

    def flush(self) -> None:
        """Write now what Sacred would write at its next heartbeat, up to 10 s later."""
        self._run._emit_heartbeat()

    def close(self) -> None:
        self.flush()  # Sacred waits only 2 s for its last heartbeat


class TensorBoardSink:
    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(folder), flush_secs=10)

    def write(self, t_env: int, statistics: Mapping[str, float]) -> None:
        for name, value in statistics.items():
            self._writer.add_scalar(name, value, t_env)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


class Logger:
    """Writes to every sink, and remembers the latest value of each statistic."""

    def __init__(self, sinks: Iterable[Sink] = ()) -> None:
        self.sinks = list(sinks)
        self.latest: dict[str, float] = {}

    def log(self, t_env: int, statistics: Mapping[str, float]) -> None:
        statistics = {name: float(value) for name, value in statistics.items()}
        self.latest |= statistics
        for sink in self.sinks:
            sink.write(t_env, statistics)

    def flush(self) -> None:
        """A checkpoint must not be ahead of its curves."""
        for sink in self.sinks:
            sink.flush()

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()
