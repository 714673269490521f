"""RODE's roles: groups of actions with like effects (Wang et al., 2021). U counts the actions."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from marl.nets.critics.base import seen_by_each
from marl.nets.layers import mlp
from marl.ops.kmeans import kmeans


class EffectModel(nn.Module):
    """Predicts how an agent's observation changes, and the reward.

    It sees the observation and the others' actions as they are, and the agent's own action only
    through its embedding, which must therefore come to hold the action's effect.
    """

    seen: Tensor

    def __init__(
        self, n_agents: int, n_features: int, n_actions: int, size: int, width: int
    ) -> None:
        super().__init__()
        # Starting nearly equal, embeddings differ only as far as the effects pull them apart.
        self.embeddings = nn.Parameter(0.01 * torch.randn(n_actions, size))
        self.predict = mlp([size + n_features + n_agents * n_actions, width, width, n_features + 1])
        self.register_buffer("seen", torch.zeros(n_actions, dtype=torch.bool))

    def forward(self, observations: Tensor, actions: Tensor, acts: Tensor) -> tuple[Tensor, Tensor]:
        """``[B, T, A, F]`` and ``[B, T, A]`` twice, to the change and the reward ``[B, T, A]``."""
        taken = (one_hot(actions, len(self.embeddings)) * acts[..., None]).float()
        self.seen |= taken.flatten(0, 2).any(0)
        others = seen_by_each(torch.zeros_like(taken), taken).flatten(-2)
        predicted = self.predict(torch.cat([taken @ self.embeddings, observations, others], -1))
        return predicted[..., :-1], predicted[..., -1]


class Roles(nn.Module):
    """The frozen outcome of clustering. Of the K places for roles, some may stay unused."""

    formed_at: Tensor  # t_env, or -1 before the roles are formed
    embeddings: Tensor  # [U, D]
    vectors: Tensor  # [K, D]: the mean embedding of each role's own actions
    actions: Tensor  # [K, U] bool

    def __init__(self, n_roles: int, n_actions: int, size: int) -> None:
        super().__init__()
        self.register_buffer("formed_at", torch.tensor(-1))
        self.register_buffer("embeddings", torch.randn(n_actions, size) / size**0.5)
        self.register_buffer("vectors", torch.zeros(n_roles, size))
        self.register_buffer("actions", torch.ones(n_roles, n_actions, dtype=torch.bool))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """``formed_at`` stays on the CPU, as every update asks for it."""
        formed_at = self.formed_at
        super()._apply(fn, recurse)
        self.formed_at = formed_at
        return self

    @property
    def formed(self) -> bool:
        return bool(self.formed_at >= 0)

    @property
    def in_use(self) -> Tensor:
        return self.actions.any(-1)

    @torch.no_grad()
    def form(self, effects: EffectModel, t_env: int, whiten: bool = True) -> None:
        """Group the actions. One never seen taken has no known effect, and joins every role.

        Whitening erases the actions' likeness, so the grouping reads the embeddings as learned.
        """
        learned, seen = effects.embeddings.cpu(), effects.seen.cpu()
        labels = kmeans(learned[seen], len(self.actions))
        members = torch.zeros(self.actions.shape, dtype=torch.bool)
        members[labels, seen.nonzero()[:, 0]] = True

        embeddings = _spread(learned) if whiten else learned
        self.embeddings.copy_(embeddings)
        self.vectors.copy_(members.float() @ embeddings / members.sum(1, keepdim=True).clamp(min=1))
        self.actions.copy_(members | (~seen & members.any(1, keepdim=True)))
        self.formed_at.fill_(t_env)

    def describe(self) -> list[str]:
        return [
            f"Role {role} holds the actions {actions.nonzero()[:, 0].tolist()}."
            for role, actions in enumerate(self.actions)
            if actions.any()
        ]


def _spread(embeddings: Tensor) -> Tensor:
    """The same embeddings in whitened coordinates, with unit length on average.

    Values are linear in the embeddings, so this changes nothing that can be expressed. But like
    actions lie so close together that gradient descent would take ages to tell them apart.
    """
    left, _, right = torch.linalg.svd(embeddings, full_matrices=False)
    whitened = left @ right
    return whitened / whitened.norm(dim=1).mean()
