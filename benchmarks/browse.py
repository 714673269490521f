"""How long ``marl ls`` takes on 1,000 runs, from starting Python to the last line.

Each run is a real, tiny one whose statistics are stretched to 2M steps: 200 points for each, about
0.4 MB of ``metrics.json``. The files are in the page cache. Parsing them whole is timed beside it.

    python benchmarks/browse.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np

RUNS = 1000
POINTS = 200
TURNS = 5
MARL = [sys.executable, "-m", "marl"]


def write_runs(root: Path) -> None:
    tiny = ["config=qmix", "env=skirmish", "t_max=300", "batch_size=4", "save_model=False"]
    place = f"local_results_path={root / 'tiny'}"
    subprocess.run([*MARL, "with", *tiny, place], check=True, stdout=subprocess.DEVNULL)
    real = {f.name: json.loads(f.read_bytes()) for f in (root / "tiny/sacred/1").glob("*.json")}

    rng, began = np.random.default_rng(0), datetime.fromisoformat(real["run.json"]["start_time"])
    steps = [10_000 * index + int(rng.integers(100)) for index in range(POINTS)]
    stamps = [(began + timedelta(seconds=step / 500)).isoformat() for step in steps]
    for name, curve in real["metrics.json"].items():
        curve.update(steps=steps, timestamps=stamps, values=rng.random(POINTS).tolist())
        real["info.json"] |= {name: curve["values"], f"{name}_T": steps}
    contents = {name: json.dumps(value, sort_keys=True, indent=2) for name, value in real.items()}

    for index in range(RUNS):
        varied = {"name": f"method{index // 100}", "lr": (index // 5 % 20 + 1) / 1e4, "seed": index}
        contents["config.json"] = json.dumps(real["config.json"] | varied, indent=2)
        folder = root / "runs" / "sacred" / str(index + 1)
        folder.mkdir(parents=True)
        for name, content in contents.items():
            (folder / name).write_text(content, encoding="utf-8")


def time_ls(folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and of the CPU."""
    began, before = time.perf_counter(), os.times()
    listing = subprocess.run([*MARL, "ls", str(folder)], check=True, capture_output=True).stdout
    wall, after = time.perf_counter() - began, os.times()
    assert listing.count(b"completed") == RUNS
    return wall, sum(after[2:4]) - sum(before[2:4])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_runs(Path(folder))
        runs = Path(folder, "runs")
        wall, cpu = map(median, zip(*(time_ls(runs) for _ in range(TURNS)), strict=True))
        files, began = list(runs.rglob("metrics.json")), time.process_time()
        for file in files:
            json.loads(file.read_bytes())
        parsing = time.process_time() - began
        size = sum(file.stat().st_size for file in files) / 1e6
    print(f"marl ls on {RUNS:,} runs: {wall:.2f} s, {cpu:.2f} s of CPU (median of {TURNS})")
    print(f"Parsing their {size:,.0f} MB of metrics.json: {parsing:.2f} s of CPU")


if __name__ == "__main__":
    main()
