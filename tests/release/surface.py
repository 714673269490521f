"""The public surface of whichever version of marl is imported, as plain data."""

import inspect
import io
import json
import re
from contextlib import redirect_stdout, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin

from marl.core.config import RunSettings, presets
from marl.core.config.reader import flat_keys_of

import marl
import marl.results
from marl.cli import COMMANDS, main
from marl.core.catalog import REGISTRIES
from marl.core.settings import settings_class
from marl.deploy.server import make_app

RECORD = Path(__file__).with_name("surface.json")


def parameters(function):
    """Such as ``a b= *c d=``, where = marks a default."""
    words = []
    for p in inspect.signature(function).parameters.values():
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        words.append(stars + p.name + "=" * (p.default is not p.empty))
    return " ".join(word for word in words if word != "self")


def members(cls):
    """Its public attributes, but for those of torch's and Python's base classes."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("marl.")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    return sorted(names | {field.name for field in (fields(cls) if is_dataclass(cls) else ())})


def public_objects():
    found = {f"marl.{name}": getattr(marl, name) for name in marl.__all__}
    return found | {f"marl.results.{n}": getattr(marl.results, n) for n in marl.results.__all__}


def names():
    """Each name's parameters; None for what is not called."""
    found = {}
    for name, value in public_objects().items():
        has_own = inspect.isfunction(value) or inspect.isfunction(value.__init__)
        found[name] = parameters(value) if has_own or hasattr(value, "_fields") else None
        for member in members(value) if inspect.isclass(value) else ():
            method = getattr(value, member, None)
            found[f"{name}.{member}"] = parameters(method) if inspect.isroutine(method) else None
    return found


def homes():
    return {name: f"{x.__module__}:{x.__name__}" for name, x in public_objects().items()}


def components():
    return {f"{r.group}.{name}": path for r in REGISTRIES for name, path in r.built_in.items()}


def _settings():
    parts = {f"{r.group}.{name}": r.load(name) for r in REGISTRIES for name in r.built_in}
    return {"run": RunSettings} | {name: settings_class(part) for name, part in parts.items()}


def keys():
    found = {}
    for name, settings in _settings().items():
        words = {word for key in flat_keys_of(settings) for word in (key.name, key.info.alias)}
        found[name] = " ".join(sorted(filter(None, words)))
    return found


def choices():
    return {
        f"{name}.{key.name}": " ".join(map(str, get_args(key.kind)))
        for name, settings in _settings().items()
        for key in flat_keys_of(settings)
        if get_origin(key.kind) is Literal
    }


def shipped():
    return {kind: " ".join(presets.preset_names(kind)) for kind in ("algs", "envs", "tuned")}


def flags():
    found = {}
    for command in ("", *COMMANDS):
        with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
            main([*command.split(), "--help"])
        options = " ".join(re.findall(r"^ {1,4}(-\S+(?: \S+)*)", text.getvalue(), re.MULTILINE))
        words = re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", options)
        found[f"marl {command}".strip()] = " ".join(sorted(set(words)))
    return found


def routes():
    return {route.path: " ".join(sorted(route.methods)) for route in make_app(print, None).routes}


if __name__ == "__main__":
    parts = (names, homes, components, keys, choices, shipped, flags, routes)
    text = json.dumps({part.__name__: part() for part in parts}, indent=1)
    RECORD.write_text(text + "\n", encoding="utf-8")
