"""One supervised run under 1,000 faults. It exits with 1 unless all is accounted for. Linux only.

python -m benchmarks.faults [--faults N] [--spawn] [--keep FOLDER]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.faults.ledger import Ledger, audit
from benchmarks.faults.saboteur import LONGEST_FUSE, life_of

ROOT = Path(__file__).parents[2]
N_COPIES = 4


def train(n_faults: int, start_method: str, folder: Path) -> int:
    t_max = (n_faults * 3 // 4 + 10) * LONGEST_FUSE * N_COPIES  # a life is about half a fuse
    words = f"""config=vdn seed=1 use_cuda=False use_tensorboard=False t_max={t_max}
        runner=benchmarks.faults.audited:Audited n_workers=1 batch_size_run={N_COPIES}
        actor_timeout=0.5 buffer_size=200 updates_per_episode=0.05 test_interval=2000
        env=benchmarks.faults.saboteur:Saboteur env_args.n_faults={n_faults}
        env_args.start_method={start_method}"""
    paths = [f"env_args.folder={folder}", f"local_results_path={folder}"]
    command = [sys.executable, "main.py", "with", *words.split(), *paths]
    with (folder / "log").open("wb") as log:
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.run(command, cwd=ROOT, stdout=log, stderr=log, env=one_thread).returncode


def survivors(lives: set[str]) -> int:
    left = 0
    for life in lives:
        with suppress(psutil.NoSuchProcess):
            left += life_of(psutil.Process(int(life.split()[0]))) == life
    return left


def main(n_faults: int, start_method: str, folder: Path) -> bool:
    began = time.monotonic()
    if code := train(n_faults, start_method, folder):
        print((folder / "log").read_text(encoding="utf-8")[-3000:])
        print(f"FAILED: the run exited with {code} after {Ledger(folder).n_faults} faults")
        return False
    (metrics,) = folder.glob("sacred/*/metrics.json")
    curves = json.loads(metrics.read_text(encoding="utf-8"))
    entries = Ledger(folder).read()
    found = audit(entries, n_faults, {name: c["values"][-1] for name, c in curves.items()})
    if left := survivors({entry[2] for entry in entries if entry[0] in ("ended", "fault")}):
        found.failures.append(f"workers left running: {left}")

    for name, figure in found.figures.items():
        print(f"{name}: {figure}")
    print(f"Seconds: {time.monotonic() - began:.0f}")
    print("\n".join(f"FAILED: {failure}" for failure in found.failures) or "Passed.")
    return not found.failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="at least 4")
    parser.add_argument("--spawn", action="store_true", help="start workers as real runs do")
    parser.add_argument("--keep", type=Path, help="a new folder for the log and the ledger")
    flags = parser.parse_args()
    if flags.faults < 4:
        parser.error("--faults must be at least 4, since memory is compared by quarters")
    with tempfile.TemporaryDirectory() as scratch:
        if flags.keep:
            flags.keep.mkdir(parents=True)
        method = "spawn" if flags.spawn else "forkserver"
        sys.exit(not main(flags.faults, method, (flags.keep or Path(scratch)).resolve()))
