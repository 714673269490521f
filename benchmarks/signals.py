"""Steps until 80% of training episodes succeed, with and without recordings or a reward signal.

python benchmarks/signals.py maze mappo
python benchmarks/signals.py dungeon mappo qmix poca
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import marl

MARK, SEEDS = 0.8, (1, 2, 3)
COMMON = {"batch_size_run": 12, "t_max": 150_000, "log_interval": 2500, "use_cuda": False}
# Tests and checkpoints change nothing that is learned, and cost time.
LEAN = {"test_interval": 10**9, "test_at_start": False, "test_nepisode": 1, "save_model": False}
ENVS = {"maze": "benchmarks.scenes.maze:Maze", "dungeon": "dungeon"}


def variants(task: str, folder: Path) -> dict[str, dict[str, object]]:
    if task == "maze":  # the strengths of Unity's files for Pyramids
        return {
            "plain": {},
            "rnd": {"rnd_strength": 0.01},
            "curiosity": {"curiosity_strength": 0.02},
        }
    return {"plain": {}, "demos": {"demo_path": folder / "demos"}}


def record(folder: Path) -> None:
    command = ["record", "scripted", "--episodes", "20", "--output", str(folder)]
    subprocess.run([sys.executable, "-m", "marl", *command, "with", "env=dungeon"], check=True)


def stop_at_the_mark(run: marl.Run) -> None:
    if run.metrics.get("success_mean", 0) >= MARK:
        run.stop()


def measure(config: str, env: str, **keys: object) -> str:
    began = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        run = marl.train(config, env, callbacks=[stop_at_the_mark], **COMMON, **LEAN, **keys)
    curve = run.curves["success_mean"]
    reached = next((f"{step:,} steps" for step, rate in curve if rate >= MARK), None)
    outcome = reached or f"not reached, at best {max(rate for _, rate in curve):.2f}"
    return f"{outcome}; {time.process_time() - began:.0f} CPU seconds"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=ENVS)
    parser.add_argument("algorithms", nargs="+")
    parser.add_argument("--only", choices=("plain", "rnd", "curiosity", "demos"), nargs="+")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        chosen = variants(asked.task, folder)
        chosen = {k: keys for k, keys in chosen.items() if k in (asked.only or chosen)}
        if "demos" in chosen:
            record(folder / "demos")
        for config in asked.algorithms:
            for variant, keys in chosen.items():
                for seed in SEEDS:
                    keys = keys | {"seed": seed, "local_results_path": folder}
                    result = measure(config, ENVS[asked.task], **keys)
                    print(f"{asked.task} {config} {variant} seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main()
