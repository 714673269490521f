"""POCA's critic gives what attending once for every agent would, at a quadratic cost."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from marl.nets.attention import attend, attention, attention_with_each_swapped
from marl.nets.critics.base import CriticContext, seen_by_each, taken_actions
from marl.nets.extras import Extras
from tests.running import CHAOS, batch_of, parts_of


@pytest.mark.parametrize(("n_members", "scale"), [(1, 1), (2, 1), (5, 1), (5, 30)])
def test_swapping_each_member_equals_attending_anew(n_members, scale):
    torch.manual_seed(0)
    parts = (scale * torch.randn(2, 3, n_members, 2, 4, 50)).requires_grad_()
    present = torch.rand(n_members, 50) < 0.7
    anew = []
    for j in range(n_members):
        is_swapped = (torch.arange(n_members) == j).view(-1, 1, 1, 1)
        anew.append(attention(*torch.where(is_swapped, parts[1], parts[0]), present))
    ours, theirs = attention_with_each_swapped(*parts, present), torch.stack(anew, 1)
    counts = (present & present[:, None])[:, :, None, None]
    assert ours.isfinite().all()
    torch.testing.assert_close(ours * counts, theirs * counts, atol=1e-5 * scale, rtol=1e-4)
    weights = torch.randn_like(ours) * counts
    gradients = (torch.autograd.grad((x * weights).sum(), parts)[0] for x in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-5 * scale**2, rtol=1e-3)


def assess(critic, batch):
    return critic(batch, CriticContext(None, None, Extras()))


def test_a_baseline_is_the_papers():
    with parts_of(f"config=poca {CHAOS} use_rnn=False") as parts:
        critic, batch = parts.learner.critic, batch_of(parts, 6)
    acting = critic.f(torch.cat([batch["obs"], taken_actions(batch)], -1))
    sets = seen_by_each(critic.g(batch["obs"]), acting)
    alive = batch.alive[:, :, None].expand(sets.shape[:-1])
    attended = attend(*critic.query_key_value(sets).chunk(3, -1), alive, 4)
    count = alive.sum(-1, keepdim=True)
    pooled = (critic.norm(sets + critic.project(attended)) * alive[..., None]).sum(-2) / count
    expected = critic.head(torch.cat([pooled, count / 3], -1))[..., 0]
    torch.testing.assert_close(assess(critic, batch).baselines[batch.acts], expected[batch.acts])


@pytest.mark.parametrize(
    ("words", "remembers"),
    [("", True), ("use_rnn=False", False), ("critic_use_rnn=False", False)],
)
def test_the_critic_remembers_when_the_actor_does(words, remembers):
    with parts_of(f"config=poca env=spread {words}") as parts:
        critic, batch = parts.learner.critic, batch_of(parts, 1)
    before = assess(critic, batch)
    batch["obs"][:, 0] += 1
    after = assess(critic, batch)
    for one, other in zip(before.fitted, after.fitted, strict=True):
        assert torch.equal(one[:, 1], other[:, 1]) != remembers


class Largest(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def test_twice_the_agents_make_no_tensor_more_than_four_times_as_large():
    sizes = []
    for n_agents in (8, 16):
        with parts_of(f"config=poca env=spread env_args.n_agents={n_agents}") as parts:
            batch = batch_of(parts, 1)
            with Largest() as largest:
                assess(parts.learner.critic, batch).baselines.sum().backward()
        sizes.append(largest.size)
    assert 2 < sizes[1] / sizes[0] <= 4
