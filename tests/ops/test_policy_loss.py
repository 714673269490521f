"""The kernel agrees with its twin; tests/learners/test_losses.py has the worked numbers."""

import math

import pytest
import torch

from marl.ops.distributions import ActionDistribution
from marl.ops.policy_loss import Played, compiled_policy_loss, policy_loss


@pytest.mark.parametrize("clip", [0.2, math.inf])
@pytest.mark.parametrize("branches", [(6,), (2, 4)])
@pytest.mark.parametrize("share", [0.7, 0])
def test_values_and_gradients(clip, branches, share):
    torch.manual_seed(0)
    logits = torch.randn(4, 9, 3, 6, requires_grad=True)
    available, nothing = torch.rand(4, 9, 3, 6) < 0.6, torch.zeros(4, 9, 3, 0)
    available[0, 0] = False
    policy = ActionDistribution(logits, available, branches, nothing, nothing)
    actions = torch.stack([branch.argmax(-1) for branch in policy.log_probs], -1)
    old = policy.log_prob(actions, nothing).detach() + 0.3 * torch.randn(4, 9, 3)
    mask = torch.rand(4, 8, 3) < share
    played = Played(available, actions, nothing, old, torch.randn(4, 8, 3), mask)
    ours = compiled_policy_loss(logits, branches, played, clip, 0.1)
    plain = policy_loss(policy, played, clip, 0.1)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(3 * x.loss, logits) for x in (ours, plain)))
    assert (plain.clip_fraction > 0.3) == (clip < 1 and share > 0)


def test_nan_comes_through():
    logits, everything = torch.full((1, 2, 1, 2), torch.nan), torch.ones(1, 2, 1, 2, dtype=bool)
    actions, zeros = torch.zeros(1, 2, 1, 1, dtype=torch.long), torch.zeros(1, 2, 1)
    played = Played(everything, actions, None, zeros, zeros[:, 1:], everything[:, 1:, :, 0])
    assert compiled_policy_loss(logits, (2,), played, 0.2, 0.0).loss.isnan()
