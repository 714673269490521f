"""Carrying a recurrent critic's state from one fragment of an episode to the next."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.stateful import State


class CriticMemory:
    """The runner carries the policy's memory across a cut, but never runs the critic."""

    def __init__(self, shape: tuple[int, int] | None) -> None:
        self._shape = shape
        self._by_slot: dict[int, Tensor] = {}

    def recall(
        self,
        batch: EpisodeBatch,
        run: Callable[[EpisodeBatch, Tensor], Tensor | None] | None = None,
    ) -> Tensor | None:
        """``[B, K, H]``: the state before each fragment's first row.

        Where the fragment before is in the batch too, ``run(fragments, memory)`` gives its states.
        """
        if self._shape is None:
            return None
        memory = torch.zeros(len(batch), *self._shape, device=batch.device)
        if "continues" not in batch:  # whole episodes, which no feed has cut
            return memory
        latest: dict[int, int] = {}  # by slot, its fragment
        depth = [0] * len(batch)  # how many of the batch come before it in its episode
        links = defaultdict(list)
        continues = batch.listed("continues")
        for i, slot in enumerate(batch.listed("slot")):
            if continues[i] and slot in latest:
                depth[i] = depth[latest[slot]] + 1
                links[depth[i]].append((latest[slot], i))
            elif continues[i] and slot in self._by_slot:
                memory[i] = self._by_slot[slot]
            latest[slot] = i
        for level in sorted(links):
            if run is None:
                raise ValueError("With fragment_steps, a critic's memory is recalled with `run`.")
            earlier, later = torch.tensor(links[level]).T
            fragments = batch[earlier]
            if (memories := run(fragments, memory[earlier])) is not None:
                memory[later] = _before_last_row(fragments, memories)
        return memory

    def keep(self, batch: EpisodeBatch, memories: Tensor | None) -> None:
        """Keep each slot's state before its very last row, with which its next fragment starts."""
        if memories is not None and "slot" in batch:
            kept = _before_last_row(batch, memories)
            self._by_slot |= dict(zip(batch.listed("slot"), kept, strict=True))

    def state_dict(self) -> State:
        return {"by_slot": self._by_slot}

    def load_state_dict(self, state: State) -> None:
        self._by_slot = dict(state["by_slot"])


def _before_last_row(batch: EpisodeBatch, memories: Tensor) -> Tensor:
    return memories[torch.arange(len(batch), device=batch.device), batch.real_steps.sum((1, 2)) - 1]
