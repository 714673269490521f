"""Holding a random action, and replaying what led to a reward."""

import numpy as np
import pytest
import torch

from marl.controllers.base import Situation
from marl.controllers.selectors import EpsilonGreedy, EpsilonSettings
from marl.core.clock import Clock
from marl.core.episode import Episode
from marl.data.successes import Successes
from marl.learners.base import UpdateResult
from tests.running import parts_of


def held_choices(available, mode="train"):
    """``[steps, agents]``. The best action is 0."""
    settings = EpsilonSettings(epsilon_start=0.3, epsilon_finish=0.3, exploration_hold=5)
    selector, situation = EpsilonGreedy(settings), Situation(mode, 0, np.random.default_rng(0))
    held, choices = np.zeros(available.shape[1], np.int64), []
    for mask in available:
        values = np.broadcast_to([1.0, 0, 0, 0], mask.shape)
        chosen, held = selector.select_holding(values, mask, held, situation)
        choices.append(chosen)
    return np.array(choices)


def test_a_share_epsilon_of_the_steps_is_random_and_each_is_kept_up():
    choices = held_choices(np.ones((100, 1000, 4), bool))
    assert np.mean(choices > 0) == pytest.approx(0.3 * 3 / 4, abs=0.01)
    again = (choices[1:] == choices[:-1])[choices[:-1] > 0].mean()
    assert again == pytest.approx(4 / 5 + 1 / 5 * 0.3 / 4, abs=0.01)
    assert not held_choices(np.ones((5, 100, 4), bool), "test").any()


def test_an_action_is_not_kept_up_once_it_is_forbidden():
    available = np.random.default_rng(1).random((30, 100, 4)) < [1, 0.7, 0.7, 0.7]
    assert np.take_along_axis(available, held_choices(available)[..., None], -1).all()


def rewarded(length, *steps):
    rewards = np.full((length + 1, 1), -0.01, np.float32)
    rewards[[*steps]], rewards[-1] = 1, 0
    return Episode({"reward": rewards})


def test_successes_are_the_windows_in_the_32_steps_up_to_a_reward():
    successes, rng = Successes(window=10), np.random.default_rng(0)
    successes.note(rewarded(100, 5, 75), first_item=0)
    successes.note(rewarded(100), first_item=10)
    successes.note(rewarded(15, 14), first_item=20)
    assert sorted(successes.draw(99, range(22), rng)) == [0, 4, 5, 6, 7, 20, 21]
    assert sorted(successes.draw(99, range(7, 22), rng)) == [7, 20, 21]


@pytest.mark.parametrize("more", ["", "prioritised_replay=True"])
def test_their_share_of_a_batch(more):
    scene = "env=tests.experiment.test_fitting:Wait env_args.length=640 image_encoder=patches"
    words = f"config=qmix {scene} window=32 batch_size=8 updates_per_episode=10 {more}"
    counts = {}
    for share in (0, 0.5):
        with parts_of(f"{words} success_share={share}") as parts:
            found = counts[share] = []

            def count(batch, clock, found=found):
                found.append(int((batch["reward"] > 0).sum()))
                return UpdateResult({})

            parts.learner.update = count
            while not found:
                parts.feed.store(parts.runner.collect(parts.feed.demand(), 0))
                list(parts.feed.updates(Clock()))
    assert np.mean(counts[0]) < 1 and min(counts[0.5]) >= 4


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_policy_keeps_its_noise_up_and_still_draws_by_its_probabilities(backend):
    words = "config=ippo env=matrix use_rnn=False obs_last_action=False exploration_hold=5"
    with parts_of(f"{words} backend={backend}") as parts:
        mac = parts.learner.mac
    shares, everyone = torch.tensor([0.5, 0.3, 0.2]), np.ones((500, 2), bool)
    mac.agent.fc2.weight.data[:], mac.agent.fc2.bias.data[:] = 0, shares.log()
    view = {"obs": np.ones((500, 2, 1), "f"), "avail_actions": np.ones((500, 2, 3), bool)}
    view |= {"alive": everyone, "acts": everyone}
    memory, situation, drawn = (
        mac.initial_state(500),
        Situation("train", 0, np.random.default_rng(0)),
        [],
    )
    for _ in range(100):
        with torch.no_grad():
            decision, memory = mac.act(view, memory, situation)
        drawn.append(decision.actions.discrete[..., 0])
    np.testing.assert_allclose(decision.extras["log_probs"], shares.log()[drawn[-1]], atol=1e-5)
    drawn = np.array(drawn)
    assert np.bincount(drawn.ravel()) / drawn.size == pytest.approx(shares.numpy(), abs=0.015)
    again = 4 / 5 + float(shares.square().sum()) / 5
    assert (drawn[1:] == drawn[:-1]).mean() == pytest.approx(again, abs=0.01)
    assert not mac.has_memory
