"""One run on a scene of Unity's size: what it learns, and what that costs with its players.

python benchmarks/large_scenes.py push poca seed=1
"""

import sys
import tempfile
from contextlib import redirect_stdout, suppress

import psutil
import yaml

import marl

GRID = {"env": "benchmarks.scenes.key_door:KeyDoor", "batch_size_run": 12, "t_max": 200_000}
SCENES = {
    "dungeon": {
        "env": "unity",
        "env_args": {"path": "examples/unity/dungeon", "num_areas": 12},
        "t_max": 100_000,
    },
    "push": {
        "env": "unity",
        "env_args": {"path": "examples/unity/push", "num_areas": 4},
        "t_max": 200_000,
    },
    "grid11": GRID | {"env_args": {"size": 11}},
    "grid13": GRID | {"env_args": {"size": 13}},
}
OUT = sys.stdout


class Costs(marl.Callback):
    """Prints a line for each report, which is 10,000 steps, or up to 30,000 agent steps."""

    def __init__(self) -> None:
        self.reports, self.peak_bytes = 0, 0
        self.seconds: dict[int, float] = {}

    def on_step(self, run: marl.Run) -> None:
        if len(curve := run.curves.get("success_mean", [])) > self.reports:
            self.reports = len(curve)
            self.show(run, f"success {curve[-1][1]:.2f}, return {run.metrics['return_mean']:.2f}")

    def on_end(self, run: marl.Run) -> None:
        self.show(run, f"final test {run.metrics['test_success_mean']:.2f}")

    def show(self, run: marl.Run, what: str) -> None:
        resident = 0
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                self.seconds[process.pid] = sum(process.cpu_times()[:2])
                resident += process.memory_info().rss
        self.peak_bytes = max(self.peak_bytes, resident)
        print(
            f"{run.t_env:8,} steps, {run.clock.agent_steps:8,} agent steps, "
            f"{sum(self.seconds.values()):4.0f} CPU s, {self.peak_bytes / 1e9:.1f} GB: {what}",
            file=OUT,
            flush=True,
        )


def main(scene: str, algorithm: str, *words: str) -> None:
    given = {key: yaml.safe_load(value) for key, value in (w.split("=", 1) for w in words)}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        keys = SCENES[scene] | {"log_interval": 10_000, "local_results_path": folder} | given
        marl.train(algorithm, callbacks=[Costs()], **keys)


if __name__ == "__main__":
    main(*sys.argv[1:])
