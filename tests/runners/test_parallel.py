import json
import multiprocessing

import pytest

from marl.cli import main
from marl.envs.workers.batch import WorkerBatch
from marl.runners import parallel

EXAMPLE = "env=examples.own_env:Rendezvous"


def train(folder, *words):
    """Each statistic's values, from a run of QMIX."""
    assert main(["with", "config=qmix", "seed=1", f"local_results_path={folder}", *words]) == 0
    metrics = json.loads((folder / "sacred" / "1" / "metrics.json").read_text(encoding="utf-8"))
    return {name: series["values"] for name, series in metrics.items()}


@pytest.fixture
def worker_counts(monkeypatch):
    counts = []

    def counted(*arguments):
        env = WorkerBatch(*arguments)
        counts.append(len(env.workers))
        return env

    monkeypatch.setattr(parallel, "WorkerBatch", counted)
    return counts


def test_the_example_learns_by_its_import_path_in_workers(tmp_path, worker_counts):
    quick = ["t_max=5000", "use_rnn=False", "lr=0.002", "epsilon_anneal_time=4000"]
    met = train(tmp_path, EXAMPLE, "runner=parallel", "n_workers=2", *quick)["test_met_mean"]
    assert met[0] < 0.3 and met[-1] >= 0.9
    assert worker_counts == [2, 2] and not multiprocessing.active_children()


def test_workers_give_the_same_run_as_one_process(tmp_path):
    short = [EXAMPLE, "t_max=800", "log_interval=200", "batch_size=4", "batch_size_run=3"]
    here = train(tmp_path / "here", *short)
    there = train(tmp_path / "there", *short, "runner=parallel", "n_workers=2")
    for name in ("loss", "return_mean", "test_return_mean", "met_mean"):
        assert here[name] == there[name] and len(here[name]) > 1


def test_an_environment_that_batches_itself_needs_no_workers(tmp_path, worker_counts):
    assert train(tmp_path, "env=two_step", "runner=parallel", "t_max=50")["return_mean"]
    assert not worker_counts
