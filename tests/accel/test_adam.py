"""The kernel for Adam moves weights as torch does, and leaves all but plain Adam to torch."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from marl import Clock
from marl.accel.cpu import adam
from marl.accel.cpu.descent import Descent
from marl.accel.witness import Witness
from marl.core.errors import DivergedError
from marl.learners.optimiser import Optimiser, OptimiserSettings
from tests.learners.test_every_preset import next_batch, words_for
from tests.running import CHAOS, batch_of, parts_of

LOSS = {"loss": torch.tensor(1.0)}


@pytest.fixture
def moves(monkeypatch):
    """One for each weight that the kernel has moved."""
    made, move = [], adam._move
    monkeypatch.setattr(adam, "_move", lambda *given: made.append(move(*given)))
    return made


class Twins:
    """Two optimisers of equal networks: one steps by the kernel if it may, the other by torch."""

    def __init__(self, **settings):
        torch.manual_seed(0)
        layer, settings = nn.Linear(37, 3), OptimiserSettings(**{"lr": 0.01} | settings)
        self.both = [Optimiser(settings, [copy.deepcopy(layer)]) for _ in range(2)]
        self._witness = None

    def step(self, size=1.0):
        ours, theirs = self.both
        if not (self._witness and self._witness.still_holds()):
            self._witness = Witness()
            self._descent = Descent(self._witness, ours, ours.parameters)
        for weight in theirs.parameters:
            weight.grad = size * torch.randn_like(weight)
        norm = self._descent.step([w.grad.numpy().copy() for w in theirs.parameters], LOSS)
        torch.testing.assert_close(norm, theirs._follow_gradients(LOSS))
        torch.testing.assert_close(ours.parameters, theirs.parameters)
        torch.testing.assert_close(*([w.grad for w in own.parameters] for own in self.both))
        torch.testing.assert_close(*(own.state_dict()["state"] for own in self.both))


def test_worked_numbers():
    g, w, m, v, step = (np.array([x], "f") for x in (4, 1, 0.1, 0.01, 1))
    adam._move(g, np.array([0.5, 0.1, 0.9, 0.99, 0.0]), w, m, v, step)
    assert np.concatenate([g, m, v, step]) == pytest.approx([2, 0.29, 0.0499, 2])
    assert w == pytest.approx(1 - 0.1 * (0.29 / 0.19) / (0.0499 / 0.0199) ** 0.5)


@pytest.mark.parametrize("arguments", [{}, {"betas": (0.5, 0.9), "eps": 0.1}])
def test_clipped_and_annealed_steps_are_torchs(arguments, moves):
    twins = Twins(optimizer_args=arguments, grad_norm_clip=5, lr_finish=0)
    for i, size in enumerate([1, 1e-3, 100, 0, 0.1, 1]):
        for own in twins.both:
            own.anneal_progress = i / 6
        twins.step(size)
    assert len(moves) == 2 * 5  # the first step is torch's, which makes the state


def test_it_follows_a_load_and_new_settings(moves):
    twins = Twins()
    twins.step()
    saved = copy.deepcopy(twins.both[0].state_dict())
    twins.step()
    for own in twins.both:
        own.load_state_dict(saved)
        own.settings = replace(own.settings, grad_norm_clip=0.1, optimizer_args={"eps": 0.01})
    twins.step()
    assert len(moves) == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_decay": 0.5},
        {"optimizer": "adamw"},
        {"optimizer": "rmsprop"},
        *({"optimizer_args": {name: True}} for name in ("amsgrad", "maximize", "foreach")),
    ],
    ids=str,
)
def test_any_variant_is_left_to_torch(settings, moves):
    twins = Twins(**settings)
    for _ in range(3):
        twins.step()
    assert not moves


def test_so_is_a_step_that_a_scheduler_must_see(moves):
    twins = Twins()
    twins.step()
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(own.torch, 0.5) for own in twins.both]
    twins.step()
    assert not moves and all(s.optimizer._opt_called for s in schedulers)


@pytest.mark.parametrize("preset", ["qplex", "masac"])
def test_it_serves_after_autograd_too(preset, moves):
    with parts_of(words_for(preset)) as parts:
        learner, batch = parts.learner, next_batch(parts, Clock())
    plain = copy.deepcopy(learner)
    for each in (learner, plain):
        torch.manual_seed(0)
        for _ in range(3):
            each.learn(batch, Clock())
    assert moves
    torch.testing.assert_close(learner.mac.state_dict(), plain.mac.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("preset", ["qmix", "qplex"])
@pytest.mark.parametrize(
    "register",
    [
        torch.optim.Optimizer.register_step_pre_hook,
        torch.optim.Optimizer.register_step_post_hook,
        lambda _, hook: register_optimizer_step_post_hook(hook),
    ],
    ids=["before", "after", "on all"],
)
def test_a_hook_on_a_learners_optimiser_sees_every_step(preset, register):
    with parts_of(f"config={preset} {CHAOS} batch_size=3") as parts:
        learner, batch, seen = parts.learner, next_batch(parts, Clock()), []
    with register(learner.optimiser.torch, lambda *_: seen.append(1)):
        for _ in range(3):
            learner.learn(batch, Clock())
    assert len(seen) == 3


def test_an_optimiser_that_is_added_before_the_first_update_is_annealed():
    with parts_of(f"config=vdn {CHAOS} batch_size=3 t_max=100") as parts:
        learner, batch = parts.learner, batch_of(parts, 3)
    learner.extra = {"deep": [own := Optimiser(OptimiserSettings(), [nn.Linear(1, 1)])]}
    learner.learn(batch, Clock(t_env=50))
    assert own.anneal_progress == 0.5


def test_a_gradient_that_is_not_finite_spares_the_weights():
    twins = Twins()
    twins.step()
    with pytest.raises(DivergedError, match="the gradient of 'loss'"):
        twins.step(torch.inf)
    assert all(weight.isfinite().all() for weight in twins.both[0].parameters)
