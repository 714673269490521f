"""Carrying a recurrent critic's state from one fragment of an episode to the next."""

import torch
from torch import Tensor

from marl.core.batch import EpisodeBatch
from marl.core.stateful import State


class CriticMemory:
    """The runner carries the policy's memory across a cut, but never runs the critic."""

    def __init__(self, shape: tuple[int, int] | None) -> None:
        self._shape = shape
        self._by_slot: dict[int, Tensor] = {}

    def recall(self, batch: EpisodeBatch) -> Tensor | None:
        """``[B, K, H]``: the state before each fragment's first row."""
        if self._shape is None:
            return None
        memory = torch.zeros(len(batch), *self._shape)
        continues = batch["continues"].tolist()
        for i, slot in enumerate(batch["slot"].tolist()):
            if continues[i] and slot in self._by_slot:
                memory[i] = self._by_slot[slot]
        return memory.to(batch.device)

    def keep(self, batch: EpisodeBatch, memories: Tensor | None) -> None:
        """Keep each slot's state before its very last row, with which its next fragment starts."""
        if memories is not None:
            last_steps = batch.real_steps.sum((1, 2)) - 1
            kept = memories[torch.arange(len(batch)), last_steps].cpu()
            self._by_slot |= dict(zip(batch["slot"].tolist(), kept, strict=True))

    def state_dict(self) -> State:
        return {"by_slot": self._by_slot}

    def load_state_dict(self, state: State) -> None:
        self._by_slot = dict(state["by_slot"])
