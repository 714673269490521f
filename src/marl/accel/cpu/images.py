"""An encoder with convolutions, run as it is written on a few images at a time.

A whole batch's activations take gigabytes, while a share's stay in the cache, and cores take shares
in turn. That is right only while no layer looks across images, so the layers must be those we know.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from marl.accel.cpu import layers
from marl.accel.cpu.shares import on_each
from marl.accel.cpu.tensors import are_hooked, require_cpu
from marl.accel.stand_in import Kernel
from marl.accel.witness import DeclinedError, Restated, Witness
from marl.core.batch import EpisodeBatch
from marl.nets.encoders import Encoder, EntityEncoder, Fields, ImageEncoder, PerAgent
from marl.nets.layers import Linear

NUMBERS_OF_A_SHARE = 700_000  # about 32 pictures of 84 × 84

BY_ROW = (
    *(Restated(kind, "forward") for kind in (ImageEncoder, EntityEncoder, PerAgent)),
    *(Restated(kind, "forward") for kind in (nn.Flatten, nn.Linear)),
    Restated(nn.Conv2d, "forward", "_conv_forward"),
)
_WITH_WEIGHTS = nn.Conv2d, nn.Linear, Linear
_KNOWN = (*BY_ROW, *layers.WITHOUT_WEIGHTS, layers.SEQUENCE, layers.RELU, layers.LINEAR)


def has_convolutions(part: object) -> bool:
    return isinstance(part, Encoder) and any(isinstance(m, ImageEncoder) for m in part.modules())


def in_shares(witness: Witness, encoder: Encoder) -> Kernel:
    layers.require_known(witness, encoder, _KNOWN)
    weights = require_cpu(witness, _weights(witness, encoder))

    def forward(fields: Fields) -> Any:
        readings = {name: fields[name] for name in encoder.names}
        n_numbers = sum(x.numel() for x in readings.values())
        if n_numbers < 2 * NUMBERS_OF_A_SHARE or any(x.requires_grad for x in readings.values()):
            return NotImplemented
        if are_hooked(weights) or torch._C._are_functorch_transforms_active():
            return NotImplemented
        lead = readings[encoder.names[0]].shape[:2]
        places, sources = _distinct_rows(fields, lead)

        def encode(share: Tensor) -> Tensor:
            rows = {name: x[share.unbind(1)][:, None] for name, x in readings.items()}
            return type(encoder).forward(encoder, rows)[:, 0]

        shares = places.split(max(NUMBERS_OF_A_SHARE * lead.numel() // n_numbers, 1))
        run = partial(on_each, encode, [(share,) for share in shares])
        trained = [weight for weight in weights if weight.requires_grad]
        learns = trained and torch.is_grad_enabled()
        found = _EachItsOwnGraph.apply(run, *trained) if learns else torch.cat(run())
        return found.index_select(0, sources).unflatten(0, lead)

    return forward


def _weights(witness: Witness, encoder: Encoder) -> list[Tensor]:
    """Those that its ``forward`` uses."""
    used = (m for m in _stacks(encoder.parts).modules() if isinstance(m, _WITH_WEIGHTS))
    weights = [weight for layer in used for weight in witness.weights(layer, "weight", "bias")]
    if not (weights and all(isinstance(weight, nn.Parameter) for weight in weights)):
        raise DeclinedError("the encoder's weights are not its own parameters")
    return list(dict.fromkeys(weights))


def _stacks(part: nn.Module) -> nn.Module:
    """The layers of an encoder's part. One that is built another way may not keep rows apart."""
    if isinstance(part, PerAgent | nn.ModuleList):
        return nn.ModuleList(map(_stacks, part.copies if isinstance(part, PerAgent) else part))
    if isinstance(part, ImageEncoder | EntityEncoder):
        return part.layers if isinstance(part, ImageEncoder) else part.embed
    if [*part.parameters()]:
        raise DeclinedError(f"none is written for a {type(part).__name__} on a sensor")
    return part


def _distinct_rows(fields: Fields, lead: torch.Size) -> tuple[Tensor, Tensor]:
    """The places ``[N, 2]`` to encode, and which of them serves for each of the B T rows.

    Padding is all zeros, so its first row serves for the rest.
    """
    is_batch = isinstance(fields, EpisodeBatch)
    real = fields["filled"].flatten() if is_batch else torch.ones(lead.numel(), dtype=torch.bool)
    first_padding = int(real.byte().argmin())
    needed = real.index_fill(0, torch.tensor(first_padding), True)
    numbers = needed.cumsum(0) - 1
    return needed.view(lead).nonzero(), torch.where(needed, numbers, numbers[first_padding])


class _EachItsOwnGraph(torch.autograd.Function):
    """So that the shares go back on several cores too, and their gradients are summed in order."""

    @staticmethod
    def forward(ctx: Any, run: Callable[[], list[Tensor]], *weights: Tensor) -> Tensor:
        ctx.weights, ctx.run = weights, run
        with torch.enable_grad():
            features = run()
        ctx.save_for_backward(*features)  # torch frees their graphs when it frees its own
        return torch.cat(features)

    @staticmethod
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        twice = torch.is_grad_enabled()  # a second derivative would use up the graphs that it meets
        features = ctx.run() if twice else ctx.saved_tensors
        back = partial(torch.autograd.grad, retain_graph=True, create_graph=twice)
        given = zip(features, d_features.split([*map(len, features)]), strict=True)
        by_share = on_each(back, [(own, ctx.weights, d) for own, d in given])
        return None, *(sum(rest, first) for first, *rest in zip(*by_share, strict=True))
