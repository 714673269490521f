"""Target networks."""

import copy
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.nets.moments import Observer

M = TypeVar("M", bound=nn.Module | None)


@dataclass(frozen=True)
class TargetSettings:
    target_update_interval_or_tau: float = setting(
        200.0,
        "Above 1: updates between copies to the targets. Otherwise: the rate of a soft update.",
        above=0,
    )

    def __post_init__(self) -> None:
        value = self.target_update_interval_or_tau
        if value > 1 and value % 1:
            raise SettingError(
                "target_update_interval_or_tau", "above 1 it counts updates, so it must be whole."
            )


def independent_copy(network: M) -> M:
    """A copy with weights of its own, which shares the normalisers."""
    modules = () if network is None else network.modules()
    return copy.deepcopy(network, {id(m): m for m in modules if isinstance(m, Observer)})


class Targets:
    """Makes frozen copies of networks, and keeps them following."""

    def __init__(self, settings: TargetSettings) -> None:
        self._interval_or_tau = settings.target_update_interval_or_tau
        self._sources: list[torch.Tensor] = []
        self._copies: list[torch.Tensor] = []
        self._buffers: list[tuple[nn.Module, nn.Module, str]] = []  # by name: .to() replaces them

    def copy_of(self, network: M) -> M:
        if network is None:
            return network
        frozen = independent_copy(network)
        self._sources += network.parameters()
        self._copies += frozen.requires_grad_(False).parameters()
        for source, own in zip(network.modules(), frozen.modules(), strict=True):
            if source is not own:
                self._buffers += [(source, own, n) for n, _ in source.named_buffers(recurse=False)]
        return frozen

    def follow(self, n_updates: int) -> None:
        """Call after each update, with the number made so far."""
        if self._interval_or_tau <= 1:
            self.move(self._interval_or_tau)
        elif n_updates % self._interval_or_tau == 0:
            self.move(1.0)

    @torch.no_grad()
    def move(self, tau: float) -> None:
        """``target += tau (source - target)``. Buffers, such as batch norm's, are copied."""
        for source, own, name in self._buffers:
            own.get_buffer(name).copy_(source.get_buffer(name))
        if self._copies:
            torch._foreach_lerp_(self._copies, self._sources, tau)
