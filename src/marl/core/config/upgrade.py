"""Reading the record of a run that was made before some of today's keys existed."""

from collections.abc import Mapping
from typing import Any


def missing_from(record: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that ``record`` lacks and whose defaults would change it, as that run had them."""
    as_they_were: dict[str, Any] = {"scene_defaults": False}
    if record.get("critic_type") == "poca_critic":
        as_they_were["critic_use_rnn"] = False
    return {key: value for key, value in as_they_were.items() if key not in record}
