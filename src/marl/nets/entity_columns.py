"""Where the entities stand among an agent's inputs, and its targets among its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from marl.core.specs import EnvSpec


class EntityList(NamedTuple):
    start: int  # its first column
    most: int
    size: int

    def of(self, x: Tensor) -> Tensor:
        """``[..., n_inputs]`` to ``[..., most, size]``."""
        columns = x[..., self.start : self.start + self.most * self.size]
        return columns.unflatten(-1, (self.most, self.size))


@dataclass(frozen=True)
class EntityColumns:
    own: tuple[tuple[int, int], ...]  # the start and stop of each stretch that is about no entity
    lists: tuple[EntityList, ...]
    targets: int | None  # the list that has an output for each row
    first_target: int  # the first of those outputs
    last_target: EntityList | None  # 1 in the row that the agent's last action named

    @classmethod
    def of(
        cls, spec: EnvSpec, widths: Sequence[int], n_last: int, n_ids: int, by_choice: bool
    ) -> Self:
        """For inputs that are each sensor's ``widths``, the last action, and the id.

        ``by_choice`` says that the outputs start with one for each choice. If they don't, only
        order can tell which target is which, so those rows count among the agent's own features.
        """
        own, lists, targets, at = [], list[EntityList](), None, 0
        for sensor, width in zip(spec.sensors, widths, strict=True):
            is_targeted = sensor.name == spec.actions.targets
            if is_targeted and by_choice:
                targets = len(lists)
            if sensor.kind == "entities":
                lists.append(EntityList(at, *sensor.shape))
            if sensor.kind != "entities" or (is_targeted and not by_choice):
                own.append((at, at + width))
            at += width
        n_targets = 0 if targets is None else lists[targets].most
        first, stop, last = spec.actions.n_choices - n_targets, at + n_last + n_ids, None
        if n_last and targets is not None:
            last = EntityList(at + first, n_targets, 1)
            own.append((at, last.start))
            at = last.start + n_targets
        stretches = tuple((a, b) for a, b in (*own, (at, stop)) if a < b)
        return cls(stretches, tuple(lists), targets, first, last)

    @property
    def n_own(self) -> int:
        return sum(stop - start for start, stop in self.own)

    def own_features(self, x: Tensor) -> Tensor:
        """``[..., n_inputs]`` to ``[..., n_own]``."""
        return torch.cat([x[..., start:stop] for start, stop in self.own or [(0, 0)]], -1)

    def present(self, x: Tensor) -> Tensor:
        """``[..., E]`` bool, for the E rows of all lists: False for padding."""
        return torch.cat([rows.of(x).ne(0).any(-1) for rows in self.lists], -1)


class EntitySizes(NamedTuple):
    """``AgentSizes``, for an agent over entities."""

    n_agents: int
    n_inputs: int
    n_outputs: int
    copies: int
    columns: EntityColumns
