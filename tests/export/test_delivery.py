"""The models that a Unity run leaves."""

import os
import signal

import numpy as np
import pytest
import torch

import marl
from marl.checkpoints.checkpoint import find_checkpoint
from marl.export.delivery import deliver
from marl.nets.agents import RNNAgent
from tests.deploy.support import untrained
from tests.export.test_files import Brain
from tests.running import Run
from tests.unity.scenes import Ticks, copies
from tests.unity.support import hosting, pressing_play

EDITOR = {"editor": True, "port": 0}


def train(folder, package="4.0.0", **keys):
    quiet = {"use_cuda": False, "use_tensorboard": False, "local_results_path": str(folder)}
    small = {"seed": 1, "t_max": 10, "test_nepisode": 1, "hidden_dim": 4, "backend": "torch"}
    with pressing_play(hosting(copies(Ticks, 5), behaviour="My Team/β", package_version=package)):
        return marl.train("vdn", "unity", env_args=EDITOR, **quiet | small | keys)


def test_each_run_replaces_the_model_and_names_it(tmp_path, capsys):
    class Own(RNNAgent):  # no other process could import it
        pass

    file, seen = tmp_path / "onnx/unity-editor/My-Team-β.onnx", []
    for package, keys in (("4.0.0", {}), ("2.0.1", {"seed": 2, "agent": Own})):
        run = train(tmp_path, package, **keys)
        assert str(file) in capsys.readouterr().out.partition("Finished in")[2]
        assert list(file.parent.iterdir()) == [file]
        assert find_checkpoint(run.models).spec.wiring[0].barracuda == (package == "2.0.1")
        obs, allowed = np.random.default_rng(0).normal(size=(3, 2)), np.ones((3, 6))
        out = Brain(file).decide(range(3), [obs], allowed)
        assert (out["discrete_actions"] == run.policy.act(obs).discrete).all()
        seen.append(file.read_bytes())
    assert seen[0] != seen[1]


def test_ctrl_c_leaves_a_model_and_a_crash_does_not(tmp_path, capsys):
    def stopped(folder, how):
        class Stop(marl.Callback):
            def on_step(self, run):
                how()

        train(folder, t_max=10_000, callbacks=[Stop()])

    with pytest.raises(KeyboardInterrupt):
        stopped(tmp_path / "a", lambda: os.kill(os.getpid(), signal.SIGINT))
    (file,) = tmp_path.glob("a/onnx/*/*")
    assert str(file) in capsys.readouterr().out
    with pytest.raises(ZeroDivisionError):
        stopped(tmp_path / "b", lambda: 1 / 0)
    assert not (tmp_path / "b/onnx").exists()


def test_a_failure_is_told_and_costs_nothing(tmp_path, capsys):
    (tmp_path / "onnx").touch()
    run = train(tmp_path)
    assert "No model for the game was written. Can't write" in capsys.readouterr().out

    class Shy(RNNAgent):
        def forward(self, x, memory, context):
            assert not torch.jit.is_tracing(), "not now"
            return super().forward(x, memory, context)

    checkpoint, folder = find_checkpoint(run.models), tmp_path / "models for the game"
    state = torch.get_rng_state()
    assert deliver(checkpoint, folder).startswith("For the game, as of step")
    assert torch.equal(state, torch.get_rng_state())
    before = {file: file.read_bytes() for file in folder.iterdir()}
    checkpoint.config["agent"] = marl.core.held.name_of(Shy)
    told = deliver(checkpoint, folder)
    assert "AssertionError: not now" in told and "from an earlier run" in told
    assert before == {file: file.read_bytes() for file in folder.iterdir()}


def test_other_runs_leave_none(tmp_path):
    train(tmp_path, save_model=False)
    Run("config=vdn env=two_step t_max=4 save_model=True backend=torch", tmp_path)
    assert (
        deliver(find_checkpoint(untrained(tmp_path / "m", "config=vdn env=two_step")), tmp_path)
        == ""
    )
    assert not list(tmp_path.rglob("*.onnx"))
