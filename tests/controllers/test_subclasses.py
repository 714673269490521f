"""A user's changes to a controller or a network hold in the compiled paths too."""

import numpy as np
import pytest
import torch

import marl
from marl.learners.q_learner import team_value
from marl.nets.agents import RNNAgent, RNNSettings
from marl.nets.layers import mlp
from tests.running import CHAOS, collect, parts_of


class Replaced(marl.StochasticController):
    def __init__(self, settings, spec):
        super().__init__(settings, spec)
        self.agent = RNNAgent(RNNSettings(), self.sizes)


class Rescaled(marl.StochasticController):
    def step_inputs(self, view, memory):
        inputs, context = super().step_inputs(view, memory)
        return 3 * inputs, context

    def batch_inputs(self, batch, start):
        return 3 * super().batch_inputs(batch, start)


class Sharpened(marl.StochasticController):
    def distribution(self, outputs, available):
        return super().distribution(5 * outputs, available)


@pytest.mark.parametrize("name", ["Replaced", "Rescaled", "Sharpened"])
@pytest.mark.parametrize("actions", ["discrete", "mixed"])
def test_it_acts_with_the_policy_that_it_trains(name, actions):
    words = f"config=ia2c {CHAOS} env_args.actions={actions}"
    with parts_of(f"{words} mac=tests.controllers.test_subclasses:{name}") as parts:
        parts.feed.store(parts.runner.collect(parts.feed.demand(), 0))
        (result, *_) = parts.feed.updates(marl.Clock())
    assert result.metrics["kl"] == pytest.approx(0, abs=1e-6)


@pytest.fixture
def qmix():
    with parts_of("config=qmix env=skirmish batch_size=2") as parts:
        for episode in collect(parts, 2):
            parts.feed.buffer.insert(episode)
        yield parts.learner, parts.feed.buffer.sample(2)


def mixed(learner, batch, utilities):
    return learner.mixer(utilities, marl.MixerContext(batch, None))


def test_wrong_shapes_are_refused(qmix):
    learner, batch = qmix
    utilities = learner.mac.unroll(batch).outputs[..., 0]
    for wrong in (utilities[..., :2], utilities[:, :-1]):
        with pytest.raises(ValueError, match="the mixer's utilities"):
            mixed(learner, batch, wrong)
    learner.mac.agent.fc2 = mlp([65, 9])
    with pytest.raises(ValueError, match="not as wide as its weights"):
        learner.mac.unroll(batch)


def test_too_few_logits_are_refused():
    with parts_of("config=mappo env=skirmish") as parts:
        parts.learner.mac.agent.fc2 = mlp([64, 4])
        with pytest.raises(ValueError, match="the policy's logits"):
            collect(parts, 1)


def test_a_second_derivative_is_an_error_and_not_zero(qmix):
    learner, batch = qmix
    utilities = learner.mac.unroll(batch).outputs[..., 0]
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(mixed(learner, batch, utilities).sum(), utilities, create_graph=True)


def test_outputs_may_be_masked_in_place_and_a_network_frozen_later(qmix):
    learner, batch = qmix
    learner.mixer.requires_grad_(False)
    before = [p.detach().clone() for p in (learner.mac.agent.fc1.bias, learner.mixer.V[0].bias)]
    agents = learner.mac.unroll(batch)
    agents.outputs[~batch["avail_actions"]] = 0
    value = team_value(learner.mixer, batch, agents, batch["actions"][..., 0], None)
    learner.optimiser.step({"loss": value.sum()})
    after = learner.mac.agent.fc1.bias, learner.mixer.V[0].bias
    assert [np.array_equal(a.detach(), b) for a, b in zip(after, before, strict=True)] == [
        False,
        True,
    ]
