"""With the real package, offline."""

import json
import os
import struct
import sys

import pytest

import marl.results
from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import main


@pytest.fixture
def train(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in "CACHE", "CONFIG", "DATA":
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / kind))
    settings = ["config=vdn", "env=two_step", "t_max=64", "test_interval=32", "batch_size=4"]
    settings += ["use_tensorboard=False", "use_wandb=True", f"local_results_path={tmp_path}"]
    yield lambda *more: main(["with", *settings, *more])
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()


def records(folder):
    """What ``wandb sync`` would send: protobuf messages in LevelDB's log format."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = folder.glob("*.wandb")
    content, at, found = file.read_bytes(), 7, []
    assert len(content) < 32768  # so that no record is split between two blocks
    while at < len(content):
        _, length, _ = struct.unpack_from("<IHB", content, at)
        record = Record.FromString(content[at + 7 : at + 7 + length])
        kind = record.WhichOneof("record_type")
        found.append((kind, getattr(record, kind)))
        at += 7 + length
    return found


def items(entries):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in entries}


def test_an_offline_run_holds_the_settings_statistics_and_model(train, tmp_path):
    assert train("wandb_project=trials", "wandb_team=us", "wandb_save_model=True") == 0
    (folder,) = (tmp_path / "wandb").glob("offline-run-*")
    sent = records(folder)
    run = next(record for kind, record in sent if kind == "run")
    assert (run.entity, run.project, items(run.config.update)["t_max"]) == ("us", "trials", 64)
    assert run.run_group.startswith("vdn_two_step_")
    history = [items(record.item) for kind, record in sent if kind == "history"]
    logged = marl.results.load_curves(tmp_path)[["step", "value"]].to_numpy().tolist()
    assert [[row["_step"], row["test_return_mean"]] for row in history] == logged
    assert "loss" in history[-1] and dict(sent)["exit"].exit_code == 0

    files = {file.path for kind, record in sent if kind == "files" for file in record.files}
    assert "models/64/learner.npz" in files and "models/64/experience.npz" not in files
    assert find_checkpoint(folder / "files" / "models").read("learner")


def test_a_failed_run_is_marked(train, tmp_path):
    assert train(f"init_from={tmp_path / 'nowhere'}") == 1
    (folder,) = (tmp_path / "wandb").glob("offline-run-*")
    assert dict(records(folder))["exit"].exit_code == 1


def test_a_missing_package_is_named(train, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert train() == 1
    assert 'pip install -e ".[wandb]"' in capsys.readouterr().err
