"""How controllers explore, and what they never do."""

import numpy as np
import pytest
import torch

from marl import ActionSpec, EnvSpec, Sensor
from marl.controllers.base import Situation
from marl.controllers.joint import JointActions
from marl.core.errors import ConfigError
from marl.nets.roles import EffectModel
from tests.learners.test_losses import constant
from tests.running import configure

N = 4000


def controller(words, actions, *outputs):
    spec = EnvSpec(1, (Sensor("obs", (1,)),), actions)
    mac = configure(f"config={words} env=skirmish").settings.mac.build(spec)
    if outputs:
        constant(mac.agent, *outputs)
    return mac


@torch.no_grad()
def play(mac, mode, available=True, t_env=0, steps=1):
    view = {
        name: np.ones((N, *shape), dtype) for name, (shape, dtype) in mac.spec.view_layout().items()
    }
    view["avail_actions"][:] = available
    memory, situation, decisions = (
        mac.initial_state(N),
        Situation(mode, t_env, np.random.default_rng(0)),
        [],
    )
    for _ in range(steps):
        decision, memory = mac.act(view, memory, situation)
        decisions.append(decision)
    return decisions


def shares(mac, mode, **options):
    (decision,) = play(mac, mode, [True, True, False], **options)
    return pytest.approx(np.bincount(decision.actions.discrete.ravel(), minlength=3) / N, abs=0.025)


def test_epsilon_greedy_explores_among_the_available_actions_only():
    words = "qmix epsilon_start=1 epsilon_finish=0.2 epsilon_anneal_time=100"
    mac = controller(words, ActionSpec((3,)), 0.0, 1.0, 9.0)
    assert shares(mac, "train") == [0.5, 0.5, 0]
    assert shares(mac, "random", t_env=999) == [0.5, 0.5, 0]
    assert shares(mac, "train", t_env=50) == [0.3, 0.7, 0]
    assert shares(mac, "test").expected.tolist() == [0, 1, 0]
    mac = controller(f"{words} evaluation_epsilon=0.4", ActionSpec((3,)), 0.0, 1.0, 9.0)
    assert shares(mac, "test") == [0.2, 0.8, 0]


@pytest.mark.parametrize("name", ["qmix epsilon_start=0.5", "mappo", "maddpg"])
def test_every_controller_obeys_test_greedy(name):
    outputs = (ActionSpec((3,)), 0.0, np.log(3).item(), 9.0)
    assert shares(controller(name, *outputs), "train") == [0.25, 0.75, 0]
    assert shares(controller(name, *outputs), "test").expected.tolist() == [0, 1, 0]
    assert shares(controller(f"{name} test_greedy=False", *outputs), "test") == [0.25, 0.75, 0]


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_noise_has_its_size_and_its_memory_and_is_absent_in_tests(noise, correlation):
    mac = controller(f"ddpg noise={noise} noise_start=0.1", ActionSpec((), 1), 0.0)
    *_, before, last = (d.actions.continuous.ravel() for d in play(mac, "train", steps=30))
    assert last.std() == pytest.approx(0.1, rel=0.05)
    assert np.corrcoef(before, last)[0, 1] == pytest.approx(correlation, abs=0.05)
    assert not play(mac, "test")[0].actions.continuous.any()


def test_branches_flatten_and_come_apart_again():
    joint = JointActions(ActionSpec((2, 3)))
    assert joint.split(np.array([0, 2, 4])).tolist() == [[0, 0], [0, 2], [1, 1]]
    assert joint.index(torch.tensor([[0, 2], [1, 1]])).tolist() == [2, 4]
    available = joint.available(torch.tensor([False, True, True, False, True]))
    assert available.nonzero().ravel().tolist() == [3, 5]
    with pytest.raises(ConfigError, match="1,331 joint actions"):
        JointActions(ActionSpec((11, 11, 11)))


@pytest.mark.parametrize("n_actions", [2, 5, 12])
def test_roles_form_for_any_number_of_actions_and_are_kept_for_their_interval(n_actions):
    torch.manual_seed(0)
    mac = controller("rode role_interval=3 epsilon_start=0", ActionSpec((n_actions,)))
    effects = EffectModel(1, 1, n_actions, 20, 4)
    effects.seen[:] = True
    mac.roles.form(effects, t_env=0)
    assert mac.roles.actions.sum(0).tolist() == [1] * n_actions
    assert int(mac.roles.in_use.sum()) == min(n_actions, 5)
    decisions = play(mac, "train", steps=7)
    assert [bool(d.extras["roles_chosen"][0, 0]) for d in decisions] == [1, 0, 0, 1, 0, 0, 1]
    for decision in decisions:
        assert np.take_along_axis(
            decision.extras["role_avail_actions"], decision.actions.discrete, -1
        ).all()

    outside = ~decisions[0].extras["role_avail_actions"][0, 0]  # the role leaves nothing available
    assert outside[play(mac, "train", outside)[0].actions.discrete].all()
