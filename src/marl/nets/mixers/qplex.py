"""QPLEX's duplex dueling mixer (Wang et al., 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from marl.core.settings import group, setting
from marl.core.specs import EnvSpec
from marl.nets.encoders import EncoderSettings, StateEncoder
from marl.nets.layers import mlp
from marl.nets.mixers.base import Mixer, MixerContext
from marl.ops.masked import masked_argmax, pick


@dataclass(frozen=True)
class QPlexSettings:
    hypernet_embed: int = setting(64, "Width of the hypernetworks.", at_least=1, at_most=16_384)
    qplex_heads: int = setting(10, "Heads that weigh the advantages.", at_least=1, at_most=256)
    qplex_weight_floor: float = setting(1.0, "The least weight of an agent's utility.", at_least=0)
    qplex_margin: float = setting(
        1.0, "Added to the disadvantage of each action that is not an agent's best.", at_least=0
    )
    encoder: EncoderSettings = group(EncoderSettings)


class QPlexMixer(Mixer):
    """``Q_tot = Σ_i (w_i Q_i + b_i) + Σ_i ((λ_i - 1) w_i A_i - λ_i m [A_i < 0])``.

    ``A_i = Q_i - max Q_i``, and m is the margin.

    ``w_i(s)`` and ``λ_i(s, u) = Σ_k |v_k(s)| σ(φ_ik(s)) σ(ψ_ik(s, u))`` are positive, so each
    agent's best action is the team's. No gradient flows through the second sum's ``w_i A_i``.

    A wrong best action is given up only when some A_i passes through 0. Without the margin, λ_i
    must grow without bound on the way, and without the floor, w_i goes to 0 in A_i's place. The
    authors have neither. Both leave the values that can be represented as they are.
    """

    Settings = QPlexSettings
    needs_action_values = True

    def __init__(self, settings: QPlexSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.state = StateEncoder(settings.encoder, spec)
        size, width, heads = self.state.size, settings.hypernet_embed, settings.qplex_heads
        n_agents, self.n_actions = spec.n_agents, spec.actions.n_joint
        self.floor, self.margin = max(settings.qplex_weight_floor, 1e-10), settings.qplex_margin
        self.transform = mlp([size, width, 2 * n_agents])
        self.head_scales = mlp([size, width, heads])
        self.agent_gates = mlp([size, width, n_agents * heads])
        self.action_gates = mlp([size + n_agents * self.n_actions, width, width, n_agents * heads])

    def forward(self, utilities: Tensor, context: MixerContext) -> Tensor:
        values, actions, available = context.values, context.actions, context.available
        assert values is not None and actions is not None and available is not None
        alive, state = context.batch.alive, self.state(context.batch)
        weights, biases = self.transform(state).chunk(2, -1)
        weights = weights.abs() + self.floor
        best = pick(values, masked_argmax(values, available)) * alive
        advantages = (weights * (utilities - best)).detach()

        joint_action = (one_hot(actions, self.n_actions) * alive[..., None]).flatten(-2)
        gates = self.agent_gates(state).sigmoid()
        gates = gates * self.action_gates(torch.cat([state, joint_action], -1)).sigmoid()
        scales = self.head_scales(state).abs()[..., None, :] + 1e-10
        lambdas = (gates.unflatten(-1, (utilities.shape[-1], -1)) * scales).sum(-1)
        shares = weights * utilities + biases + (lambdas - 1) * advantages
        return (shares - lambdas * self.margin * (advantages < 0)).sum(-1, keepdim=True)
