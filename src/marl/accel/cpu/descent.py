"""Handing an optimiser the gradients that a kernel has found, without autograd."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from marl.accel.cpu.adam import AdamStep, require_no_hooks
from marl.accel.cpu.tensors import are_hooked
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.learners.optimiser import Optimiser

STEP = Restated(Optimiser, "step", "_follow_gradients", "_follow_settings")


class Descent:
    """``optimiser.step``, from gradients. It declines unless that trains just these weights."""

    def __init__(self, witness: Witness, optimiser: Optimiser, weights: Sequence[Tensor]) -> None:
        witness.methods(optimiser, STEP)
        if type(own := witness.attribute(optimiser, "torch")) not in vars(torch.optim).values():
            raise DeclinedError("the optimiser is not one of torch's")
        require_no_hooks(witness, own)  # they might run on another thread
        trained = witness.attribute(optimiser, "parameters")
        if witness.see(len, trained) != len(weights) or {*trained} != {*weights}:
            raise DeclinedError("some weights are tied, frozen or added")
        self._optimiser, self._weights = optimiser, weights
        self._adam: AdamStep | None = None
        with suppress(DeclinedError):
            self._adam = AdamStep(witness, optimiser, weights)

    def require_plain(self) -> None:
        are_plain = all(w.requires_grad and w.is_contiguous() for w in self._weights)
        if are_hooked(self._weights) or not are_plain:
            raise DeclinedError("a weight has a hook, is frozen, or has gaps in memory")

    def step(self, gradients: Sequence[np.ndarray], losses: Mapping[str, Tensor]) -> Tensor:
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = torch.from_numpy(gradient)
        norm = self._adam(gradients) if self._adam else None
        return self._optimiser._follow_gradients(losses) if norm is None else norm
