import os
import sys

import pytest
import torch

from marl.core.cores import cpu_quotas, given_cores
from marl.sweeps.resources import share_of, visible_gpus


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [2.5]),
        (
            "4:memory:/a\n3:cpu,cpuacct:/a",
            {
                "cpu,cpuacct/a/cpu.cfs_quota_us": "150000",
                "cpu,cpuacct/a/cpu.cfs_period_us": "50000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            [3.0],
        ),
    ],
)
def test_quotas_of_control_groups(tmp_path, membership, files, quotas):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cpu_quotas(tmp_path / "cgroup", tmp_path)) == quotas


@pytest.mark.skipif(sys.platform != "linux", reason="affinity masks are Linux's")
@pytest.mark.parametrize(
    ("quota", "slurm", "cores"), [(99, "", 16), (2.5, "", 2), (0.5, "", 1), (99, "3", 3)]
)
def test_the_tightest_limit_holds(monkeypatch, quota, slurm, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr("marl.core.cores.cpu_quotas", lambda: [quota])
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "64")
    assert given_cores() == cores


@pytest.mark.parametrize(
    ("values", "cores", "n_workers"),
    [
        ({}, 1, None),
        ({"n_threads": 3}, 3, None),
        ({"n_workers": None, "batch_size_run": 8}, 4, 4),
        ({"n_workers": None, "batch_size_run": 2}, 2, 2),
        ({"n_workers": 6, "batch_size_run": 8}, 6, 6),
        ({"n_actors": 5}, 6, None),
        ({"n_actors": 5, "ray_address": "auto"}, 1, None),
    ],
)
def test_the_cores_of_a_trial(values, cores, n_workers):
    busy, fitted = share_of({"n_threads": 1} | values, offered=4)
    assert (busy, fitted.get("n_workers")) == (cores, n_workers)


def test_gpus_keep_the_names_they_were_given_by(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert visible_gpus() == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-8932f937,-1,3")
    assert visible_gpus() == ["5", "GPU-8932f937"]
