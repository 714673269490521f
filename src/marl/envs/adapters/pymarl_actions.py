"""The actions of a class written for PyMARL: their space, and the array that ``step`` is given."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.errors import EnvError

Form = Callable[[np.ndarray], Any]


def _as_tensor(actions: np.ndarray) -> Any:
    import torch  # workers do without it, unless the class needs it

    return torch.from_numpy(actions.copy())


# Their parallel runner passes an array, and their episode runner a tensor. A list comes before a
# tensor, which compares unequal to a list without complaint.
FORMS: dict[str, Form] = {"an array": np.array, "a list": np.ndarray.tolist, "a tensor": _as_tensor}


def continuous_spaces(info: Mapping[str, Any]) -> list[spaces.Box] | None:
    """One flat Box per agent, from the ``get_env_info`` of FACMAC's kind; None if discrete."""
    given, n_agents = info.get("action_spaces"), info["n_agents"]
    if given is None:
        if "float" in str(info.get("actions_dtype")):
            raise EnvError("get_env_info has a float actions_dtype, but no action_spaces.")
        return None
    # These go by attributes, because the spaces may be the old gym's.
    each = [list(getattr(space, "spaces", [space])) for space in _per_agent(given, n_agents)]
    are_boxes = [hasattr(part, "low") for parts in each for part in parts]
    if not any(are_boxes):
        return None
    if not all(are_boxes) or len(each) != n_agents:
        raise EnvError(
            f"action_spaces must hold a Box, or a Tuple of Boxes, for each of {n_agents} agents, "
            f"not {given}. For mixed actions, write a marl.TeamEnv."
        )
    if info.get("normalise_actions"):
        raise EnvError("normalise_actions is not supported: normalise them in the class's step.")
    dtype = info.get("actions_dtype") or each[0][0].dtype
    return [_joined(parts, np.dtype(dtype)) for parts in each]


def stacked(actions: Sequence[np.ndarray]) -> np.ndarray:
    """``[A, size]``, in which an agent with fewer numbers has zeros."""
    table = np.zeros((len(actions), max(map(len, actions))), actions[0].dtype)
    for row, action in zip(table, actions, strict=True):
        row[: len(action)] = action
    return table


def _per_agent(given: Any, n_agents: int) -> list[Any]:
    given = getattr(given, "spaces", given)
    if isinstance(given, Mapping):
        return list(given.values())
    return list(given) if isinstance(given, Sequence) else [given] * n_agents


def _joined(boxes: Sequence[Any], dtype: Any) -> spaces.Box:
    low = np.concatenate([np.ravel(box.low) for box in boxes])
    high = np.concatenate([np.ravel(box.high) for box in boxes])
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
