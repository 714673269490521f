"""Models of a whole team under onnxruntime, and the server, for teams that choose together."""

import numpy as np
import onnxruntime
import pytest

from marl.checkpoints.checkpoint import find_checkpoint
from marl.checkpoints.policy import load_controller, load_policy
from marl.cli import main
from marl.controllers.actor import Actor
from marl.controllers.base import Situation
from marl.deploy.players import local_player
from marl.deploy.stage import Stage
from tests.deploy.support import serving, untrained
from tests.deploy.test_server import call
from tests.running import CHAOS

SMALL = f"{CHAOS} hidden_dim=8 encoder_dim=4"


def lively(mac):
    """A transformer starts with next to no effect of one agent on another."""
    for name, weight in mac.named_parameters():
        if name.startswith(("team_encoder", "decoder")) and weight.dim() > 1 + (
            mac.sizes.copies > 1
        ):
            weight.normal_(0, weight.shape[-1] ** -0.5)


@pytest.mark.parametrize(
    "words",
    [
        "mat env_args.actions=mixed env_args.rich=True transformer_dim=8 transformer_heads=2",
        "mat_ns transformer_dim=8 use_rnn=False obs_last_action=False",
        "dcg env_args.actions=branched message_rounds=2",
        "qmix agent=tarmac env_args.actions=branched",
        "maddpg env_args.actions=continuous",
        "qmix agent=entity entity_dim=8 env_args.rich=True",
    ],
)
def test_it_chooses_as_pytorch_does_over_whole_episodes(tmp_path, words):
    run = untrained(tmp_path, f"config={words} {SMALL}", prepare=lively)
    assert main(["export", str(run), "--team"]) == 0
    checkpoint = find_checkpoint(run)
    session = onnxruntime.InferenceSession(str(checkpoint.path / "team.onnx"))
    shapes = {given.name: given.shape[1:] for given in session.get_inputs()}
    team, stage, taken = Actor(load_controller(checkpoint)), Stage.of(checkpoint), set()
    with stage.open() as env:
        rows, out = env.reset(stage.seeds()), {}
        for _ in range(40):
            expected = team.decide(rows, Situation("test", 0, np.random.default_rng(0))).actions
            feed = {name: x[-1:] for name, x in rows.view.items()}
            if "memory_in" in shapes:
                blank = np.zeros((1, *shapes["memory_in"]))
                feed["memory_in"] = blank if rows.first[-1] else out["memory_out"]
            values = session.run(None, {name: feed[name].astype("f") for name in shapes})
            out = {o.name: value for o, value in zip(session.get_outputs(), values, strict=True)}
            acts = feed["acts"]
            for part, actions in expected._asdict().items():
                if actions.size:
                    np.testing.assert_allclose(out[f"{part}_actions"][acts], actions[acts], 0, 1e-4)
                    taken.update(actions[acts].flat)
            rows = env.step(expected)
    assert len(taken) >= 3


@pytest.mark.parametrize("name", ["mat", "dcg"])
def test_a_team_that_chooses_together_has_no_model_for_one_agent(tmp_path, capsys, name):
    assert main(["export", str(untrained(tmp_path, f"config={name} {SMALL}"))]) == 1
    assert "choose their actions together" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.onnx"))


@pytest.mark.parametrize("name", ["mat", "dcg"])
def test_the_server_plays_it(tmp_path, name):
    run = untrained(tmp_path, f"config={name} {SMALL}", prepare=lively)
    policy, memory, taken = load_policy(run), None, set()
    with serving(local_player(str(run)), policy.spec) as url:
        for obs in np.random.default_rng(0).normal(size=(8, 3, 4)).tolist():
            _, reply = call(url, {"obs": obs, "alive": [1, 0, 1], "memory": memory})
            assert reply["discrete"] == policy.act(obs, alive=[1, 0, 1]).discrete.tolist()
            memory = reply["memory"]
            taken.add(str(reply["discrete"]))
    assert len(taken) > 1


def test_a_controller_with_no_team_model_is_refused(tmp_path, capsys):
    assert main(["export", str(untrained(tmp_path, f"config=rode {SMALL}")), "--team"]) == 1
    assert "No team model is written for RoleController" in capsys.readouterr().err
