"""``use_cuda=auto``. Without a GPU, given times stand in for the two devices'."""

import json

import pytest
import torch

import marl
from marl.core.errors import MarlError
from marl.experiment import devices
from tests.learners.test_every_preset import words_for
from tests.running import CHAOS, PRESETS, configure, parts_of

BRIEF = {"config": "vdn", "env": "two_step", "t_max": 100, "batch_size": 4, "seed": 1}


def train(folder, **keys):
    return marl.train(**BRIEF, local_results_path=folder, use_tensorboard=False, **keys)


def recorded_choice(folder):
    (file,) = folder.glob("sacred/**/config.json")
    return json.loads(file.read_text())["use_cuda"]


@pytest.mark.parametrize("name", PRESETS)
def test_every_algorithm_can_be_timed(name):
    with parts_of(words := words_for(name)) as parts:
        spec = parts.runner.spec
    assert devices.seconds_an_update(configure(words).settings, spec, 7) > 0


@pytest.mark.parametrize(
    ("words", "shape"),
    [
        ("qmix batch_size=5", (5, 40)),
        ("qmix batch_size=5 window=8 burn_in=3", (5, 11)),
        ("mappo batch_size=5", (5, 40)),
        ("mappo rollout_steps=100 fragment_steps=16", (7, 16)),
    ],
)
def test_the_timed_batch_is_as_large_as_the_runs(words, shape):
    with parts_of(f"{CHAOS} config={words}") as parts:
        assert devices.batch_shape(parts.learner, episode_steps=40) == shape


@pytest.mark.parametrize(("cpu", "gpu", "faster"), [(0.008, 0.021, False), (2, 0.1, True)])
def test_the_faster_is_taken(cpu, gpu, faster, monkeypatch):
    monkeypatch.setattr(devices, "seconds_an_update", lambda run, *_: gpu if run.use_cuda else cpu)
    settings = configure(f"config=vdn {CHAOS} use_cuda=auto").settings
    assert devices.is_gpu_faster(settings, None, 7)[0] is faster


def test_a_run_says_and_records_its_choice_and_the_timing_leaves_no_trace(
    tmp_path, monkeypatch, capsys
):
    plain, timed = train(tmp_path / "plain", use_cuda=False), devices.seconds_an_update

    def seconds(settings, *more):
        return 0.021 if settings.use_cuda else timed(settings, *more) and 0.008

    monkeypatch.setattr(devices, "seconds_an_update", seconds)
    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    chosen = train(tmp_path / "auto", use_cuda="auto")
    said = "Updates run on the CPU, as an update takes 8.0 ms on the CPU and 21.0 on the GPU."
    assert said in capsys.readouterr().out
    assert recorded_choice(tmp_path / "auto") is False
    assert chosen.metrics["loss"] == plain.metrics["loss"]


def test_a_real_choice(tmp_path, capsys):
    train(tmp_path, use_cuda="auto")
    why = "an update takes" if torch.cuda.is_available() else "there is no GPU"
    assert (
        f"the {'GPU' if recorded_choice(tmp_path) else 'CPU'}, as {why}" in capsys.readouterr().out
    )


def test_several_policies_must_be_told(tmp_path):
    with pytest.raises(MarlError, match="Say True or False"):
        train(tmp_path, use_cuda="auto", policy_per_behaviour=True)
