"""The code that is read is the code that trains, whichever way it has been changed."""

import copy
import inspect
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils import parametrizations, prune

import marl
from marl.accel import attach, fingerprints
from marl.accel.cpu import images, spare_cores
from marl.accel.witness import Restated
from marl.controllers.base import Situation
from marl.learners import returns
from tests.accel.test_losses import SMALL, fused
from tests.learners.test_every_preset import next_batch
from tests.running import ROOT, batch_of, parts_of

SOURCE = Path(marl.__file__).parent
SITUATION = Situation("train", 0, np.random.default_rng(0))


def test_the_fingerprints_are_those_of_the_source():
    present, recorded = attach.present_fingerprints(), fingerprints.recorded()
    stale = sorted({name for name, _ in present.items() ^ recorded.items()})
    assert not stale, (
        "These have changed, so their kernels stand down, which is right for an experiment. To "
        "get the speed back, change the kernels to match, then: python -m marl.accel.attach"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_each_edit_to_a_copy_of_the_source_takes_effect(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "marl")
    words = [sys.executable, "-m", "tests.accel.edited", str(tmp_path)]
    ended = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=1200)
    assert ended.returncode == 0, ended.stderr
    moved = json.loads(ended.stdout.splitlines()[-1])
    # Standing down changes the rounding, and that must not pass for an effect.
    assert [name for name, far in moved.items() if far < 2e-5] == [
        "nothing, in QMIX",
        "nothing, in PPO",
    ], moved


def test_it_trains_without_the_folder(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "marl", ignore=shutil.ignore_patterns("accel"))
    code = (
        "import sys; from marl.cli import main; "
        "sys.exit(main('with config=qmix env=matrix t_max=60 seed=1'.split()))"
    )
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 0, ended.stderr
    assert b"marl.accel is missing" in ended.stdout


def functions_called(words):
    """Those of the maths that an update and the acting before it call."""
    called = set()

    def note(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if event == "call" and module.startswith(
            ("marl.nets", "marl.learners", "marl.ops", "marl.controllers", "marl.core.batch")
        ):
            called.add(frame.f_code.co_qualname.partition(".<")[0])

    with parts_of(f"{SMALL} {words}") as parts:
        parts.learner.learn(next_batch(parts, marl.Clock()), marl.Clock())  # or numba is traced
        spare_cores.allow(False)  # the profiler sees only this thread
        sys.setprofile(note)
        try:
            parts.learner.learn(next_batch(parts, marl.Clock()), marl.Clock())
        finally:
            sys.setprofile(None)
    return called


@pytest.mark.parametrize(
    "words", ["iql use_rnn=False", "vdn", "qmix td_lambda=0.5", "mappo", "ippo n_minibatches=2"]
)
def test_every_function_that_a_kernel_skips_has_a_fingerprint(words):
    skipped = functions_called(f"config={words} backend=torch") - functions_called(
        f"config={words}"
    )
    listed = {name.rpartition(":")[2] for name in fingerprints.recorded()}
    # These give nothing that a loss over discrete actions reads.
    assert skipped and skipped - listed <= {"StochasticController.log_std"}


@pytest.fixture(scope="module")
def learners():
    built = []
    presets = "qmix standardise_observations=True", "vdn", "mappo", "ippo n_minibatches=2", "dcg"
    for words in presets:
        with parts_of(f"{SMALL} config={words} batch_size=3") as parts:
            built.append((parts, next_batch(parts, marl.Clock())))
    return built


class CalledError(Exception):
    pass


def called(*_, **__):
    raise CalledError


METHODS = [
    (restated.owner, name)
    for restated in Restated.every
    for name in restated.names
    if name != "patch_features" and restated not in images.BY_ROW  # these have tests of their own
]


@pytest.mark.parametrize(("owner", "name"), METHODS, ids=lambda x: getattr(x, "__name__", x))
def test_a_method_that_is_patched_in_mid_run_is_called(owner, name, learners, monkeypatch):
    is_property = isinstance(inspect.getattr_static(owner, name), property)
    monkeypatch.setattr(owner, name, property(called) if is_property else called)
    with pytest.raises(CalledError):
        for parts, batch in learners:
            parts.learner.update(batch, marl.Clock())
            mac = parts.learner.mac
            view = {
                key: batch[key][:, 0].numpy() for key in ("obs", "alive", "acts", "avail_actions")
            }
            with torch.no_grad():
                mac.act(view, mac.initial_state(len(batch)), SITUATION)
    monkeypatch.undo()
    *whole, dcg = (parts.learner for parts, _ in learners)
    assert all(map(fused, whole)) and dcg.mac.graph.max_plus.kernel()


@pytest.mark.parametrize(
    ("owner", "name"),
    [(returns, "has_next"), (torch.nn.functional, "elu"), (torch.Tensor, "relu")],
    ids=["a helper's helper", "torch's function", "a tensor's method"],
)
def test_so_is_a_patched_function_and_the_run_says_so(owner, name, monkeypatch, caplog):
    with parts_of(f"{SMALL} config=qmix td_lambda=0.5") as parts:
        batch = next_batch(parts, marl.Clock())
    monkeypatch.setattr(owner, name, called)
    with pytest.raises(CalledError):
        parts.learner.update(batch, marl.Clock())
    assert "QLearner.action_loss now runs as written" in caplog.text and name in caplog.text


def test_so_is_a_hook_on_all_modules_and_code_that_is_reloaded(learners, monkeypatch):
    (parts, batch), *_ = learners
    with torch.nn.modules.module.register_module_forward_hook(called):
        assert not fused(parts.learner)
    assert fused(parts.learner)
    monkeypatch.setattr(returns.squared, "__code__", (lambda *_: 1 / 0).__code__)
    with pytest.raises(ZeroDivisionError):
        parts.learner.update(batch, marl.Clock())


class Doubled(marl.QLearner):
    def action_loss(self, batch, mask):
        td, extras = super().action_loss(batch, mask)
        return td._replace(loss=2 * td.loss), extras


def test_a_subclass_keeps_the_kernels_of_its_networks_and_is_told_why_no_more():
    with parts_of(f"{SMALL} config=qmix learner=tests.accel.test_edits:Doubled") as parts:
        skipped = "Doubled.action_loss", "Doubled.update"
        assert parts.backend.declined == dict.fromkeys(skipped, "Doubled overrides action_loss")
        assert {"RNNAgent.forward", "QMixer.forward"} <= {*parts.backend.kernels}


class Alternating(marl.QLearner):
    @property
    def optimiser(self):
        return self.optimisers[0]

    @optimiser.setter
    def optimiser(self, first):
        self.optimisers = [first, marl.Optimiser(first.settings, [self.mac, self.mixer])]


def test_an_optimiser_behind_a_property_may_change():
    with parts_of(f"{SMALL} config=qmix learner=tests.accel.test_edits:Alternating") as parts:
        batch, learner = next_batch(parts, marl.Clock()), parts.learner
    for _ in range(2):
        learner.update(batch, marl.Clock())
        learner.optimisers.reverse()
    assert all(optimiser.torch.state for optimiser in learner.optimisers)


def test_another_learners_kernel_is_a_patch_too(learners, monkeypatch):
    one, other = (parts.learner for parts, _ in learners[:2])
    monkeypatch.setattr(one, "action_loss", other.action_loss)
    assert not one.update.kernel() and "replaced" in one.update.why_not


@pytest.mark.parametrize("words", ["qmix", "mappo"])
def test_a_hook_on_a_weight_is_called_and_the_run_says_so_once(words, caplog):
    with parts_of(f"{SMALL} config={words}") as parts:
        batch, learner, seen = next_batch(parts, marl.Clock()), parts.learner, []
    learner.mac.agent.fc1.weight.register_hook(seen.append)
    for _ in range(2):
        learner.update(batch, marl.Clock())
    assert len(seen) >= 2 and caplog.text.count("update now runs as written: a weight") == 1


@pytest.mark.parametrize("words", ["iql", "qmix", "qtran", "cw_qmix"])
def test_a_loss_changes_nothing(words):
    with parts_of(f"{SMALL} config={words}") as parts:
        batch, learner = next_batch(parts, marl.Clock()), parts.learner
    networks = torch.nn.ModuleDict(learner.networks())
    before = {name: x.clone() for name, x in networks.state_dict().items()}
    assert learner.loss(batch).terms["loss"] > 0
    torch.testing.assert_close(networks.state_dict(), before, atol=0, rtol=0)
    assert all(weight.grad is None for weight in networks.parameters())


def pruned(learner, batch):
    prune.l1_unstructured(learner.mac.agent.rnn, "bias_ih", 0.5)


def pruned_for_good(learner, batch):
    for layer, name in ((learner.mac.agent.rnn, "weight_hh"), (learner.mac.agent.fc1, "weight")):
        prune.remove(prune.l1_unstructured(layer, name, 0.5), name)


def parametrised(learner, batch):
    parametrizations.weight_norm(learner.mac.agent.fc2)


def with_learned_inputs(learner, batch):
    batch["obs"].requires_grad_()


def with_a_learned_start(learner, batch):
    blank, agent = learner.mac.initial_state, learner.mac.agent
    agent.h0 = torch.nn.Parameter(torch.ones(agent.n_memory))
    learner.mac.initial_state = lambda n: blank(n) | {"hidden": blank(n)["hidden"] + agent.h0}


def shallowly_copied(learner, batch):
    other = copy.copy(learner)
    other.settings = replace(learner.settings, td_lambda=0.9)
    return other


@pytest.mark.parametrize(
    "change",
    [
        pruned,
        pruned_for_good,
        parametrised,
        with_learned_inputs,
        with_a_learned_start,
        shallowly_copied,
    ],
)
def test_both_backends_agree_after_surgery(change):
    results = []
    for backend in ("auto", "torch"):
        with parts_of(f"{SMALL} config=qmix backend={backend}") as parts:
            batch = batch_of(parts, 5)
        learner = change(parts.learner, batch) or parts.learner
        (loss := learner.loss(batch).terms["loss"]).backward()
        results.append([loss, batch["obs"].grad, *(w.grad for w in learner.mac.parameters())])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("owner", "name", "other"),
    [
        (marl.RNNAgent, "think", torch.no_grad()(marl.RNNAgent.think)),
        (torch.nn.ReLU, "forward", torch.nn.Tanh.forward),
        (torch.Tensor, "abs", torch.Tensor.exp),
    ],
)
def test_a_patch_made_of_torchs_own_parts_is_noticed(owner, name, other, learners, monkeypatch):
    monkeypatch.setattr(owner, name, other)
    assert not fused(learners[0][0].learner)
