"""Merged entries on their way from PyMARL's keys to ours, and the edits that take them there."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from marl.config.coerce import coerce
from marl.config.reader import Reader, no_effect
from marl.config.sources import COMMAND_LINE, Entry, Layer, merge
from marl.core.errors import ConfigError

IMPLIED = "by the translation of PyMARL's keys"


@dataclass
class Translation:
    entries: Layer
    their_algorithm: bool
    their_env: bool
    read_by_classes: set[str] = field(default_factory=set)  # by a user's agent or mixer
    notices: list[str] = field(default_factory=list)

    def is_theirs(self, name: str) -> bool:
        """Their spellings hold on the command line, and in files once one of theirs is in use."""
        if name not in self.entries:
            return False
        return self.their_algorithm or self.their_env or self.entries[name].origin == COMMAND_LINE

    def user_set(self, name: str) -> bool:
        return name in self.entries and self.entries[name].by_user

    def from_a_file(self, name: str) -> bool:
        return name in self.entries and self.entries[name].origin != COMMAND_LINE

    def text(self, name: str) -> str:
        return str(self.entries[name].value) if name in self.entries else ""

    def value(self, name: str, kind: Any, default: Any) -> Any:
        try:
            return coerce(self.entries[name].value, kind) if name in self.entries else default
        except ValueError as error:
            raise self.refusal(name, str(error)) from error

    def count(self, name: str, default: int) -> int:
        if (count := self.value(name, int, default)) < 1:
            raise self.refusal(name, f"must be at least 1, not {count}.")
        return int(count)

    def refusal(self, name: str, problem: str) -> ConfigError:
        return Reader(self.entries).located(name, problem)

    def imply(self, **values: Any) -> None:
        """Sets what their code does without being asked, unless the user says otherwise."""
        for name, value in values.items():
            if not self.user_set(name):
                self.entries[name] = Entry(value, IMPLIED, by_user=False)

    def ignore(self, *names: str) -> None:
        for name in names:
            if self._may_drop(name) and (entry := self.entries.pop(name)).by_user:
                self.notices.append(no_effect(name, entry))

    def discard(self, *names: str) -> None:
        """For keys whose meaning now lies in others."""
        for name in filter(self._may_drop, names):
            del self.entries[name]

    def require(self, only: Mapping[str, tuple[Any, str]]) -> None:
        """Each key has one value that is what runs here, and a reason to refuse the others."""
        for name in filter(self._may_drop, only):
            value, reason = only[name]
            with suppress(ValueError):
                given = coerce(self.entries[name].value, type(value) | None)
                if given == value or not (given or value):
                    del self.entries[name]
                    continue
            raise self.refusal(name, reason)

    def rename(self, theirs: str, ours: str) -> None:
        """Where both spellings are set, the later wins."""
        self.entries = merge(*({ours if k == theirs else k: e} for k, e in self.entries.items()))

    def set_value(self, name: str, value: Any) -> None:
        self.entries[name] = replace(self.entries[name], value=value)

    def _may_drop(self, name: str) -> bool:
        return self.is_theirs(name) and name not in self.read_by_classes
