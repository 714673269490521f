"""One run, killed at random moments and resumed each time. It needs POSIX.

    python -m tests.checkpoints.kills 50

Each life is forked from this process, which has imported torch already.
"""

import io
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import psutil

from marl.checkpoints.checkpoint import find_checkpoint, step_folders
from marl.cli import main
from marl.results.runs import find_runs
from marl.results.trials import join_resumed
from tests.experiment.test_resume import learned
from tests.running import CHAOS, QUIET, Run

WORDS = (
    f"config=qmix {CHAOS} hidden_dim=8 batch_size_run=3 batch_size=4 buffer_size=50 t_max=1e9 "
    "test_nepisode=2 test_interval=200 log_interval=100 save_model_interval=60 keep_checkpoints=2"
)
LONGEST_LIFE = 0.3  # seconds of CPU time, so that a busy machine changes little
LONGEST_SAVE = 0.01  # seconds


def start(words, results):
    words = f"with {QUIET} local_results_path={results} {words}".split()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(main(words)))
    child.start()
    return child


def wait_until(condition, child):
    while not (result := condition()):
        assert child.is_alive(), "the run ended by itself"
        time.sleep(0.001)
    return result


def is_saving(models):
    return any(models.glob("*.partial"))


def kill_at_random(words, results, rng, during_a_save):
    """Returns the model folder that it leaves."""
    before = set(results.glob("models/*"))
    child = start(words, results)
    process = psutil.Process(child.pid)

    def frozen_in_a_save():
        wait_until(lambda: is_saving(models), child)
        time.sleep(rng.uniform(0, LONGEST_SAVE))
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, child)
        return is_saving(models) or process.resume()

    try:
        (models,) = wait_until(lambda: set(results.glob("models/*")) - before, child)
        if not before:
            wait_until(lambda: step_folders(models), child)
        end = process.cpu_times().user + rng.uniform(0, LONGEST_LIFE)
        wait_until(lambda: process.cpu_times().user >= end, child)
        if during_a_save:
            wait_until(frozen_in_a_save, child)
    finally:
        child.kill()
        child.join()
    return models


def trial(n_kills, folder):
    results, scratch = folder / "results", folder / "scratch"
    Run(f"{WORDS} t_max=60", scratch)  # whatever is loaded late, the forks now inherit
    words, step, in_saves = WORDS, 0, 0
    for number in range(n_kills):
        models = kill_at_random(words, results, random.Random(number), during_a_save=number % 2)
        in_saves += is_saving(models)
        if steps := step_folders(models):
            words, latest = f"checkpoint_path={models}", find_checkpoint(models)
            assert latest.t_env >= step and latest.file("experience").exists()
            step = latest.t_env
        for path in steps:
            Run(f"checkpoint_path={path} t_max=0 save_model=False", scratch)

    before, end = set(results.glob("models/*")), f"t_max={step + 200}"
    (last := start(f"{words} {end}", results)).join()
    (models,) = set(results.glob("models/*")) - before
    unbroken = Run(f"{WORDS} {end}", scratch)
    joined = next(t for t in join_resumed(find_runs([results])) if t.last.status == "completed")
    curves = {k: [point[:2] for point in curve] for k, curve in joined.curves().items()}
    return {
        "kills": n_kills,
        "during_a_save": in_saves,
        "last_step": step,
        "same_weights_and_buffer": not last.exitcode
        and learned(models) == learned(unbroken.models),
        "same_curves": curves == unbroken.curves,
    }


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # a fork would not inherit the second core's thread
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        result = trial(int(sys.argv[1]), Path(scratch))
    print(json.dumps(result))
