"""Whole runs on a second device, which stands in for a GPU. ``far.py`` says how far that goes."""

import json
import subprocess
import sys

from tests.learners.test_every_preset import words_for
from tests.running import CHAOS, PRESETS, ROOT

BRIEF = "test_nepisode=1 test_interval=1e9 log_interval=30"
THERE = "env=tests.accel.far_runs:ChaosThere"
CAMERA, MAP = [9, 7, 2], [4, 4, 1]


def on_the_device(runs, folder):
    """By run, the shapes that crossed. Each must have learned, and resumed exactly."""
    words = [sys.executable, "-m", "tests.accel.far_runs", str(folder), *runs]
    ended = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=1200)
    assert ended.returncode == 0, ended.stderr
    found = json.loads(ended.stdout.splitlines()[-1])
    assert [*found] == runs
    for run, (whole, resumed, _) in found.items():
        assert whole["updates"] and whole.items() <= resumed.items(), run
    return [crossed for *_, crossed in found.values()]


def test_every_algorithm_finishes_and_resumes(tmp_path):
    plain = f"{BRIEF} env_args.rich=False"
    runs = [f"{words_for(name)} {plain} use_rnn={name in ('qmix', 'mappo')}" for name in PRESETS]
    runs.append(f"{words_for('qmix')} {plain} prioritised_replay=True buffer_cpu_only=False")
    assert all(on_the_device(runs, tmp_path))


def test_readings_on_the_device_never_pass_through_the_host(tmp_path):
    variants = "qmix standardise_observations=True", "mappo rollout_steps=20 epochs=1"
    runs = [words_for(name).replace(CHAOS, THERE) for name in variants]
    runs[0] += " buffer_cpu_only=False"
    more = f"{BRIEF} backend=compile act_on_gpu=True use_rnn=False env_on_gpu="
    crossed = on_the_device([f"{w} {more}{on}" for on in (True, False) for w in runs], tmp_path)
    images = [[shape for shape in own if shape[-3:] in (CAMERA, MAP)] for own in crossed]
    assert [*map(bool, images)] == [False, False, True, True]
