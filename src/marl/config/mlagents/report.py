"""The translation, as the run prints it."""

import json
from typing import Any

from marl.config.mlagents.file import DEFAULTS, TrainerFile, prefix_of
from marl.config.mlagents.section import Row
from marl.config.sources import Layer

WIDEST = 46  # of the left column


def report(file: TrainerFile, final: Layer, dropped: dict[str, str]) -> str:
    """``final`` has what overrides the file; ``dropped``, the reason for each key that was."""
    lines = [f"{file.path} is read as a trainer file of ML-Agents. A * marks their default."]
    parts = [(name, _heading(file, name), rows) for name, rows in file.parts.items()]
    for name, heading, rows in [*parts, (DEFAULTS, "The run:", file.run)]:
        prefix = prefix_of(name) if file.has_several and name != DEFAULTS else ""
        told = [_line(file, row, prefix, final, dropped) for row in rows]
        lines += [heading, *told] if any(told) else []
    return "\n".join(filter(None, lines))


def _heading(file: TrainerFile, name: str) -> str:
    if file.has_several:
        return f"{name}:" if name == DEFAULTS else f"{name}, as {prefix_of(name)}<key>:"
    return f"{name}, which serves the scene's behaviour whatever its name:"


def _line(file: TrainerFile, row: Row, prefix: str, final: Layer, dropped: dict[str, str]) -> str:
    words, remarks = [], [row.remark]
    for key, entry in row.ours.items():
        name = prefix + key if prefix + key in file.layer else key
        winner = final.get(prefix + key) or final.get(key) or file.layer.get(name, entry)
        if name in dropped:
            remarks.append(dropped[name])
        elif winner.value != entry.value and key != "config":
            remarks.append(f"overruled by {key}={_text(winner.value)}, set {winner.origin}")
        else:
            words.append(f"{key}={_text(entry.value)}")
    if not (words or row.is_written or not row.ours):
        return ""
    remark = "; ".join(dict.fromkeys(filter(None, remarks)))
    effect = " ".join(words) + f"  ({remark})" * bool(remark) if words else f"no effect: {remark}"
    value = "" if row.value is None else f": {_text(row.value)}"
    short = row.key.removeprefix("hyperparameters.").removeprefix("network_settings.")
    theirs = short.removeprefix("reward_signals.") + value + " *" * (not row.is_written)
    return f"  {theirs:<{WIDEST}}  {effect}"


def _text(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):  # lessons
        return "[" + ",".join(f"\n      {_text(item)}" for item in value) + "]"
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
