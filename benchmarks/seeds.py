"""Eight seeds of W3 in one command, against one seed alone: whole commands, with a warm cache.

python benchmarks/seeds.py             # 200,000 steps each, in JaxMARL's 8 environments and in 64
python benchmarks/seeds.py t_max=1e6   # with other settings, such as batch_size_run or seeds=1,2,3
"""

import os
import subprocess
import sys
import tempfile
import time

from training import COMMON, WORKLOADS

from marl.core.cores import given_cores

W3 = [word for word in f"{COMMON} {WORKLOADS['W3']}".split() if word != "seed=1"]


def seconds(words: list[str], **variables: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "marl", "with", *words, f"local_results_path={folder}"]
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | variables)
        return time.perf_counter() - began


def compare(arguments: list[str]) -> None:
    *_, seeds = (w for w in ["seeds=1,2,3,4,5,6,7,8", *arguments] if w.startswith("seeds="))
    words = [*W3, "t_max=200000", *(w for w in arguments if not w.startswith("seeds="))]
    seconds([*words, "seed=1", "t_max=3200"])  # compiles
    # One seed is timed on both sides of the many, so that a drift in the machine's speed shows.
    before, many, after = (seconds([*words, which]) for which in ("seed=1", seeds, "seed=1"))
    print(f"{given_cores()} cores. One seed: {before:.1f} s before, {after:.1f} s after.")
    print(f"{seeds}: {many:.1f} s, or {2 * many / (before + after):.2f} times as long as one.")
    held = seconds([*words, "seed=1"], OMP_NUM_THREADS="1")
    print(f"One seed held to one core: {held:.1f} s. They take {many / held:.2f} times that.")


def main(arguments: list[str]) -> None:
    if any(word.startswith("batch_size_run=") for word in arguments):
        return compare(arguments)
    for n_envs in (8, 64):
        print(f"With {n_envs} environments:", flush=True)
        compare([*arguments, f"batch_size_run={n_envs}"])
    return None


if __name__ == "__main__":
    main(sys.argv[1:])
