import shutil
import subprocess
import tempfile

import pytest

from marl.results.runs import find_runs
from marl.sweeps.ray_pool import gpu_share
from tests.runners.cluster import PATIENT
from tests.running import command
from tests.sweeps.gate import TINY, held_at_gate
from tests.waiting import PATIENCE_SECONDS, gone

# With SIGINT ignored, as for any command that a script starts in the background.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'trap "" INT; ip link set lo up && exec "$@"', "sh"]


@pytest.mark.parametrize(
    ("n_gpus", "at_once", "share"),
    [(0, 8, 0), (4, 2, 1), (4, 8, 0.5), (4, 9, 0.3333), (1, 6, 0.1666)],
)
def test_trials_share_all_the_gpus(n_gpus, at_once, share):
    assert gpu_share(n_gpus, at_once) == share


@pytest.mark.services
def test_trials_finish_on_ray_and_save_when_it_is_stopped(tmp_path, monkeypatch):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("Ray is only tested in a network namespace, and none can be made here")
    grid = "env_args.at_gate=pass,kill_parent,wait"
    words = f"sweep --ray --cores 1 with config=iql {TINY} --grid {grid}"
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # the paths of sockets have a limit
        for name, value in (PATIENT | {"RAY_TMPDIR": short, "HOME": short}).items():
            monkeypatch.setenv(name, value)
        with held_at_gate([*ISOLATED, *command(words)], tmp_path) as (sweep, trial):
            assert "ray::" in trial.parent().cmdline()[0]
            sweep.terminate()
            assert sweep.wait(PATIENCE_SECONDS) == 130
            assert gone(trial)
    assert len(list(tmp_path.glob("killer-*"))) == 1  # Ray did not try it again
    ended = [
        run for run in find_runs([tmp_path]) if run.settings["env_args.at_gate"] != "kill_parent"
    ]
    assert sorted(run.status for run in ended) == ["completed", "interrupted"]
    assert len(list(tmp_path.glob("results/trials/*/models/*/152/experience.npz"))) == 1
