import numpy as np
import pytest
import torch

from marl import AgentContext, AgentSizes, MixerContext, Sensor
from marl.core.episode import Episode
from marl.nets.communication import CommunicatingAgent, CommunicationSettings
from marl.nets.encoders import EntityEncoder, VectorStandardiser
from marl.nets.extras import Extras
from marl.nets.layers import Linear
from marl.nets.moments import RunningMoments
from tests.learners.test_losses import episode, make


def test_running_moments_equal_those_of_all_unmasked_values():
    torch.manual_seed(0)
    values, mask = 1000 + torch.randn(3, 50, 2), torch.rand(3, 50, 1) < 0.5
    moments = RunningMoments(2)
    moments.count.zero_()
    for part, counted in zip(values.masked_fill(~mask, torch.nan), mask, strict=True):
        moments.update(part, counted)
    kept = values[mask[..., 0]].double()
    torch.testing.assert_close(moments.mean, kept.mean(0))
    torch.testing.assert_close(moments.variance, kept.var(0, correction=0))


def test_observations_are_standardised_by_the_living_only():
    standardiser = VectorStandardiser(Sensor("obs", (1,)))
    obs = np.array([[[2], [0]], [[6], [0]], [[99], [99]]], np.float32)
    standardiser.observe([Episode({"obs": obs, "alive": np.array([[1, 0], [1, 0], [1, 1]], bool)})])
    assert standardiser(torch.tensor([8.0])).item() == pytest.approx(2, abs=1e-3)


def test_entities_count_whatever_their_order_and_padding():
    encoder, things = EntityEncoder(Sensor("obs", (4, 2), "entities"), 8), torch.rand(2, 2)
    padded = torch.cat([torch.zeros(1, 2), things.flip(0), torch.zeros(1, 2)])
    torch.testing.assert_close(encoder(padded), encoder(things))
    assert not encoder(torch.zeros(4, 2)).any()


def test_unshared_weights_belong_to_one_agent_each():
    layer, x = Linear(4, 2, copies=3), torch.rand(5, 6, 3, 4)
    for agent in range(3):
        expected = x[:, :, agent] @ layer.weight[agent].T + layer.bias[agent]
        torch.testing.assert_close(layer(x)[:, :, agent], expected)


def test_the_dead_send_no_messages():
    agent = CommunicatingAgent(CommunicationSettings(), AgentSizes(3, 2, 4))
    alive, x = torch.tensor([[[True, True, False]]]), torch.rand(1, 1, 3, 2)

    def first_agents_outputs(changed):
        inputs = x + torch.eye(4)[changed, :3, None]
        context = AgentContext(alive, alive | True, Extras())
        return agent(inputs, torch.zeros(1, 3, 64), context).outputs[0, 0, 0]

    assert torch.equal(first_agents_outputs(2), first_agents_outputs(3))
    assert not torch.equal(first_agents_outputs(1), first_agents_outputs(3))


@pytest.mark.parametrize("name", ["vdn", "qmix", "qplex"])
def test_each_agents_best_action_is_the_teams_best(name):
    learner = make(name)
    batch = episode(learner, [0.0] * 99)
    batch["obs"][:] = torch.randn(100, 2, 1)
    values, totals = torch.randn(1, 100, 2, 2), []
    for joint in ([0, 0], [0, 1], [1, 0], [1, 1]):
        actions = torch.tensor(joint).expand(1, 100, 2)
        context = MixerContext(batch, Extras(), None, actions, values, batch["avail_actions"])
        totals.append(learner.mixer(values[:, :, [0, 1], joint], context))
    assert torch.equal(torch.cat(totals, -1).argmax(-1), values.argmax(-1) @ torch.tensor([2, 1]))
