"""Real kills and a real full disk."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl.checkpoints.checkpoint import find_checkpoint
from marl.results.runs import find_runs
from tests.running import ROOT, Run, command
from tests.tasks import Cue, CueSettings
from tests.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and mounts a disk")


def test_a_run_killed_at_random_and_during_saves_ends_as_the_unbroken_one():
    words = [sys.executable, "-m", "tests.checkpoints.kills", "6"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["during_a_save"] >= 3
    assert result["same_weights_and_buffer"] and result["same_curves"]


@dataclass(frozen=True)
class HoarderSettings(CueSettings):
    relents: bool = False


class Hoarder(Cue):
    """After 160 steps of training it fills the small disk, as another program might."""

    Settings = HoarderSettings
    n_calls = 0

    def advance(self, actions):
        self.n_calls += 1
        if self.n_calls == 21 and os.path.ismount("disk"):
            with suppress(OSError):
                Path("disk/hoard").write_bytes(bytes(4_000_000))
        if self.n_calls == 21 + 15 and self.settings.relents:
            eventually(lambda: list(Path("disk/sacred/1").glob(".metrics.json.partial")))  # refused
            Path("disk/hoard").unlink()
        return super().advance(actions)


def train_on_a_small_disk(folder, words=""):
    """What was on the disk is then in ``folder/kept``."""
    (folder / "disk").mkdir()
    script = 'mount -t tmpfs -o size=3m none disk || exit; "$@"; c=$?; cp -rT disk kept; exit $c'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    try:
        subprocess.run([*mounted, "true"], cwd=folder, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("no disk can be mounted here")
    words = (
        "--beat-interval=0.1 with config=vdn env=tests.checkpoints.test_disasters:Hoarder seed=1 "
        "hidden_dim=8 batch_size=4 updates_per_episode=0.1 t_max=400 save_model_interval=160 "
        f"test_nepisode=8 log_interval=8 use_cuda=False local_results_path=disk {words}"
    )
    return subprocess.run(
        [*mounted, *command(words)], cwd=folder, capture_output=True, text=True, timeout=900
    )


def test_a_full_disk_is_named_and_the_last_checkpoint_resumes(tmp_path):
    done = train_on_a_small_disk(tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert re.search(r"Error: Can't write the checkpoint .*320: .*No space left", done.stderr)
    assert "The last checkpoint is of step 160. Resume with" in done.stdout

    (models,) = tmp_path.glob("kept/models/*")
    assert find_checkpoint(models).read("experience")["feed"]["stored_steps"] == 160
    assert Run(f"checkpoint_path={models} t_max=240", tmp_path).latest["episode"] == 240


def test_a_disk_that_is_full_for_a_while_costs_no_statistic(tmp_path):
    done = train_on_a_small_disk(tmp_path, "env_args.relents=True")
    assert done.returncode == 0 and done.stderr.count("No space left") == 1, done.stderr
    (run,) = find_runs([tmp_path / "kept"])
    events = EventAccumulator(str(tmp_path / "kept/tb_logs/Hoarder" / run.token)).Reload()
    for points in (run.curves()["episode"], events.Scalars("episode")):
        assert [point.step for point in points] == list(range(8, 401, 8))


@pytest.mark.parametrize(("folder", "options"), [("models", "ro"), ("sacred", "nr_inodes=1")])
def test_a_results_folder_that_cannot_be_written_is_named(folder, options, tmp_path):
    (tmp_path / "results" / folder).mkdir(parents=True)
    script = f'mount -t tmpfs -o {options} none results/{folder} || exit 99; exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*mounted, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("no disk can be mounted here")
    words = command("with config=vdn env=two_step t_max=0")
    done = subprocess.run([*mounted, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert re.search(rf"Error: Can't .*results/{folder}.*(Read-only|No space)", done.stderr)
