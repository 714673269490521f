"""Prints docs/reference.md from the settings dataclasses: ``make reference``."""

from collections import defaultdict
from dataclasses import MISSING
from typing import Literal, get_args, get_origin

from marl.config import RunSettings, presets
from marl.config.reader import ENV_PREFIX, Key, flat_keys_of
from marl.core.catalog import ENVIRONMENTS, REGISTRIES
from marl.core.settings import settings_class

INTRODUCTION = """# Every key

Generated from the code by `make reference`. These are the defaults before any preset;
`python main.py print_config with config=... env=...` shows what a given run will use, except
for the keys that [follow from the scene](scene-defaults.md).

After the run's own keys, each heading names the parts that read the keys below it. An algorithm's
file in [config/algs](../config/algs) says which parts it is made of."""


def choices(key: Key) -> list[str]:
    if key.info.registry:
        return list(key.info.registry.built_in)
    return list(get_args(key.kind)) if get_origin(key.kind) is Literal else []


def row(key: Key, default: object) -> str:
    options = ", ".join(f"`{choice}`" for choice in choices(key))
    meaning = key.info.doc + (f" One of {options}." if options else "")
    return f"| `{key.name}` | {as_typed(default)} | {meaning.replace('|', '/')} |"


def as_typed(default: object) -> str:
    """A default as one would write it in YAML or on the command line."""
    if default is MISSING or default == "":
        return ""
    if isinstance(default, tuple):
        default = list(default)
    return f"`{'null' if default is None else default}`"


def table(title: str, rows: list[str]) -> str:
    return "\n".join([f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows])


def reference() -> str:
    defaults = {name: entry.value or MISSING for name, entry in presets.defaults().items()}
    rows = [
        row(key, defaults.get(key.name, MISSING if key.info.registry else key.default))
        for key in flat_keys_of(RunSettings)
    ]
    sections = [INTRODUCTION, table("The run", rows)]
    for registry in REGISTRIES:
        prefix = ENV_PREFIX if registry is ENVIRONMENTS else ""
        readers = defaultdict(list)  # a row stands once, under all the components that read it
        for name in registry.built_in:
            for key in flat_keys_of(settings_class(registry.load(name)), prefix):
                if name not in readers[row(key, key.default)]:
                    readers[row(key, key.default)].append(name)
        by_readers = defaultdict(list)
        for line, names in readers.items():
            by_readers[", ".join(f"`{name}`" for name in names)].append(line)
        kind = registry.group.replace("_", " ").capitalize()
        sections += [table(f"{kind}: {names}", lines) for names, lines in by_readers.items()]
    return "\n\n".join(sections)


if __name__ == "__main__":
    print(reference())
