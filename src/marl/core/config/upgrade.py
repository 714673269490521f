"""Reading the record of a run that was made before some of today's keys existed."""

from collections.abc import Mapping
from typing import Any

# Before env_args.image_layout, these flattened every Box of four axes or more.
_READ_SPACES = ("gym", "gymma", "pettingzoo", "vmas")


def missing_from(record: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that ``record`` lacks and whose defaults would change it, as that run had them.

    ``record`` is nested, or has dotted keys. ``record | missing_from(record)`` is of the same kind.
    """
    as_they_were: dict[str, Any] = {"scene_defaults": False}
    nested: dict[str, Any] = {}
    if record.get("critic_type") == "poca_critic":
        as_they_were["critic_use_rnn"] = False
    if record.get("env") in _READ_SPACES:
        arguments = record.get("env_args")
        if not (isinstance(arguments, Mapping) and arguments):
            as_they_were["env_args.image_layout"] = "flat_stacks"
        elif "image_layout" not in arguments:
            nested = {"env_args": {**arguments, "image_layout": "flat_stacks"}}
    return nested | {key: value for key, value in as_they_were.items() if key not in record}
