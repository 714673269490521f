"""A GRU on torch's own recurrence, which on a GPU is cuDNN's."""

import warnings

import torch
from torch import Tensor


def gru(x: Tensor, h0: Tensor, advance: Tensor, weights: list[Tensor]) -> Tensor:
    """``GRU.forward``, with its weights behind an axis G: 1 if the agents share them, else A.

    cuDNN can't skip rows, so the advancing rows are moved to the front, and looked up afterwards.
    """
    order = torch.argsort(~advance, dim=1, stable=True)
    moved = x.gather(1, order[..., None].expand_as(x))
    n_sets = len(weights[0])
    states = [
        _torch_gru(inputs, start, [weight[g] for weight in weights])
        for g, (inputs, start) in enumerate(
            zip(moved.chunk(n_sets, 2), h0.chunk(n_sets, 1), strict=True)
        )
    ]
    history = torch.cat([h0[:, None], torch.cat(states, 2)], 1)
    return history.gather(1, advance.cumsum(1)[..., None].expand(-1, -1, -1, h0.shape[-1]))


def _torch_gru(x: Tensor, h0: Tensor, weights: list[Tensor]) -> Tensor:
    by_time = x.transpose(0, 1).flatten(1, 2).contiguous()
    start = h0.flatten(0, 1)[None].contiguous()
    with warnings.catch_warnings():  # cuDNN copies the weights into one block, which is cheap here
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        states, _ = torch.gru(
            by_time, start, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False
        )
    return states.unflatten(1, h0.shape[:2]).transpose(0, 1)
