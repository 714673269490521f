"""One gradient step: backward, clip, check and update."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from marl.core.errors import DivergedError
from marl.core.settings import setting
from marl.core.stateful import State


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
        self._torch: torch.optim.Optimizer
        if settings.optimizer == "adam":
            self._torch = torch.optim.Adam(
                self.parameters, settings.lr, weight_decay=settings.weight_decay, fused=True
            )
        else:
            self._torch = torch.optim.RMSprop(
                self.parameters,
                settings.lr,
                settings.optim_alpha,
                settings.optim_eps,
                settings.weight_decay,
                foreach=True,
            )

    def step(self, losses: Mapping[str, Tensor]) -> Tensor:
        """Descend the sum of ``losses``. Returns the gradient's norm before clipping.

        A loss that is not finite stops the run by name, before it can reach the weights.
        """
        for parameter in self.parameters:
            parameter.grad = None
        torch.stack(list(losses.values())).sum().backward(inputs=self.parameters)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.settings.grad_norm_clip, foreach=True)
        if not norm.isfinite():
            named = [f"'{name}'" for name, loss in losses.items() if not loss.isfinite()]
            what = named[0] if named else f"the gradient of '{next(iter(losses))}'"
            raise DivergedError(f"Training diverged: {what} is not finite.")
        self._torch.step()
        return norm

    def state_dict(self) -> State:
        return {"kind": self.settings.optimizer, "state": self._torch.state_dict()["state"]}

    def load_state_dict(self, state: State) -> None:
        """Only the running moments are loaded: the learning rate is this run's own."""
        if state["kind"] == self.settings.optimizer:
            self._torch.load_state_dict(self._torch.state_dict() | {"state": state["state"]})
