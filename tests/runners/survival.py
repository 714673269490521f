"""The long trial of supervision, too slow for the test suite. It needs POSIX.

python -m tests.runners.survival faulty    # every kind of fault, and actors killed from outside
python -m tests.runners.survival unity     # stand-in players and actors killed from outside
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from tests.runners.faulty import FAULTY, LEARN, noted
from tests.running import QUIET, ROOT, command
from tests.waiting import gone

TRIALS = {
    "faulty": f"{LEARN} {FAULTY} env_args.faults=[raise,hang,freeze,segfault] env_args.chance=0.04 "
    "env_args.litter=True env_args.folder={folder} n_actors=3 actor_timeout=3 recycle_after=60 "
    "t_max=8000 test_interval=1000",
    "unity": "config=qmix env=unity n_actors=2 t_max=30000",
}
SECONDS_BETWEEN_KILLS = {"faulty": 20, "unity": 8}


def shared_memory():
    return set(Path("/dev/shm").glob("*"))


def role(process):
    """Of the learner's descendants, an actor is a worker that has loaded torch."""
    words = process.cmdline()
    if "--mlagents-port" in words:
        return "player"
    is_worker = "--multiprocessing-fork" in words
    return (
        "actor" if is_worker and any("libtorch" in m.path for m in process.memory_maps()) else None
    )


def main(trial, folder):
    words = TRIALS[trial].format(folder=folder)
    words = f"with {words} {QUIET} runner=async n_workers=1 local_results_path={folder}"
    words += " batch_size_run=1"
    rng, seen, killed, before = random.Random(0), set(), Counter(), shared_memory()
    with (folder / "log").open("wb") as file:
        run = subprocess.Popen(command(words), cwd=ROOT, stdout=file, stderr=file)
    pause = SECONDS_BETWEEN_KILLS[trial]
    learner, due = psutil.Process(run.pid), time.monotonic() + 2 * pause
    while run.poll() is None:
        with suppress(psutil.Error, IndexError):
            seen.update(family := learner.children(recursive=True))
            if time.monotonic() > due:
                victim = rng.choice([process for process in family if role(process)])
                killed[role(victim)] += 1
                victim.kill()
                due = time.monotonic() + pause
        time.sleep(0.5)

    (metrics,) = folder.glob("sacred/*/metrics.json")
    curves = {k: v["values"] for k, v in json.loads(metrics.read_text(encoding="utf-8")).items()}
    pids = {*map(int, noted(folder, "pid")), *(process.pid for process in seen)}
    time.sleep(1)
    left, leaked = sum(not gone(pid) for pid in pids), shared_memory() - before
    print("Exit code:", run.returncode)
    print("Faults:", dict(Counter(fault.split("-")[0] for fault in noted(folder, "fault"))))
    print("Killed from outside:", dict(killed))
    log = (folder / "log").read_text(encoding="utf-8")
    print(f"Restarts: {curves['restarts'][-1]:.0f}, of which time-outs: {log.count('no progress')}")
    print("Test returns:", [round(value, 2) for value in curves["test_return_mean"]])
    print(f"Processes left: {left} of {len(pids)}")
    print("Shared memory left:", sorted(leaked))
    if run.returncode:
        print(log[-3000:])
    return bool(run.returncode or left or leaked)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1], Path(scratch)))
