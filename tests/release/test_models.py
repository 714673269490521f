"""The checkpoints of version 0.1.0 score what they did, and train on."""

import json
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.checkpoints.checkpoint import find_checkpoint
from marl.experiment.build import build
from tests.experiment.test_resume import leaves
from tests.running import Run, configure

MODELS = Path(__file__).with_name("models")
RETURNS = json.loads((MODELS / "returns.json").read_text(encoding="utf-8"))
pytestmark = pytest.mark.parametrize("name", RETURNS)


def test_it_scores_what_it_did(name, tmp_path):
    run = Run(f"checkpoint_path={MODELS / name} evaluate=True", tmp_path)
    assert run.latest["test_return_mean"] == pytest.approx(RETURNS[name], rel=1e-4)


def test_its_policy_loads_alone(name):
    policy = marl.load_policy(MODELS / name)
    actions = policy.act(np.zeros((2, *policy.spec.sensors[0].shape)))
    space = policy.spec.actions
    assert [x.shape for x in actions] == [(2, len(space.branches)), (2, space.continuous)]


def test_every_weight_and_moment_is_taken_up(name):
    checkpoint = find_checkpoint(MODELS / name)
    with build(configure(f"checkpoint_path={MODELS / name}").settings, checkpoint) as parts:
        parts.learner.load_state_dict(checkpoint.read("learner"))
    loaded = dict(leaves(parts.learner.state_dict()))
    assert [path for path, x in leaves(checkpoint.read("learner")) if loaded.get(path) != x] == []


def test_it_resumes_and_its_optimisers_go_on(name, tmp_path):
    run = Run(f"checkpoint_path={MODELS / name} t_max=400", tmp_path)
    old, new = (find_checkpoint(folder) for folder in (MODELS / name, run.models))
    before, after = (dict(leaves(checkpoint.read("learner"))) for checkpoint in (old, new))
    gains = [after[path] - n for path, n in before.items() if path.endswith("/step")]
    assert min(gains) >= 0 < max(gains) and new.t_env >= 400
