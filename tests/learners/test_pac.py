"""Pareto actor-critic's hopeful values against worked numbers, and against a plain search."""

import itertools
import math

import pytest
import torch

from marl import ActionSpec, EnvSpec, Sensor
from marl.core.clock import Clock
from marl.core.errors import ConfigError
from marl.nets.extras import Extras
from marl.tasks.games import PAYOFFS
from tests.learners.test_every_preset import next_batch, words_for
from tests.learners.test_losses import constant, episode, make, metrics
from tests.running import CUE, Run, configure, parts_of


@pytest.fixture
def learner():
    """Its critic holds the climbing game's table, and each policy is (1/2, 1/4, 1/4)."""
    plain = "standardise_returns=False standardise_advantages=False critic_hidden_dim=3 lr=0"
    learner = make(f"pac {plain}", ActionSpec((3,)))
    constant(learner.mac.agent, math.log(2), 0.0, 0.0)
    critic = learner.critic.requires_grad_(False)
    for weight in critic.parameters():
        weight.zero_()
    critic.effects[0] = critic.head[0].weight[:] = torch.eye(3)
    critic.head[2].weight[:] = torch.tensor(PAYOFFS["climbing"]).T
    critic.requires_grad_(True)
    return learner


@pytest.mark.parametrize(
    ("fields", "advantages"),
    [
        # At best the first agent's actions earn (11, 7, 5), and the second's (11, 7, 6).
        ({}, [11 - 8.5, 7 - 8.75]),
        # Without the second's action 0 they earn (0, 7, 5), and (7, 6) for those left to it.
        ({"avail_actions": [[1, 1, 1, 0, 1, 1]]}, [0 - 3, 7 - 6.5]),
        # If the second waits, nothing is to be hoped of it: (11, -30, 0).
        ({"acts": [[1, 0]]}, [11 + 2, 0]),
    ],
)
def test_an_action_is_judged_by_the_best_that_the_other_could_make_of_it(
    learner, fields, advantages
):
    batch = episode(learner, [-30.0], actions=[[0, 1]], **fields)
    estimates, _ = learner.finish_advantages(batch, learner.estimate(batch)[0])
    assert estimates.advantages.ravel().tolist() == pytest.approx(advantages)


def test_the_critic_is_fitted_at_the_action_taken_to_a_hopeful_return(learner):
    batch = episode(learner, [1.0], "truncated", actions=[[1, 2]])
    returns = [1 + 0.5 * 8.5, 1 + 0.5 * 8.75]
    expected = sum((6 - g) ** 2 for g in returns) / 2
    assert metrics(learner, batch)["critic_loss"] == pytest.approx(expected)


@torch.no_grad()
def test_the_search_equals_trying_each_joint_action_with_branches_and_own_rewards():
    with parts_of(f"{words_for('pac')} common_reward=False") as parts:
        learner, whole = parts.learner, next_batch(parts, Clock())
    everyone = whole.decision_mask.all(-1) & whole["avail_actions"][:, :-1].view(
        *whole.decision_mask.shape, 2, 3
    ).any(-1).all((-1, -2))
    b, t = everyone.nonzero()[0].tolist()
    row, masks = whole[b, t : t + 1], whole["avail_actions"][b, t].view(6, 3)
    joint = torch.tensor([*itertools.product(*(m.nonzero().ravel().tolist() for m in masks))])
    tried = row[[0] * len(joint)]
    tried["actions"][:] = joint.view(-1, 1, 3, 2)
    with torch.enable_grad():
        q = learner._assess(tried, None, Extras()).fitted[0][:, 0]
    keeps_own = (tried["actions"] == row["actions"]).all(-1)[:, 0]
    expected = torch.where(keeps_own, q, -torch.inf).amax(0)
    torch.testing.assert_close(learner._assess(row, None, Extras()).judged[0, 0], expected)


def test_a_team_too_large_to_search_is_refused():
    settings = configure(f"config=pac {CUE}").settings
    spec = EnvSpec(5, (Sensor("obs", (1,)),), ActionSpec((11,)))
    with pytest.raises(ConfigError, match="5 agents with 11 actions each"):
        settings.learner.build(settings.mac.build(spec))


@pytest.mark.parametrize(("game", "best"), [("climbing", 11), ("penalty", 10)])
@pytest.mark.parametrize("name", ["pac", "maa2c"])
def test_only_a_hopeful_critic_finds_the_risky_optimum(name, game, best, tmp_path):
    words = f"config={name} env=matrix env_args.game={game} batch_size_run=64 save_model=False"
    assert (Run(words, tmp_path).latest["test_return_mean"] == best) == (name == "pac")
