"""A controller with a memory for each slot of an environment."""

import numpy as np
import torch

from marl.controllers.base import Controller, Decision, Memory, Situation
from marl.core.stateful import State
from marl.envs.contract import Actions, Rows, View


class Actor:
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self._blank = controller.initial_state(1)
        self._n_slots = 0
        self._memory = controller.initial_state(0)
        self._before = controller.initial_state(0)  # as it was before each slot's last decision

    def decide(self, rows: Rows, situation: Situation) -> Decision:
        """Answer the rows that await actions, forgetting the past of those that start anew."""
        slots, first, view = rows.slot, rows.first, dict(rows.view)
        if n_ended := rows.n_ended:
            slots, first = slots[n_ended:], first[n_ended:]
            view = {name: array[n_ended:] for name, array in view.items()}
        if not len(slots):
            return self._no_decision()
        with torch.set_grad_enabled(False):  # quicker than no_grad
            if (last := slots.item(-1)) >= self._n_slots:
                self._grow(last + 1)
            if True in first.tolist():
                starting = torch.from_numpy(slots[first])
                for name, blank in self._blank.items():
                    if blank.numel():
                        self._memory[name] = self._memory[name].index_put((starting,), blank)
            return self._act(slots, view, situation)

    def _act(self, slots: np.ndarray, view: View, situation: Situation) -> Decision:
        if len(slots) == self._n_slots:  # lock-step: nothing to gather or scatter
            self._before = self._memory
            decision, self._memory = self.controller.act(view, self._memory, situation)
            return decision
        index = torch.from_numpy(slots)
        before = {name: tensor[index] for name, tensor in self._memory.items()}
        decision, after = self.controller.act(view, before, situation)
        self._before = _put(self._before, index, before)
        self._memory = _put(self._memory, index, after)
        return decision

    def memory_at_last_row(self, slot: int, answered: bool) -> dict[str, np.ndarray]:
        """The memory with which a slot meets its latest row, or met it if that is ``answered``."""
        memory = self._before if answered else self._memory
        return {name: tensor[slot].numpy().copy() for name, tensor in memory.items()}

    def state_dict(self) -> State:
        return {"n_slots": self._n_slots, "memory": self._memory, "before": self._before}

    def load_state_dict(self, state: State) -> None:
        self._n_slots = state["n_slots"]
        blank = self.controller.initial_state(
            self._n_slots
        )  # a setting may add to it, or take away
        self._memory, self._before = (
            {name: state[part].get(name, x) for name, x in blank.items()}
            for part in ("memory", "before")
        )

    def _grow(self, n_slots: int) -> None:
        added = self.controller.initial_state(n_slots - self._n_slots)
        self._memory = {name: torch.cat([self._memory[name], x]) for name, x in added.items()}
        self._before = {name: torch.cat([self._before[name], x]) for name, x in added.items()}
        self._n_slots = n_slots

    def _no_decision(self) -> Decision:
        spec = self.controller.spec
        discrete = np.zeros((0, spec.n_agents, len(spec.actions.branches)), np.int64)
        continuous = np.zeros((0, spec.n_agents, spec.actions.continuous), np.float32)
        return Decision(Actions(discrete, continuous), {})


def _put(memory: Memory, index: torch.Tensor, rows: Memory) -> Memory:
    # Not in place: a controller may hand back the very tensors that it was given.
    return {name: tensor.index_put((index,), rows[name]) for name, tensor in memory.items()}
