"""``Optimiser._follow_gradients`` under ``torch.optim.Adam``, on that optimiser's own state.

For small networks, torch's way to its arithmetic takes several times as long as the arithmetic.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from marl.accel.cpu.gru_kernel import F32
from marl.accel.cpu.tensors import kernels_serve
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.core.compiled import compiled
from marl.learners.optimiser import Optimiser

ADAM, FOLLOW = Restated(torch.optim.Adam, "step"), Restated(Optimiser, "_follow_gradients")
FUNCTION = Restated(sys.modules["torch.optim.adam"], "adam")
_STATE = itemgetter("exp_avg", "exp_avg_sq", "step")
_VARIANTS = itemgetter("weight_decay", "amsgrad", "maximize", "differentiable")


def require_no_hooks(witness: Witness, own: Any) -> None:
    on_all = _global_optimizer_pre_hooks, _global_optimizer_post_hooks
    on_it = own._optimizer_step_pre_hooks, own._optimizer_step_post_hooks
    if not witness.are_empty(*on_it, *on_all):
        raise DeclinedError("the optimiser has a hook")


def is_adam(optimiser: Optimiser) -> bool:
    return type(optimiser.torch) is torch.optim.Adam and kernels_serve(optimiser.parameters[0])


def follow_gradients(witness: Witness, optimiser: Optimiser) -> Kernel:
    """After autograd, under any loss."""
    weights = witness.attribute(optimiser, "parameters")
    step = AdamStep(witness, optimiser, weights)

    def follow(losses: Mapping[str, Tensor]) -> Any:
        grads = [weight.grad for weight in weights]
        if any(g is None or g.is_sparse or not (g.is_cpu and g.is_contiguous()) for g in grads):
            return NotImplemented
        norm = step([grad.numpy(force=True) for grad in grads])
        return NotImplemented if norm is None else norm

    return follow


class AdamStep:
    """It declines whatever is not plain Adam, such as a step that a scheduler has wrapped."""

    def __init__(self, witness: Witness, optimiser: Optimiser, weights: Sequence[Tensor]) -> None:
        witness.methods(optimiser, FOLLOW)
        witness.methods(own := witness.attribute(optimiser, "torch"), ADAM)
        witness.code(FUNCTION)
        if type(own) is not torch.optim.Adam:
            raise DeclinedError("the optimiser is not plain Adam")
        require_no_hooks(witness, own)
        self._optimiser, self._weights = optimiser, weights
        self._places: list[int] = []
        self._views: list[list[np.ndarray]] = []  # by weight: itself and its state, all flat

    def __call__(self, gradients: Sequence[np.ndarray]) -> Tensor | None:
        """The gradient's norm; or None, with no weight changed, if torch must take this step."""
        optimiser = self._optimiser
        optimiser._follow_settings()
        group, *others = optimiser.torch.param_groups
        is_plain = group["fused"] and not (others or any(_VARIANTS(group)))
        if not (is_plain and self._sees_state(group["params"])) or optimiser.checks_later:
            return None
        flat = [gradient.ravel() for gradient in gradients]
        if not math.isfinite(norm := math.sqrt(sum(map(_sum_of_squares, flat)))):
            return None
        room = min(optimiser.settings.grad_norm_clip / (norm + 1e-6), 1.0)
        numbers = np.array([room, *map(float, (group["lr"], *group["betas"], group["eps"]))])
        for gradient, views in zip(flat, self._views, strict=True):
            _move(gradient, numbers, *views)
        torch.autograd.graph.increment_version(self._weights)
        return torch.from_numpy(np.array(norm, F32))

    def _sees_state(self, trained: list[Tensor]) -> bool:
        """Torch makes it at the first step, and a load or a user may replace it."""
        states: list[Any] = [*map(self._optimiser.torch.state.get, self._weights)]
        if not all(states) or {*map(id, trained)} != {*map(id, self._weights)}:
            return False
        tensors = [*chain(self._weights, *map(_STATE, states))]
        if (places := [*map(Tensor.data_ptr, tensors)]) != self._places:
            if not all(kernels_serve(x) and x.is_contiguous() for x in tensors):
                return False
            by_weight = ((w, *_STATE(own)) for w, own in zip(self._weights, states, strict=True))
            self._places = places
            self._views = [[x.detach().numpy().ravel() for x in own] for own in by_weight]
        return True


@compiled(nogil=False, fastmath={"reassoc", "contract"})
def _sum_of_squares(x: np.ndarray) -> float:
    total = F32(0)
    for j in range(len(x)):
        total += x[j] * x[j]
    return float(total)


@compiled(nogil=False)
def _move(*given: np.ndarray) -> None:
    """Clips g; then ``w -= lr m̂ / (√v̂ + ε)``, for the running means m of g and v of g².

    https://arxiv.org/abs/1412.6980
    """
    g, numbers, w, m, v, step = given
    if len(g) != len(w) or len(m) != len(w) or len(v) != len(w):
        raise ValueError("The optimiser's moments are those of another network.")
    room, lr, beta1, beta2, eps = numbers
    step[0] += 1
    rate, scale = F32(lr / (1 - beta1 ** step[0])), F32((1 - beta2 ** step[0]) ** -0.5)
    for j in range(len(g)):
        g[j] *= F32(room)
    for j in range(len(g)):
        m[j] += F32(1 - beta1) * (g[j] - m[j])
        v[j] = F32(beta2) * v[j] + F32(1 - beta2) * g[j] * g[j]
    for j in range(len(g)):
        w[j] -= rate * m[j] / (np.sqrt(v[j]) * scale + F32(eps))
