"""Refusing a run that can't fit in memory, before it collects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from marl.core.errors import ConfigError, MarlError, SettingError
from marl.core.memory import Need, describe_bytes, memory_limit
from marl.core.scheme import team_layout
from marl.core.specs import EnvSpec
from marl.core.survey import Survey
from marl.learners.feeds.base import Feed
from marl.runners.recorder import FIRST_ROWS

CPU = torch.device("cpu")
WEIGHT_COPIES = 5  # themselves, their gradients, two moments, and a target or a checkpoint
_NETWORK_KEYS = "Lower hidden_dim, critic_hidden_dim or encoder_dim, whichever is large."


def require_time_to_play(n_copies: int, t_max: int) -> None:
    """With fewer copies a short run is cheap, whatever it is for."""
    if n_copies > 4096 and t_max < 10 * n_copies:
        raise SettingError(
            "batch_size_run",
            f"{n_copies:,} copies would pass t_max={t_max:,} within ten steps each, before there "
            "is anything to learn from. Lower it, or raise t_max.",
        )


def open_episodes(spec: EnvSpec, n_copies: int) -> Need:
    """Training's and the tests' are kept, and each is copied as it is handed over."""
    size = 4 * n_copies * FIRST_ROWS * team_layout(spec).row_bytes
    return Need(size, f"the open episodes of {n_copies:,} copies", "Lower batch_size_run.", CPU)


class Weights(TorchFunctionMode):
    """Counts the tensors that are made under it, and refuses one too many before it is filled."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.need = Need(0, "the networks and their training", _NETWORK_KEYS, device)
        self._limit = memory_limit(device)

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.empty:
            outline = function(*args, **(kwargs or {}) | {"device": "meta"})
            self.need = self.need._replace(size=self.need.size + WEIGHT_COPIES * outline.nbytes)
            if self.need.size > self._limit:
                require([self.need])
        return function(*args, **(kwargs or {}))


def require_room(
    feed: Feed, others: list[Need], t_max: int, survey: Callable[[], Survey | None]
) -> None:
    """``survey`` is asked how long episodes are only if that could matter."""
    if _shortfall(others + feed.needs(episode_steps=t_max)) and (seen := survey()):
        require(others + feed.needs(seen.episode_steps))


def require(needs: list[Need]) -> None:
    if problem := _shortfall(needs):
        raise ConfigError(problem)


def _shortfall(needs: list[Need]) -> str | None:
    for device in {need.device for need in needs}:
        there = sorted((need for need in needs if need.device == device), key=lambda n: -n.size)
        total, limit = sum(need.size for need in there), memory_limit(device)
        if total > limit:
            large = [need for need in there if need.size > total / 20]
            shares = ", and ".join(f"{describe_bytes(n.size)} for {n.purpose}" for n in large)
            return (
                f"This run would take at least {shares}, but there is only {describe_bytes(limit)} "
                f"of memory{' on the GPU' * (device.type == 'cuda')}. {there[0].remedy}"
            )
    return None


@contextmanager
def explaining_a_full_gpu() -> Iterator[None]:
    """``require`` knows only a lower bound, and nothing of other programs on the card."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MarlError(
            "The GPU has run out of memory. Lower batch_size, window or rollout_steps, raise "
            "n_minibatches, set buffer_cpu_only=True, or run fewer seeds at once. "
            f"torch says: {error}"
        ) from error
