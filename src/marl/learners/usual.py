"""Whether a whole update may be left to kernels, which would not call anything a user has added."""

from collections.abc import Sequence

from torch import Tensor, nn

from marl.learners.optimiser import Optimiser
from marl.nets.critics.base import CriticInputs
from marl.nets.encoders import Encoder, StateEncoder, VectorStandardiser
from marl.nets.layers import is_hooked
from marl.nets.moments import RunningMoments

_JOINING = {CriticInputs, Encoder, StateEncoder, nn.ModuleList, nn.Identity}
_FIXED = _JOINING | {VectorStandardiser, RunningMoments}


def is_just(kind: type, part: object, *methods: str) -> bool:
    """No subclass of ``kind``, and none of these methods replaced on the instance."""
    return type(part) is kind and vars(part).keys().isdisjoint(methods)


def is_fixed(encoder: nn.Module) -> bool:
    """Whether it gives the same in every epoch, and in a target network: no weights, no dropout."""
    inner = (module for module in encoder._modules.values() if module is not None)
    return type(encoder) in _FIXED and not is_hooked(encoder) and all(map(is_fixed, inner))


def trains_just(optimiser: Optimiser, weights: Sequence[Tensor]) -> bool:
    """These and no others; none frozen, tied, empty or hooked, and each laid out by rows."""
    if not is_just(Optimiser, optimiser, "step"):
        return False
    return sorted(map(id, optimiser.parameters)) == sorted(map(id, weights)) and all(
        w.is_contiguous() and w.numel() and not (w._backward_hooks or w._post_accumulate_grad_hooks)
        for w in weights
    )
