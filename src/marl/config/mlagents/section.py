"""Taking the keys of a trainer file one by one, so that none can be passed over in silence."""

from dataclasses import MISSING
from pathlib import Path
from typing import Any, NamedTuple

from marl.config.coerce import check_limits, coerce, is_nothing
from marl.config.sources import Entry, Layer, Placed
from marl.core.errors import ConfigError, nearest
from marl.core.settings import KeyInfo

BY_DEFAULT = "by ML-Agents' default"


class Row(NamedTuple):
    """What became of one of their keys."""

    key: str  # from its behaviour, or from the top of the file
    value: Any
    is_written: bool  # if not, the value is their default
    ours: Layer  # empty if it has no effect
    remark: str = ""


class Section:
    """A mapping in the file. Its rows go to ``rows``, which it shares with those under it."""

    def __init__(self, path: Path, placed: Placed, name: str, rows: list[Row]) -> None:
        self.path, self.line, self.name, self.rows = path, placed.line, name, rows
        if not (isinstance(placed.value, dict) or is_nothing(placed.value)):
            raise ConfigError(f"{path}, line {placed.line}: expected keys under '{name}'.")
        self.items: dict[str, Placed] = placed.value if isinstance(placed.value, dict) else {}
        self._values: dict[str, Any] = {}  # of every key that was asked for
        self._sections: list[Section] = []

    def has(self, key: str) -> bool:
        """``key: null`` is as good as no line. ``none`` is one of their choices."""
        self._values.setdefault(key, None)
        value = self.items[key].value if key in self.items else None
        return value == "none" or not is_nothing(value)

    def get(self, key: str, kind: Any, default: Any = MISSING, **limits: Any) -> Any:
        value = default
        if self.has(key):
            try:
                value = coerce(self.items[key].plain(), kind)
                check_limits(value, KeyInfo(**limits))
            except ValueError as error:
                raise self.refusal(key, str(error)) from error
        elif default is MISSING:
            misspelt = nearest(key, self.items.keys() - self._values.keys())
            hint = misspelt.replace("Did you mean", "Is that meant by")
            raise ConfigError(f"{self.path}, line {self.line}: '{self.name}' needs {key}.{hint}")
        self._values[key] = value
        return value

    def section(self, key: str, placed: Placed | None = None) -> "Section":
        self.has(key)
        placed = placed or self.items.get(key, Placed(None, self.line))
        self._sections.append(inner := Section(self.path, placed, self._full(key), self.rows))
        return inner

    def give(self, key: str, ours: dict[str, Any], remark: str = "") -> None:
        """``key``, which has been read, becomes these keys of ours."""
        layer = {name: Entry(value, self._origin(key)) for name, value in ours.items()}
        self.rows.append(Row(self._full(key), self._values[key], self.has(key), layer, remark))

    def carry(self, key: str, ours: str, kind: Any, default: Any = MISSING, **limits: Any) -> Any:
        """It means what ``ours`` does. With a default of None, it is carried only if written."""
        if (value := self.get(key, kind, default, **limits)) is not None:
            self.give(key, {ours: value})
        return value

    def idle(self, key: str, kind: Any, reason: str) -> None:
        if self.get(key, kind, None) is not None:
            self.give(key, {}, reason)

    def is_on(self, key: str) -> bool:
        """For a switch that does nothing while it is off, as by default."""
        if not (is_on := self.get(key, bool, False)) and self.has(key):
            self.give(key, {}, "it is off")
        return bool(is_on)

    def refusal(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"Can't use '{self._full(key)}', set {self._origin(key)}: {problem}")

    def finish(self) -> None:
        """Refuse any key, here or further in, that nothing has asked for."""
        for key in self.items:
            if key not in self._values:
                raise ConfigError(
                    f"Unknown key '{self._full(key)}', set {self._origin(key)}.{self._hint(key)}"
                )
        for inner in self._sections:
            inner.finish()

    def _hint(self, key: str) -> str:
        for inner in self._sections:
            if key in inner._values:
                return f" It belongs under '{inner.name}'."
        return f"{nearest(key, self._values)} ML-Agents' keys there are {', '.join(self._values)}."

    def _full(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def _origin(self, key: str) -> str:
        if key in self.items:
            return f"in {self.path}, line {self.items[key].line}"
        return f"{BY_DEFAULT} for {key}"
