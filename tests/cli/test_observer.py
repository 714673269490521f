import json
import shutil
import socket
import subprocess
import sys

import pymongo
import pytest

from marl.cli import main
from marl.experiment import observer
from marl.experiment.logger import Logger
from marl.results.runs import find_runs
from tests.results.written import write_run


def train(results, *flags):
    settings = ["config=vdn", "env=two_step", "t_max=64", "test_interval=32", "batch_size=4"]
    return main(
        [*flags, "with", *settings, "use_tensorboard=False", f"local_results_path={results}"]
    )


@pytest.fixture
def mongo_port(tmp_path):
    mongod = shutil.which("mongod")
    assert mongod, "This test needs mongod on PATH."
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (data := tmp_path / "database").mkdir()
    options = ["--bind_ip", "127.0.0.1", "--port", str(port), "--dbpath", data, "--nounixsocket"]
    with subprocess.Popen([mongod, *options, "--logpath", tmp_path / "mongod.log"]) as server:
        try:
            with pymongo.MongoClient("127.0.0.1", port, serverSelectionTimeoutMS=120_000) as client:
                client.admin.command("ping")
            yield port
        finally:
            server.kill()


@pytest.mark.services
def test_a_run_is_kept_in_mongodb_and_in_files(tmp_path, mongo_port):
    taken = write_run(tmp_path)  # the database will hand out this id
    before = (taken / "run.json").read_text()
    assert train(tmp_path, "-m", f"127.0.0.1:{mongo_port}:trials") == 0

    with pymongo.MongoClient("127.0.0.1", mongo_port) as client:
        (run,) = client.trials.runs.find()
        stored = {one["name"]: one for one in client.trials.metrics.find({"run_id": run["_id"]})}
    assert (run["_id"], run["status"], run["config"]["name"]) == (1, "COMPLETED", "vdn")
    assert (taken / "run.json").read_text() == before
    in_files = json.loads((tmp_path / "sacred" / "2" / "metrics.json").read_text())
    assert stored["test_return_mean"]["steps"] == [0, 32, 64]
    assert {k: v["values"] for k, v in stored.items()} == {
        k: v["values"] for k, v in in_files.items()
    }
    assert {entry["name"] for entry in run["info"]["metrics"]} == {*stored}
    assert (tmp_path / "models" / run["info"]["token"] / "64").is_dir()


def test_a_server_that_is_not_there_is_named_before_anything_starts(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(observer, "MONGO_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert train(tmp_path, "-m", f"{address}:trials") == 1
    assert f"No MongoDB server answered at {address}" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_wrong_address_or_a_missing_package_is_explained(tmp_path, capsys, monkeypatch):
    assert train(tmp_path, "-m", "not/an address") == 1
    assert "-m takes DATABASE or HOST:PORT:DATABASE" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "pymongo", None)
    assert train(tmp_path, "-m", "not/an address") == 1
    assert 'pip install -e ".[mongo]"' in capsys.readouterr().err


def test_a_flush_puts_the_token_and_the_curves_on_disk_at_once(tmp_path, monkeypatch):
    seen = []

    def log_and_look(config, folders, sinks, program, follow):
        seen.append(find_runs([tmp_path])[0].token == folders.token)
        logger = Logger(sinks)
        for step in range(30):
            logger.log(step, {"loss": step})
            logger.flush()
            seen.append(len(find_runs([tmp_path])[0].curves()["loss"]) == step + 1)
        return {"test_return_mean": 0.0}

    monkeypatch.setattr("marl.experiment.run.execute", log_and_look)
    for beat in "3600", "0.001":  # with no help from Sacred's thread, and in a race with it
        assert train(tmp_path, "--beat-interval", beat) == 0
        shutil.rmtree(tmp_path / "sacred")
    assert seen == [True] * 62
