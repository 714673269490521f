"""Returns, masks and distributions against worked numbers."""

import math

import pytest
import torch

from marl.learners.returns import lambda_returns, n_step_returns
from marl.ops.distributions import ActionDistribution
from marl.ops.kmeans import kmeans
from marl.ops.masked import hold, masked_argmax, masked_moments
from marl.ops.scan import backward_scan


def steps(*values):
    return torch.tensor(values)[None, :, None]


# Three real steps and one of padding; γ = 0.5.
REWARDS, NEXT, REAL = steps(1.0, 2, 3, 99), steps(10.0, 20, 30, 99), steps(True, True, True, False)
TRUNCATED, TERMINATED = steps(0.5, 0.5, 0.5, 0.5), steps(0.5, 0.5, 0, 0.5)


@pytest.mark.parametrize(
    ("discounts", "td_lambda", "expected"),
    [
        (TRUNCATED, 0, [6, 12, 18]),
        (TRUNCATED, 1.0, [6.5, 11, 18]),
        (TRUNCATED, 0.5, [6.375, 11.5, 18]),  # 2 + (20 + 18) / 4, then 1 + (10 + 11.5) / 4
        (TERMINATED, 0.5, [5.4375, 7.75, 3]),
        (TERMINATED, steps(0.0, 1, 0, 0), [6, 3.5, 3]),
    ],
)
def test_lambda_returns(discounts, td_lambda, expected):
    assert lambda_returns(REWARDS, discounts, NEXT, td_lambda, REAL)[0, :3, 0].tolist() == expected


@pytest.mark.parametrize(
    ("discounts", "n", "expected"),
    [
        (TRUNCATED, 1, [6, 12, 18]),
        (TRUNCATED, 2, [7, 11, 18]),  # 1 + 2 / 2 + 20 / 4
        (TRUNCATED, 50, [6.5, 11, 18]),
        (TERMINATED, 2, [7, 3.5, 3]),
    ],
)
def test_n_step_returns(discounts, n, expected):
    assert n_step_returns(REWARDS, discounts, NEXT, n, REAL)[0, :3, 0].tolist() == expected


@pytest.mark.parametrize("length", [1, 2, 5, 16, 33])
def test_the_doubling_scan_equals_the_recursion(length):
    terms, factors = torch.rand(2, 3, length, 2, generator=torch.Generator().manual_seed(length))
    expected, later = torch.empty_like(terms), 0
    for t in reversed(range(length)):
        later = expected[:, t] = terms[:, t] + factors[:, t] * later
    torch.testing.assert_close(backward_scan(terms, factors), expected)


def test_masked_reductions_ignore_even_nan_and_survive_an_empty_mask():
    values = torch.tensor([1.0, 3.0, torch.nan])
    assert masked_moments(values, torch.tensor([True, True, False])) == (2, 1)
    assert masked_moments(values, torch.zeros(3, dtype=torch.bool)) == (0, 0)
    allowed = torch.tensor([[True, True, False], [False, False, False]])
    assert masked_argmax(torch.tensor([[-1e12, -1e11, 5.0]] * 2), allowed).tolist() == [1, 0]


def test_hold_gives_the_latest_fresh_value_before_each_row():
    values, fresh = steps(1.0, 2, 3, 4)[..., None], steps(False, True, False, True)
    assert hold(values, fresh, torch.full((1, 1, 1), 9.0)).flatten().tolist() == [9, 9, 2, 2]


def mixed(n=1):
    """Branch probabilities (1/4, 3/4, forbidden) and (1/2, 1/2); x ~ N(1, 2²)."""
    logits = torch.tensor([0, math.log(3), 50, 0, 0]).expand(n, -1)
    available = torch.tensor([True, True, False, True, True])
    return ActionDistribution(
        logits, available, (3, 2), torch.ones(n, 1), torch.tensor(math.log(2))
    )


def test_log_probability_and_entropy_of_a_mixed_action():
    density = math.exp(-0.5) / (2 * math.sqrt(2 * math.pi))
    found = mixed().log_prob(torch.tensor([[1, 0]]), torch.tensor([[3.0]]))
    assert found.item() == pytest.approx(math.log(0.75 * 0.5 * density))
    discrete = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75)) + math.log(2)
    assert mixed().entropy().item() == pytest.approx(
        discrete + 0.5 * math.log(8 * math.pi * math.e)
    )


def test_relaxed_samples_follow_the_policy_and_know_their_squashed_entropy():
    torch.manual_seed(0)
    actions, entropy = mixed(100_000).relaxed_sample()
    assert actions[:, :5].mean(0).tolist() == pytest.approx([0.25, 0.75, 0, 0.5, 0.5], abs=0.01)
    x = torch.linspace(-20, 20, 100_001, dtype=torch.float64)
    weights = torch.distributions.Normal(1, 2).log_prob(x).softmax(0)
    expected = mixed().entropy() + (weights * -2 * x.cosh().log()).sum()
    assert entropy.mean().item() == pytest.approx(expected.item(), abs=0.03)


def test_kmeans_finds_the_groups_and_makes_no_more_than_there_are():
    torch.manual_seed(0)
    points = torch.tensor([[0.0], [10.0], [0.1], [20.0], [10.2]])
    assert kmeans(points, 3).tolist() == [0, 1, 0, 2, 1]
    assert kmeans(torch.tensor([[1.0], [1.0], [2.0]]), 5).tolist() == [0, 0, 1]
