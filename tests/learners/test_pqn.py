"""PQN's Q(λ) targets against worked numbers, and that it keeps no buffer or target network."""

import pytest

from marl import FreshFeed
from marl.controllers.base import Controller
from tests.config.test_scene_defaults import chosen
from tests.learners.test_losses import constant, episode, make, metrics
from tests.running import Run, parts_of


def pqn(words=""):
    """Every agent's values are (1, 2), so the team's best is 4. γ and λ are a half."""
    learner = make(f"pqn td_lambda=0.5 {words}")
    constant(learner.mac.agent, 1.0, 2.0)
    return learner


@pytest.mark.parametrize(
    ("end", "fields", "targets"),
    [
        ("terminated", {}, [1 + 0.5 * (0.5 * 4 + 0.5 * 8), 8]),
        ("truncated", {}, [1 + 0.5 * (0.5 * 4 + 0.5 * 10), 8 + 0.5 * 4]),
        # The first agent may not take its better action in the second row.
        ("terminated", {"avail_actions": [[1] * 4, [1, 0, 1, 1]]}, [1 + 0.5 * (1.5 + 4), 8]),
    ],
)
def test_the_targets(end, fields, targets):
    learner = pqn()
    loss = learner.loss(episode(learner, [1.0, 8.0], end, **fields))
    assert loss.metrics["target_mean"] == sum(targets) / 2
    assert loss.terms["loss"] == sum((2 - y) ** 2 for y in targets) / 2


def test_the_dead_add_nothing_and_without_a_mixer_their_return_runs_on():
    dies = {name: [[1, 1], [1, 0], [1, 0]] for name in ("alive", "acts")}
    learner = pqn()
    loss = learner.loss(episode(learner, [1.0, 8.0], **dies)).terms["loss"]
    assert loss == ((2 - (1 + 0.5 * (1 + 4))) ** 2 + (1 - 8) ** 2) / 2
    learner = pqn("mixer=null")
    found = learner.loss(episode(learner, [1.0, 8.0], **dies)).metrics["target_mean"]
    assert found == pytest.approx((3.5 + 8 + (1 + 0.5 * 8)) / 3)


def test_each_pass_bootstraps_from_the_weights_that_the_last_one_left():
    learner = pqn("optimizer=sgd lr=0.125 epochs=2 grad_norm_clip=1e9")
    for name, weight in learner.mac.named_parameters():
        weight.requires_grad_(name == "agent.fc2.1.bias")
    # Q = 4 and y = 0 + 4 / 2. The step takes 0.125 × 2 × 2 for each agent off the value of 2.
    # The best is then 2, and the second y is 1.
    found = metrics(learner, episode(learner, [0.0], "truncated", actions=[[1, 1]]))
    assert found["target_mean"] == (2 + 1) / 2


def test_it_has_no_buffer_and_no_copy_of_its_network():
    with parts_of("config=pqn env=two_step mixer=qmix") as parts:
        networks = parts.learner.networks()
        assert type(parts.feed) is FreshFeed and networks.keys() == {"mac", "mixer", "returns"}
        assert isinstance(networks["mac"], Controller)


def test_a_long_scene_gets_minibatches_and_the_exploration_of_q_learning():
    found, theirs = chosen("config=pqn"), chosen("config=qmix")
    assert (found["rollout_steps"], found["n_minibatches"]) == (1024, 4)
    for key in ("epsilon_anneal_time", "epsilon_finish", "exploration_hold"):
        assert found[key] == theirs[key]


def test_it_solves_the_two_step_game_through_a_mixer(tmp_path):
    words = "config=pqn mixer=qmix td_lambda=0 batch_size=64 lr=5e-3 env=two_step"
    run = Run(f"{words} save_model=False", tmp_path)
    assert run.latest["test_return_mean"] == 8
