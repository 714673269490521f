"""One gradient step: backward, clip, check, and a step of any ``torch.optim`` optimiser."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from marl.core.errors import ConfigError, DivergedError, SettingError, nearest
from marl.core.registry import import_object
from marl.core.schedules import annealed
from marl.core.settings import setting
from marl.core.stateful import State

_KINDS = {
    name.lower(): kind
    for name, kind in vars(torch.optim).items()
    if isinstance(kind, type) and issubclass(kind, torch.optim.Optimizer)
}
_UNFIT = {"optimizer": "", "lbfgs": "it needs a closure", "sparseadam": "gradients are dense here"}


@dataclass(frozen=True)
class OptimiserSettings:
    optimizer: Literal["adam", "rmsprop"] | str = setting(
        "adam", "A class of `torch.optim`, such as `adamw`, or an import path."
    )
    lr: float = setting(5e-4, "The learning rate.", at_least=0)
    weight_decay: float = setting(0.0, "The optimiser's weight decay.", at_least=0)
    grad_norm_clip: float = setting(10.0, "The longest that a gradient may be.", above=0)
    optim_alpha: float = setting(0.99, "RMSprop's smoothing constant.", at_least=0, below=1)
    optim_eps: float = setting(1e-5, "RMSprop's ε. Any other's is `optimizer_args.eps`.", above=0)
    optimizer_args: dict[str, object] = setting({}, "Its other arguments: `eps`, `betas`, ...")
    lr_finish: float | None = setting(None, "Anneal the learning rate to this.", at_least=0)

    def __post_init__(self) -> None:
        if own := sorted({"lr", "weight_decay"} & self.optimizer_args.keys()):
            raise SettingError("optimizer_args", f"set {own[0]} as a key of its own.")
        self.kind()

    def kind(self) -> type[torch.optim.Optimizer]:
        name = self.optimizer
        if reason := _UNFIT.get(name.lower()):
            raise SettingError("optimizer", f"{name} can't be used: {reason}.")
        try:
            kind = import_object(name) if ":" in name else _KINDS.get(name.lower())
        except ConfigError as error:
            raise SettingError("optimizer", str(error)) from error
        if not (isinstance(kind, type) and issubclass(kind, torch.optim.Optimizer)):
            names = sorted(_KINDS.keys() - _UNFIT.keys())
            advice = f"{nearest(name, names)} Choose from {', '.join(names)}."
            raise SettingError("optimizer", f"'{name}' is no torch.optim.Optimizer.{advice}")
        return kind

    def arguments(self) -> dict[str, object]:
        kind = self.kind()
        arguments: dict[str, object] = {"lr": self.lr}
        if self.weight_decay or "weight_decay" in inspect.signature(kind).parameters:
            arguments["weight_decay"] = self.weight_decay
        if kind is torch.optim.RMSprop:
            arguments |= {"alpha": self.optim_alpha, "eps": self.optim_eps, "foreach": True}
        elif kind in (torch.optim.Adam, torch.optim.AdamW):
            arguments["fused"] = "foreach" not in self.optimizer_args
        return arguments | self.optimizer_args

    def build(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        kind: Callable[..., torch.optim.Optimizer] = self.kind()
        try:
            return kind([{"params": parameters}], **self.arguments())
        except (TypeError, ValueError) as error:
            raise SettingError("optimizer", f"{kind.__name__} refuses: {error}") from error


@dataclass(frozen=True)
class ActorCriticOptimiserSettings(OptimiserSettings):
    critic_lr: float | None = setting(
        None, "The critic's learning rate, if it differs. It anneals in proportion.", at_least=0
    )
    critic_weight_decay: float = setting(0.0, "The weight decay of the critic.", at_least=0)

    def for_critic(self) -> OptimiserSettings:
        lr = self.lr if self.critic_lr is None else self.critic_lr
        finish = self.lr_finish and self.lr_finish * (lr / self.lr if self.lr else 1)
        return replace(self, lr=lr, lr_finish=finish, weight_decay=self.critic_weight_decay)


class Optimiser:
    """Trains those weights of ``modules`` that need gradients. ``torch`` is torch's optimiser."""

    # Its own state has what is needed of these.
    not_saved = ("torch", "_lr", "_followed", "_finite", "checks_later")
    checks_later = False  # if so a step waits for no GPU, and ``check`` does the stopping
    anneal_progress = 0.0  # of the run's annealing; its learner keeps this up to date

    def __init__(self, settings: OptimiserSettings, modules: Iterable[nn.Module | None]) -> None:
        self.settings = settings
        trained = nn.ModuleList(module for module in modules if module is not None)
        self.parameters = [p for p in trained.parameters() if p.requires_grad]
        for parameter in self.parameters:  # Adam's fused step walks memory as if it had no gaps
            parameter.data = parameter.data.contiguous()
        self.torch, self._lr = settings.build(self.parameters), settings.lr
        self._followed = settings
        self._finite: dict[str, Tensor] = {}  # by name: whether it was, at each step unchecked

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
        grads = [p.grad for p in self.parameters if p.grad is not None]
        norm = torch.stack(torch._foreach_norm(grads or [torch.zeros(())])).norm()
        longest = self.settings.grad_norm_clip
        if self.checks_later:
            self._note(losses, norm)
            room = (longest / (norm + 1e-6)).clamp(max=1)
            for grad in grads:
                grad.mul_(room).nan_to_num_(0, 0, 0)
        elif not math.isfinite(length := float(norm)):
            self._note(losses, norm)
            self.check()
        elif length + 1e-6 > longest and grads:
            torch._foreach_mul_(grads, longest / (length + 1e-6))

        self._follow_settings()
        self.torch.step()
        return norm

    def _note(self, losses: Mapping[str, Tensor], norm: Tensor) -> None:
        named = {f"'{name}'": loss for name, loss in losses.items()}
        for what, x in {**named, f"the gradient of {next(iter(named))}": norm}.items():
            self._finite[what] = x.isfinite() & self._finite.get(what, True)

    def check(self) -> None:
        """Stop the run if a step since the last check met a number that is not finite."""
        noted, self._finite = self._finite, {}
        for what, is_finite in noted.items():
            if not is_finite:
                raise DivergedError(f"Training diverged: {what} is not finite.")

    def _follow_settings(self) -> None:
        """Only their changes are written, so that a scheduler of torch's may have the rate."""
        settings, group = self.settings, self.torch.param_groups[0]
        if settings is not self._followed:
            group |= settings.arguments() | {"lr": group["lr"]}
            self._followed = settings
        if (lr := annealed(settings.lr, settings.lr_finish, self.anneal_progress)) != self._lr:
            self._lr = group["lr"] = lr

    def state_dict(self) -> State:
        state = {"kind": self.settings.optimizer.lower(), "state": self.torch.state_dict()["state"]}
        lr = self.torch.param_groups[0]["lr"]
        return state if lr == self._lr else state | {"scheduled_lr": lr}

    def load_state_dict(self, state: State) -> None:
        """The learning rate is this run's own, unless a scheduler had changed it."""
        if state["kind"] != self.settings.optimizer.lower():
            return
        for i, saved in state["state"].items():
            # The fused step checks no shape, and walks all its arrays in the weight's own order.
            means = {k: saved[k] for k in ("exp_avg", "exp_avg_sq", "square_avg") if k in saved}
            shapes = {x.shape for x in means.values()}
            if not 0 <= i < len(self.parameters) or shapes - {self.parameters[i].shape}:
                raise ValueError("the optimiser's moments are those of another network")
        moments = {
            i: {k: _own_copy(x) for k, x in saved.items()} for i, saved in state["state"].items()
        }
        self.torch.load_state_dict(self.torch.state_dict() | {"state": moments})
        if "scheduled_lr" in state:
            self.torch.param_groups[0]["lr"] = state["scheduled_lr"]


def _own_copy(x: object) -> object:
    return x.clone(memory_format=torch.contiguous_format) if isinstance(x, Tensor) else x
