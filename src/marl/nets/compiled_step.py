"""The usual agent network's acting step, without torch, whose calls cost more than its sums."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from marl.nets.agents import Agent, AgentOutput, usual_layers
from marl.nets.layers import weights_of
from marl.ops import step_kernels
from marl.ops.passes import require_shape


class CompiledStep:
    """Its twin is the agent's own ``forward`` with T = 1. It reads the live weights."""

    not_saved = "*"

    def __init__(self, n_ids: int) -> None:
        self._n_ids = n_ids
        self._addresses: list[int] = []
        self._weights: list[list[np.ndarray]] = []

    def follow(self, agent: Agent) -> bool:
        """Take up the agent's present layers. False for one that computes anything else."""
        if not (layers := usual_layers(agent)):
            return False
        # Training and loading write weights in place; copying a network moves them.
        addresses = [weight.data_ptr() for weight in weights_of(layers)]
        if addresses != self._addresses:
            self._addresses, self._weights = addresses, [list(_sets(layer)) for layer in layers]
        return True

    def __call__(self, x: np.ndarray, hidden: torch.Tensor, acts: np.ndarray) -> AgentOutput:
        """``x`` ``[R, A, F]``, without the ids; ``hidden`` ``[R, A, H]``; ``acts`` ``[R, A]``."""
        first, second, *head, last = self._weights
        n_sets, is_recurrent = len(first[0]), len(second) == 4
        n_agents = self._n_ids or (n_sets if n_sets > 1 else x.shape[1])
        require_shape("the agents' inputs", x, (len(x), n_agents, x.shape[2]))
        require_shape("the agents' masks", acts, x.shape[:2])
        lanes = step_kernels.linear(step_kernels.to_lanes(x, n_sets, self._n_ids), True, *first)
        if is_recurrent:
            require_shape("the agents' memory", hidden, (*acts.shape, second[1].shape[2]))
            lanes = step_kernels.gru(lanes, _plain(hidden.numpy()), _plain(acts), *second)
        else:
            lanes = step_kernels.linear(lanes, True, *second)
        features = step_kernels.from_lanes(lanes, *acts.shape)
        for weights in head:
            lanes = step_kernels.linear(lanes, True, *weights)
        outputs = step_kernels.from_lanes(step_kernels.linear(lanes, False, *last), *acts.shape)
        memory = torch.from_numpy(features[:, 0]) if is_recurrent else hidden
        return AgentOutput(torch.from_numpy(outputs), torch.from_numpy(features), memory)


def _sets(layer: nn.Module) -> Iterator[np.ndarray]:
    for parameter in layer.parameters():
        array = parameter.detach().numpy()
        yield array[None] if layer.copies == 1 else array


_plain = np.ascontiguousarray  # any other layout would be compiled for anew
