"""The usual agent network's acting step, without torch, whose calls cost more than its sums."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import nn

from marl.nets.agents import Agent, AgentOutput, RNNAgent
from marl.nets.layers import weights_of
from marl.ops import step_kernels


class CompiledStep:
    """Its twin is the agent's own ``forward`` with T = 1. It reads the live weights."""

    def __init__(self, agent: RNNAgent, layers: list[nn.Module], n_ids: int) -> None:
        self._layers, self._parameters = layers, weights_of(layers)
        self._n_sets, self._n_ids, self._recurrent = agent.fc1.copies, n_ids, bool(agent.n_memory)
        self._addresses: list[int] = []
        self._weights: list[list[np.ndarray]] = []

    @classmethod
    def of(cls, agent: Agent, n_ids: int) -> Self | None:
        """None for an agent that computes anything else."""
        if not isinstance(agent, RNNAgent) or type(agent).forward is not RNNAgent.forward:
            return None
        layers = agent.usual_layers()
        return cls(agent, layers, n_ids) if layers else None

    def __call__(self, x: np.ndarray, hidden: torch.Tensor, acts: np.ndarray) -> AgentOutput:
        """``x`` ``[R, A, F]``, without the ids; ``hidden`` ``[R, A, H]``; ``acts`` ``[R, A]``."""
        first, second, *head, last = self._views()
        lanes = step_kernels.to_lanes(x, self._n_sets, self._n_ids)
        lanes = step_kernels.linear(lanes, True, *first)
        if self._recurrent:
            lanes = step_kernels.gru(lanes, _plain(hidden.numpy()), _plain(acts), *second)
        else:
            lanes = step_kernels.linear(lanes, True, *second)
        features = step_kernels.from_lanes(lanes, *acts.shape)
        for weights in head:
            lanes = step_kernels.linear(lanes, True, *weights)
        outputs = step_kernels.from_lanes(step_kernels.linear(lanes, False, *last), *acts.shape)
        memory = torch.from_numpy(features[:, 0]) if self._recurrent else hidden
        return AgentOutput(torch.from_numpy(outputs), torch.from_numpy(features), memory)

    def _views(self) -> list[list[np.ndarray]]:
        """Training and loading write weights in place; copying a network moves them."""
        addresses = [parameter.data_ptr() for parameter in self._parameters]
        if addresses != self._addresses:
            self._addresses, self._weights = addresses, [list(_sets(x)) for x in self._layers]
        return self._weights


def _sets(layer: nn.Module) -> Iterator[np.ndarray]:
    for parameter in layer.parameters():
        array = parameter.detach().numpy()
        yield array[None] if layer.copies == 1 else array


_plain = np.ascontiguousarray  # any other layout would be compiled for anew
