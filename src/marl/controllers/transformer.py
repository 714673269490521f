"""The Multi-Agent Transformer's controller (Wen et al., 2022). https://arxiv.org/abs/2205.14953"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from marl.controllers.base import Situation, Unrolled
from marl.controllers.stochastic import StochasticController, StochasticSettings
from marl.core.batch import EpisodeBatch
from marl.core.errors import SettingError
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.envs.contract import View
from marl.nets.transformer import ActionDecoder, TeamEncoder
from marl.ops.masked import on_real_rows


@dataclass(frozen=True)
class TransformerSettings(StochasticSettings):
    transformer_dim: int = setting(64, "Width of the transformer.", at_least=1, at_most=4096)
    transformer_heads: int = setting(1, "Its attention heads.", at_least=1)
    transformer_blocks: int = setting(
        1, "Blocks in its encoder, and in its decoder.", at_least=1, at_most=64
    )

    def __post_init__(self) -> None:
        if self.transformer_dim % self.transformer_heads:
            problem = "transformer_dim must be a multiple of transformer_heads."
            raise SettingError("transformer_heads", problem, also=["transformer_dim"])


class TransformerController(StochasticController):
    """The agents choose in the order of their seats: ``π(u | τ) = Π_i π_i(u_i | τ, u_<i)``.

    The agent network embeds each agent's history, and an encoder lets the embeddings attend to
    each other. Acting runs the decoder once for each agent. ``unroll`` gives it the stored
    actions, so one pass scores them all, and a learner needn't know that they came in turn.
    """

    Settings = TransformerSettings
    has_own_learner = True
    acts_alone = False

    def __init__(self, settings: TransformerSettings, spec: EnvSpec) -> None:
        super().__init__(settings, spec, n_outputs=settings.transformer_dim)
        shape = settings.transformer_dim, settings.transformer_heads, settings.transformer_blocks
        width, copies = spec.actions.width, self.sizes.copies
        n_outputs = width + spec.actions.continuous * settings.state_dependent_std
        self.team_encoder = TeamEncoder(*shape, copies)
        self.decoder = ActionDecoder(*shape, copies, width, n_outputs)

    def unroll(self, batch: EpisodeBatch) -> Unrolled:
        """Each agent's policy, given the actions that those before it took."""
        embeddings, features, extras = super().unroll(batch)
        taken = self._encode(batch["actions"], batch["continuous_actions"])
        rows = embeddings, batch.alive, taken, batch.acts
        return Unrolled(
            on_real_rows(self._decode, batch["filled"][..., 0], *rows), features, extras
        )

    def _decode(self, embeddings: Tensor, alive: Tensor, taken: Tensor, acts: Tensor) -> Tensor:
        return self.decoder(self.team_encoder(embeddings, alive), taken, acts)

    def draw(
        self, outputs: Tensor, view: View, situation: Situation, greedy: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions, acts = self.spec.actions, torch.from_numpy(view["acts"])
        encoded = self.team_encoder(outputs, torch.from_numpy(view["alive"]))
        discrete = np.zeros((*acts.shape, len(actions.branches)), np.int64)
        x = np.zeros((*acts.shape, actions.continuous), np.float32)
        log_probs = np.zeros(acts.shape, np.float32)
        for agent in range(self.spec.n_agents):
            so_far = self._encode(torch.from_numpy(discrete), torch.from_numpy(np.tanh(x)))
            drawn = super().draw(self.decoder(encoded, so_far, acts), view, situation, greedy)
            for kept, new in zip((discrete, x, log_probs), drawn, strict=True):
                kept[:, agent] = new[:, agent]
        return discrete, x, log_probs
