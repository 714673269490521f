"""QTRAN's joint networks (Son et al., 2019)."""

import torch
from torch import Tensor, nn

from marl.core.batch import EpisodeBatch
from marl.core.specs import EnvSpec
from marl.nets.encoders import EncoderSettings, StateEncoder
from marl.nets.layers import Linear, mlp


class JointValues(nn.Module):
    """``Q(s, Σ_i e(h_i, u_i))`` and ``V(s, Σ_i h_i)``, over the living agents' features h."""

    def __init__(
        self, encoder: EncoderSettings, spec: EnvSpec, n_features: int, width: int
    ) -> None:
        super().__init__()
        self.state = StateEncoder(encoder, spec)
        self.embed_features = Linear(n_features, width)
        # As loud as the features from the start. A one-hot input would be drowned by them, and
        # Q would stay additive in the actions, which is all that QTRAN is meant to get past.
        self.embed_action = nn.Embedding(spec.actions.n_joint, width)
        self.Q = mlp([self.state.size + width, width, width, 1])
        self.V = mlp([self.state.size + n_features, width, width, 1])

    def q(self, batch: EpisodeBatch, features: Tensor, actions: Tensor) -> Tensor:
        """``[B, T, A, H]`` and ``[B, T, A]`` to ``[B, T, 1]``."""
        embedded = torch.relu(self.embed_features(features) + self.embed_action(actions))
        return self.Q(self._with_state(batch, embedded))

    def v(self, batch: EpisodeBatch, features: Tensor) -> Tensor:
        return self.V(self._with_state(batch, features))

    def _with_state(self, batch: EpisodeBatch, by_agent: Tensor) -> Tensor:
        return torch.cat([self.state(batch), (by_agent * batch.alive[..., None]).sum(2)], -1)
