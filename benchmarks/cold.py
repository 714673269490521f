"""From the command to the end of its first updates, with nothing compiled, and then once more.

python benchmarks/cold.py               # here
python benchmarks/cold.py ../release    # and in another checkout, with a .venv of its own
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
COMMANDS = {
    "qmix on spread": "config=qmix env=spread t_max=1000",
    "mappo on spread": "config=mappo env=spread t_max=1000",
}
TURNS = 3
QUIET = "seed=1 use_cuda=False test_nepisode=1"


def seconds(checkout: Path, words: str, scratch: str) -> float:
    command = [checkout / ".venv/bin/python", checkout / "main.py", "with", *words.split()]
    began = time.perf_counter()
    subprocess.run(
        [*command, *QUIET.split()],
        cwd=scratch,
        env=os.environ | {"NUMBA_CACHE_DIR": scratch},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - began


def main(*others: str) -> None:
    for title, words in [*COMMANDS.items()] * TURNS:
        for checkout in (HERE, *(Path(other).resolve() for other in others)):
            with tempfile.TemporaryDirectory() as scratch:
                cold, warm = (seconds(checkout, words, scratch) for _ in range(2))
            print(f"{title}, in {checkout.name}: {cold:.1f} s cold, {warm:.1f} s warm", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
