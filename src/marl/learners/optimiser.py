"""One gradient step: backward, clip, check and update."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from marl.core.errors import DivergedError
from marl.core.settings import setting
from marl.core.stateful import State
from marl.ops import descent


@dataclass(frozen=True)
class OptimiserSettings:
    optimizer: Literal["adam", "rmsprop"] = setting("adam", "The optimiser.")
    lr: float = setting(5e-4, "The learning rate.", at_least=0)
    weight_decay: float = setting(0.0, "The L2 penalty on the weights.", at_least=0)
    grad_norm_clip: float = setting(10.0, "The longest that a gradient may be.", above=0)
    optim_alpha: float = setting(0.99, "RMSprop's smoothing constant.", at_least=0, below=1)
    optim_eps: float = setting(1e-5, "RMSprop's epsilon.", above=0)


@dataclass(frozen=True)
class ActorCriticOptimiserSettings(OptimiserSettings):
    critic_lr: float | None = setting(
        None, "The critic's learning rate, if it differs.", at_least=0
    )
    critic_weight_decay: float = setting(0.0, "The L2 penalty on the critic's weights.", at_least=0)

    def for_critic(self) -> OptimiserSettings:
        lr = self.lr if self.critic_lr is None else self.critic_lr
        return replace(self, lr=lr, weight_decay=self.critic_weight_decay)


class Optimiser:
    def __init__(self, settings: OptimiserSettings, modules: Iterable[nn.Module | None]) -> None:
        self.settings = settings
        trained = nn.ModuleList(module for module in modules if module is not None)
        self.parameters = [p for p in trained.parameters() if p.requires_grad]
        for parameter in self.parameters:  # the fused step walks memory as if it had no gaps
            parameter.data = parameter.data.contiguous()
        self._moments: dict[int, descent.Moments] = {}  # by position, from its first gradient on

    def step(self, losses: Mapping[str, Tensor]) -> Tensor:
        """Descend the sum of ``losses``. Returns the gradient's norm before clipping.

        A loss that is not finite stops the run by name, before it can reach the weights.
        """
        for parameter in self.parameters:
            parameter.grad = None
        first, *others = losses.values()
        sum(others, first).backward(inputs=[p for p in self.parameters if p.requires_grad])
        return self._follow_gradients(losses)

    def _follow_gradients(self, losses: Mapping[str, Tensor]) -> Tensor:
        grads = {i: p.grad for i, p in enumerate(self.parameters) if p.grad is not None}
        norm = torch.stack(torch._foreach_norm(list(grads.values()) or [torch.zeros(())])).norm()
        if not math.isfinite(length := float(norm)):
            named = [f"'{name}'" for name, loss in losses.items() if not loss.isfinite()]
            what = named[0] if named else f"the gradient of '{next(iter(losses))}'"
            raise DivergedError(f"Training diverged: {what} is not finite.")
        if grads:
            self._descend(grads, self.settings.grad_norm_clip / (length + 1e-6))
        return norm

    @torch.no_grad()
    def _descend(self, by_position: dict[int, Tensor], room: float) -> None:
        settings, grads = self.settings, list(by_position.values())
        if room < 1:
            torch._foreach_mul_(grads, room)
        weights: list[Tensor] = [self.parameters[i] for i in by_position]
        moments = [self._moments.setdefault(i, {}) for i in by_position]
        common = weights, grads, moments, settings.lr, settings.weight_decay
        if settings.optimizer == "adam":
            descent.adam(*common)
        else:
            descent.rmsprop(*common, settings.optim_alpha, settings.optim_eps)

    def state_dict(self) -> State:
        return {"kind": self.settings.optimizer, "state": self._moments}

    def load_state_dict(self, state: State) -> None:
        """Only the running moments are loaded: the learning rate is this run's own."""
        if state["kind"] != self.settings.optimizer:
            return
        self._moments = {}
        for i, saved in state["state"].items():
            # The fused step checks no shape, and walks all its arrays in the weight's own order.
            shapes = {x.shape for name, x in saved.items() if name != "step"}
            if not 0 <= i < len(self.parameters) or shapes != {self.parameters[i].shape}:
                raise ValueError("the optimiser's moments are those of another network")
            weight = self.parameters[i]
            means = {k: torch.empty_like(weight).copy_(x) for k, x in saved.items() if k != "step"}
            self._moments[i] = {"step": saved["step"].to(weight.device, copy=True), **means}


def step_along(
    optimiser: Optimiser,
    losses: Mapping[str, Tensor],
    weights: Iterable[Tensor],
    gradients: Iterable[Tensor],
) -> Tensor:
    """``optimiser.step(losses)``, where kernels have found the gradients of all its weights."""
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient if weight.requires_grad else None
    return optimiser._follow_gradients(losses)
