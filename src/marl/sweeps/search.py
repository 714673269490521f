"""What a sweep tries, from a YAML file and from the command line."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations, product
from random import Random
from typing import Any

from marl.config.coerce import coerce, is_nothing
from marl.config.sources import Entry, Layer, from_values, merge
from marl.core.errors import ConfigError, nearest
from marl.sweeps.values import drawn, listed

MAX_TRIALS = 10_000
KEYED = ("with", "grid", "random")
SECTIONS = (*KEYED, "cases", "samples", "seeds")


@dataclass
class Search:
    """Every case, times the grid, times ``samples`` draws, times the seeds from 1 to ``seeds``."""

    fixed: Layer = field(default_factory=dict)
    cases: list[Layer] = field(default_factory=list)
    grid: Layer = field(default_factory=dict)  # each value is a list
    random: Layer = field(default_factory=dict)  # each value is a Draw
    samples: int | None = None
    seeds: int | None = None

    def add(self, source: Layer) -> None:
        """Take in keys such as ``grid.lr``. They replace what earlier sources said of ``lr``."""
        sections: dict[str, Layer] = {name: {} for name in KEYED}
        for name, entry in source.items():
            section, _, key = name.partition(".")
            if section in KEYED and key:
                sections[section][key] = entry
            elif name not in SECTIONS:
                raise ConfigError(
                    f"Unknown key '{name}', set {entry.origin}.{nearest(section, SECTIONS)} A "
                    f"sweep has {', '.join(SECTIONS)}; the settings of a run go under 'with'."
                )
            elif name in KEYED and not is_nothing(entry.value):
                raise ConfigError(f"'{name}', {entry.origin}, must hold lines 'key: value'.")

        cases = _parsed(source, "cases", _cases) or []
        places = sections | {"cases": merge(*cases)}
        for one, other in combinations(places, 2):
            for key in places[one].keys() & places[other].keys():
                if (one, other) != ("with", "cases"):  # a case may make an exception
                    raise ConfigError(
                        f"'{key}' is under both {one}, {places[one][key].origin}, and {other}, "
                        f"{places[other][key].origin}. Keep one."
                    )
        for earlier in (self.fixed, self.grid, self.random, *self.cases):
            for key in merge(*sections.values()):
                earlier.pop(key, None)

        self.fixed |= sections["with"]
        self.cases += cases
        for own, section, parse in ((self.grid, "grid", listed), (self.random, "random", drawn)):
            for key, entry in sections[section].items():
                with _blaming(f"{section}.{key}", entry):
                    own[key] = Entry(parse(entry.value), entry.origin)
        self.samples = _parsed(source, "samples", _count) or self.samples
        self.seeds = _parsed(source, "seeds", _count) or self.seeds

    def points(self) -> Iterator[Layer]:
        """The keys that vary, for each trial of one seed. ``fixed`` lies beneath them."""
        self._check()
        samples = range(self.samples or 1) if self.random else [0]
        axes = [
            [from_values({key: value}, entry.origin) for value in entry.value]
            for key, entry in self.grid.items()
        ]
        for sample, chosen in product(samples, product(self.cases or [{}], *axes)):
            # A stream for each key and sample: adding either leaves the other draws as they were.
            # Only random() is promised to give the same numbers in every version of Python.
            draws = [
                from_values({key: entry.value(Random(f"{key} {sample}").random())}, entry.origin)
                for key, entry in self.random.items()
            ]
            yield merge(*chosen, *draws)

    def _check(self) -> None:
        if self.random and not self.samples:
            raise ConfigError("A random search needs its number of samples, as in: --samples 20")
        if self.samples and not self.random:
            raise ConfigError("samples has nothing to draw: no key is under random.")
        named = merge(self.fixed, self.grid, self.random, *self.cases)
        if self.seeds and (seed := named.get("seed")):
            raise ConfigError(f"'seed' is set {seed.origin}, and so is seeds. Keep one.")
        sizes = [len(entry.value) for entry in self.grid.values()]
        total = math.prod([*sizes, len(self.cases) or 1, self.samples or 1, self.seeds or 1])
        if total > MAX_TRIALS:
            raise ConfigError(f"This sweep has more trials than the limit of {MAX_TRIALS:,}.")


@contextmanager
def _blaming(name: str, entry: Entry) -> Iterator[None]:
    try:
        yield
    except (ValueError, ConfigError) as error:
        raise ConfigError(f"Can't use '{name}', set {entry.origin}: {error}") from error


def _parsed(source: Layer, name: str, parse: Callable[[Entry], Any]) -> Any:
    if name not in source or is_nothing(source[name].value):
        return None
    with _blaming(name, source[name]):
        return parse(source[name])


def _count(entry: Entry) -> int:
    if isinstance(entry.value, list) or "," in str(entry.value):
        raise ValueError("it says how many. To name seeds, put the key 'seed' in the grid.")
    if (count := coerce(entry.value, int)) < 1:
        raise ValueError(f"must be at least 1, not {count}.")
    return int(count)


def _cases(entry: Entry) -> list[Layer]:
    if not isinstance(entry.value, list) or not all(isinstance(c, dict) for c in entry.value):
        raise ValueError("expected a list, each item of it with keys and values.")
    return [
        from_values(case, f"{entry.origin}, case {number}")
        for number, case in enumerate(entry.value, 1)
    ]
