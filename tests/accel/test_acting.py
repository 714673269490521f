"""The kernels for acting give what the controller's own code gives."""

import copy

import numpy as np
import pytest
import torch

from marl import ActionSpec, EnvSpec, Sensor
from marl.controllers.base import Situation
from marl.core.backend import accelerate
from marl.nets.layers import mlp
from tests.running import configure

SPEC = EnvSpec(3, (Sensor("obs", (7,)),), ActionSpec((2, 4)))


def controller(words=""):
    torch.manual_seed(0)
    return configure(f"config=ippo env=matrix hidden_dim=13 {words}").settings.mac.build(SPEC)


@torch.no_grad()
def assert_same_step(mac, n_rows=4):
    assert mac.step.kernel()
    acts = torch.rand(n_rows, 3).numpy() < 0.7
    view = {"obs": torch.randn(n_rows, 3, 7).numpy(), "acts": acts, "alive": acts | True}
    memory = {name: torch.randn_like(x) for name, x in mac.initial_state(n_rows).items()}
    inputs, context = mac.step_inputs(view, memory)
    features, hidden = mac.agent.think(inputs, memory["hidden"], context.acts)
    torch.testing.assert_close(mac.step(view, memory), (mac.agent.fc2(features), features, hidden))


@pytest.mark.parametrize("words", ["", "use_rnn=False standardise_observations=True"])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("n_rows", [1, 11])
@pytest.mark.parametrize("deep", [False, True])
def test_a_step(words, copies, n_rows, deep):
    mac = controller(f"{words} share_parameters={copies == 1}")
    if deep:
        mac.agent.fc2 = mlp([13, 9, 6], copies)
    accelerate(mac)
    assert_same_step(mac, n_rows)


@pytest.mark.parametrize("words", ["", "use_rnn=False", "share_parameters=False"])
def test_a_step_of_many_teams_in_shares(words, monkeypatch):
    monkeypatch.setattr("marl.accel.cpu.shares.WORTH_SPLITTING", 1)
    accelerate(mac := controller(words))
    assert_same_step(mac, 11)


def test_it_follows_training_and_a_copy_follows_its_own_weights():
    accelerate(mac := controller())
    assert_same_step(mac)
    accelerate(other := copy.deepcopy(mac))
    with torch.no_grad():
        mac.agent.fc1.weight += 1
        mac.agent.fc2.weight.data = -mac.agent.fc2.weight.data
        other.agent.rnn.weight_hh -= 1
    assert_same_step(mac)
    assert_same_step(other)


def test_an_agent_that_computes_anything_else_is_left_to_torch():
    squashed, mixed = controller(), controller("share_parameters=False")
    squashed.agent.fc2 = torch.nn.Sequential(squashed.agent.fc2, torch.nn.Tanh())
    mixed.agent.fc2 = mlp([13, 6])
    for mac in (squashed, mixed, controller("agent_layers=3"), controller("layer_norm=True")):
        assert "StochasticController.step" in accelerate(mac).declined


@pytest.mark.parametrize(("mode", "greedy"), [("train", False), ("random", False), ("test", True)])
def test_a_draw(mode, greedy):
    accelerate(mac := controller())
    logits, available = 5 * torch.randn(40, 3, 6), torch.rand(40, 3, 6).numpy() < 0.5
    draws = (
        sample(logits, available, Situation(mode, 0, np.random.default_rng(0)), greedy)
        for sample in (mac.sample.kernel(), type(mac).sample.__get__(mac))
    )
    torch.testing.assert_close(*draws)


def q_controller(words=""):
    torch.manual_seed(0)
    settings = configure(f"config=iql env=matrix hidden_dim=13 epsilon_start=0.5 {words}").settings
    accelerate(mac := settings.mac.build(SPEC))
    return mac


@torch.no_grad()
def acted(act, mac, mode):
    draw, rng = np.random.default_rng(1), np.random.default_rng(2)
    acts = draw.random((50, 3)) < 0.7
    view = {"obs": draw.normal(size=(50, 3, 7)).astype("f"), "acts": acts, "alive": acts | True}
    view["avail_actions"] = draw.random((50, 3, 6)) < 0.5
    view["avail_actions"][0] = False
    decision, memory = act(view, mac.initial_state(50), Situation(mode, 0, rng))
    return decision, memory, torch.tensor(rng.random())


@pytest.mark.parametrize("mode", ["train", "random", "test"])
@pytest.mark.parametrize("odd_value", [0, -np.inf, np.nan])
def test_an_epsilon_greedy_act_takes_the_same_draws_and_actions(mode, odd_value):
    mac = q_controller()
    mac.agent.fc2.bias.data[[2, 5]] += odd_value
    both = (acted(act, mac, mode) for act in (mac.act.kernel(), type(mac).act.__get__(mac)))
    torch.testing.assert_close(*both, atol=0, rtol=0)


def test_any_other_selector_is_called():
    assert "act" not in vars(q_controller("exploration_hold=4"))
    mac = q_controller()
    mac.selector.select = lambda values, *_: np.full(values.shape[:2], 7)
    assert (acted(mac.act, mac, "train")[0].actions.discrete == [1, 3]).all()


def test_an_edit_inside_a_decorator_is_noticed(monkeypatch):
    mac = q_controller()
    assert mac.act.kernel()
    monkeypatch.setattr(type(mac).act.__wrapped__, "__code__", (lambda *_: "edited").__code__)
    assert mac.act(None, None, None) == "edited"


def test_a_mask_that_only_broadcasts_is_left_to_numpy():
    mac = q_controller()
    mac.available = lambda view: np.arange(8) == 7
    assert (acted(mac.act, mac, "train")[0].actions.discrete == [1, 3]).all()


def test_under_autocast_torch_acts():
    mac = controller()
    accelerate(mac)
    view = {"obs": np.ones((1, 3, 7), "f"), "acts": np.ones((1, 3), bool)}
    with torch.no_grad(), torch.autocast("cpu"):
        step = mac.step(view | {"alive": view["acts"]}, mac.initial_state(1))
    assert step.outputs.dtype == torch.bfloat16
