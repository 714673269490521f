"""COMA's counterfactual critic (Foerster et al., 2018)."""

from dataclasses import dataclass

import torch
from torch.nn.functional import one_hot, pad

from marl.core.batch import EpisodeBatch
from marl.core.settings import setting
from marl.core.specs import EnvSpec
from marl.nets.critics.base import (
    Assessment,
    CriticContext,
    CriticInputs,
    CriticSettings,
    ValueCritic,
    seen_by_each,
)
from marl.nets.layers import mlp
from marl.ops.masked import pick


@dataclass(frozen=True)
class ComaSettings(CriticSettings):
    expected_targets: bool = setting(
        False, "COMA bootstraps from the policy's mean Q, and not from that of the action taken."
    )


class ComaCritic(ValueCritic):
    """Values each action of an agent, given the others' actions. The advantage is

    ``A_i = Q(s, u) - Σ_u' π_i(u') Q(s, (u_-i, u'))``.

    Returns bootstrap from the first term, as in SARSA, and from the second where no action was
    taken or with ``expected_targets``.
    """

    Settings = ComaSettings
    actions = frozenset({"discrete"})
    judges_actions = True

    def __init__(self, settings: ComaSettings, spec: EnvSpec) -> None:
        super().__init__()
        # A subclass may have settings of its own.
        self.expected_targets = getattr(settings, "expected_targets", False)
        self.inputs = CriticInputs(settings, spec, state=True, own=True)
        self.n_actions, width = spec.actions.n_choices, settings.critic_hidden_dim
        n_inputs = self.inputs.size + spec.n_agents * self.n_actions
        self.body = mlp([n_inputs, width, width, self.n_actions], settings.copies(spec))

    def forward(self, batch: EpisodeBatch, context: CriticContext) -> Assessment:
        policy = context.policy().log_probs[0].exp()
        actions, acts = batch["actions"][..., 0], batch.acts
        # The last row has no action, so the others' policies stand in for theirs.
        was_answered = pad(batch.real_steps, (0, 0, 0, 1))
        chosen = torch.where(was_answered[..., None], one_hot(actions, self.n_actions), policy)
        chosen = chosen * acts[..., None]
        others = seen_by_each(torch.zeros_like(chosen), chosen).flatten(-2)
        q = self.body(torch.cat([self.inputs(batch), others], -1))
        expected = (policy * q).sum(-1)
        taken = torch.where(acts, pick(q, actions), expected)
        values = expected if self.expected_targets else torch.where(was_answered, taken, expected)
        return Assessment(values, expected, (taken,))
