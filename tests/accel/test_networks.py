"""The compiled agent and mixer agree with their code, in values and gradients."""

from types import SimpleNamespace

import pytest
import torch

from marl import ActionSpec, AgentContext, AgentSizes, EnvSpec, Sensor
from marl.core.backend import accelerate
from marl.nets.agents import RNNAgent, RNNSettings
from marl.nets.extras import Extras
from marl.nets.layers import mlp
from marl.nets.mixers.qmix import QMixer, QMixSettings

FILLED = (torch.arange(40) < torch.tensor([[40], [40], [1], [17], [33]]))[..., None]


@pytest.fixture(params=[1, 10**12], ids=["halves", "whole"], autouse=True)
def splitting(request, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr("marl.accel.cpu.shares.WORTH_SPLITTING", request.param)


def assert_same_in_float64(module, compute, inputs):
    """No kernel takes float64, so that is the plain path."""
    results = []
    accelerate(module)
    for dtype in (torch.float32, torch.float64):
        leaves = [x.to(dtype).detach().requires_grad_() for x in inputs]
        outputs = compute(module.to(dtype), *leaves)
        assert ("Differentiable" in outputs[0].grad_fn.name()) == (dtype == torch.float32)
        real = [y[FILLED[..., 0]] for y in outputs]
        loss = sum((y * torch.arange(y.numel()).view_as(y).sin()).sum() for y in real)
        grads = torch.autograd.grad(loss, [*leaves, *module.parameters()], materialize_grads=True)
        results.append([*real, *grads])
    for ours, plain in zip(*results, strict=True):
        assert (ours - plain).abs().sum() <= 1e-5 * plain.abs().sum()


@pytest.mark.parametrize("use_rnn", [True, False])
@pytest.mark.parametrize(("n_inputs", "head"), [(7, [29, 5]), (40, [29, 33, 1])])
@pytest.mark.parametrize("used", [slice(1), slice(1, 2), slice(2)])
def test_the_agent(use_rnn, n_inputs, head, used):
    agent = RNNAgent(RNNSettings(29, use_rnn), AgentSizes(3, n_inputs, 1))
    agent.fc2 = mlp(head)
    alive = FILLED & torch.tensor([True, False, True])
    context = AgentContext(alive, alive & (torch.rand(5, 40, 3) < 0.8), Extras())
    inputs = torch.randn(5, 40, 3, n_inputs), torch.randn(5, 3, agent.n_memory)
    assert_same_in_float64(agent, lambda net, x, h: net(x, h, context)[used], inputs)


@pytest.mark.parametrize("use_rnn", [True, False])
def test_an_agent_so_wide_that_its_zeros_are_skipped(use_rnn):
    agent = RNNAgent(RNNSettings(144, use_rnn), AgentSizes(3, 7, 1))
    agent.fc2 = mlp([144, 128, 5])
    alive = FILLED.expand(5, 40, 3)
    inputs = torch.randn(5, 40, 3, 7), torch.randn(5, 3, agent.n_memory)
    inputs[1][:4] = 0
    context = AgentContext(alive, alive, Extras())
    assert_same_in_float64(agent, lambda net, x, h: net(x, h, context)[:2], inputs)


def test_agents_that_never_act_show_their_first_memory():
    agent, alive = RNNAgent(RNNSettings(8, True), AgentSizes(3, 2, 4)), FILLED.expand(5, 40, 3)
    context = AgentContext(alive, torch.zeros_like(alive), Extras())
    inputs = torch.randn(5, 40, 3, 2), torch.randn(5, 3, 8)
    assert_same_in_float64(agent, lambda net, x, h: net(x, h, context)[:2], inputs)
    with pytest.raises(ValueError, match="the agents' inputs"):
        agent.float()(torch.randn(5, 40, 3, 9), inputs[1], context)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_the_mixer(depth):
    spec = EnvSpec(3, (Sensor("obs", (1,)),), ActionSpec((2,)), (Sensor("state", (11,)),))
    mixer = QMixer(QMixSettings(9, depth, 21), spec)
    mixer.state.forward = lambda batch: batch["state"]  # in whichever type it is given

    def compute(net, utilities, state):
        return [net(utilities, SimpleNamespace(batch={"state": state, "filled": FILLED}))]

    assert_same_in_float64(mixer, compute, (9 * torch.randn(5, 40, 3), torch.randn(5, 40, 11)))
    with pytest.raises(ValueError, match="inputs are of uint8"):
        compute(mixer.float(), torch.ones(5, 40, 3), torch.ones(5, 40, 11, dtype=torch.uint8))


@pytest.mark.parametrize("use_rnn", [True, False])
def test_padding_is_not_read_and_a_hook_is_still_called(use_rnn):
    agent, alive = RNNAgent(RNNSettings(8, use_rnn), AgentSizes(3, 2, 4)), FILLED.expand(5, 40, 3)
    accelerate(agent)
    x = torch.where(alive[..., None], torch.ones(2), torch.nan)
    arguments = x, torch.zeros(5, 3, agent.n_memory), AgentContext(alive, alive, Extras())
    outputs = agent(*arguments).outputs
    gradients = torch.autograd.grad(outputs.sum(), [*agent.parameters()])
    assert (outputs[~alive] == 0).all() and all(own.isfinite().all() for own in gradients)
    agent.fc2.register_forward_hook(lambda *_: torch.tensor(7))
    assert agent(*arguments).outputs == 7
