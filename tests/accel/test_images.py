"""Convolutions in shares give what they give on the whole batch."""

import copy

import pytest
import torch
from torch import nn

from marl import Clock
from marl.accel.cpu import images, spare_cores
from tests.accel.test_edits import CalledError, called
from tests.learners.test_every_preset import next_batch
from tests.running import CHAOS, parts_of


@pytest.fixture(autouse=True)
def _small_shares(monkeypatch):
    monkeypatch.setattr(images, "NUMBERS_OF_A_SHARE", 2000)


def learner_and_batch(words="config=qmix"):
    with parts_of(f"{CHAOS} env_args.rich=True image_encoder=conv batch_size=5 {words}") as parts:
        return parts.learner, next_batch(parts, Clock())


def gradients(encoder, batch, **options):
    weights = [*encoder.parts.parameters()]
    return torch.autograd.grad(encoder(batch).square().mean(), weights, **options)


@pytest.mark.parametrize("words", ["", "share_parameters=False standardise_observations=True"])
def test_features_and_gradients(words):
    learner, batch = learner_and_batch(f"config=qmix {words}")
    for encoder in (learner.mac.encoder, learner.mixer.state):
        plain, batch = copy.deepcopy(encoder), batch[[*range(len(batch))] * 4]
        assert not batch["filled"].all()
        for mode in (torch.no_grad, torch.enable_grad):
            with mode():
                torch.testing.assert_close(encoder(batch), plain(batch))
        assert (
            "_EachItsOwnGraph"
            in encoder(batch).grad_fn.next_functions[0][0].next_functions[0][0].name()
        )
        torch.testing.assert_close(gradients(encoder, batch), gradients(plain, batch))


def test_second_derivatives_and_a_second_way_back():
    learner, batch = learner_and_batch()
    found = []
    for encoder in (learner.mac.encoder, copy.deepcopy(learner.mac.encoder)):
        penalty = sum(d.square().sum() for d in gradients(encoder, batch, create_graph=True))
        penalty.backward(retain_graph=True)
        penalty.backward()
        found.append([weight.grad for weight in encoder.parameters()])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


def test_a_layer_that_it_does_not_use_and_weights_that_are_lent():
    learner, batch = learner_and_batch()
    encoder = learner.mac.encoder
    encoder.aux, found = nn.Linear(4, 4), []
    for each in (encoder, copy.deepcopy(encoder)):
        lent = {name: 2 * weight for name, weight in each.named_parameters()}

        def loss(weights, each=each):
            return torch.func.functional_call(each, weights, (batch,)).square().mean()

        found.append([gradients(each, batch), torch.func.grad(loss)(lent)])
    torch.testing.assert_close(*found)


def test_a_layer_on_another_sensor_gets_its_gradient():
    learner, batch = learner_and_batch()
    encoder = learner.mac.encoder
    encoder.parts[0] = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    torch.testing.assert_close(gradients(encoder, batch), gradients(copy.deepcopy(encoder), batch))


def test_the_bits_are_the_same_on_several_cores(monkeypatch):
    learner, batch = learner_and_batch()
    found = []
    for n_spare in (0, 3):
        monkeypatch.setattr(spare_cores, "_board", spare_cores._Board(n_spare))
        found.append(gradients(learner.mac.encoder, batch))
    torch.testing.assert_close(*found, atol=0, rtol=0)


@pytest.mark.parametrize("words", ["config=qmix", "config=mappo epochs=2", "config=poca epochs=2"])
def test_an_update_learns_the_same(words):
    learner, batch = learner_and_batch(f"{words} optimizer=sgd lr=0.05")
    assert learner.mac.encoder.forward.kernel()
    plain = copy.deepcopy(learner)
    for each in (learner, plain):
        torch.manual_seed(0)
        each.learn(batch, Clock())
    torch.testing.assert_close(learner.mac.state_dict(), plain.mac.state_dict())


def test_a_layer_that_looks_across_images_gets_the_whole_batch(caplog):
    learner, batch = learner_and_batch()
    encoder = learner.mac.encoder
    encoder.parts[1].layers.insert(1, norm := nn.BatchNorm2d(16))
    encoder(batch)
    assert norm.num_batches_tracked == 1 and "none is written for BatchNorm2d" in caplog.text


def test_a_hook_on_a_weight_sees_the_whole_gradient_once():
    learner, batch = learner_and_batch()
    seen = []
    next(learner.mac.encoder.parameters()).register_hook(seen.append)
    first, *_ = gradients(learner.mac.encoder, batch)
    torch.testing.assert_close(seen, [first])


@pytest.mark.parametrize("restated", images.BY_ROW, ids=lambda restated: restated.owner.__name__)
def test_a_patched_layer_gets_the_whole_batch(restated, monkeypatch):
    learner, batch = learner_and_batch("config=qmix share_parameters=False")
    monkeypatch.setattr(restated.owner, restated.names[-1], called)
    assert not learner.mac.encoder.forward.kernel()
    with pytest.raises(CalledError):
        learner.mac.encoder(batch)
