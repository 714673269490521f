"""The workloads of training.py here, with an edited loss, and in another checkout, in turns.

    python benchmarks/beside.py ../release 8 W3 W4    # its folder, the turns, and the workloads
    python benchmarks/beside.py ../release 4 "W3 batch_size_run=8"    # one with other settings

The other checkout needs a .venv of its own. A machine's speed drifts by the minute, so turns are
short, their order rotates, and a figure is the median of the turns' own ratios.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parents[1]
# Run as __main__, where the workloads look for their classes. It stays up to spare the start-up.
SERVE = """
import sys
exec(open("benchmarks/training.py").read().partition('if __name__ == "__main__"')[0])
for name, *words in map(str.split, sys.stdin):
    measure(name, words)
"""


class Checkout:
    def __init__(self, folder: Path) -> None:
        self._process = subprocess.Popen(
            [folder / ".venv/bin/python", "-c", SERVE],
            cwd=folder,
            env={"SECONDS_EACH": "3", **os.environ, "PYTHONPATH": str(HERE / "benchmarks")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def rate(self, workload: str) -> float:
        assert self._process.stdin and self._process.stdout
        print(workload, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline().split()[1].replace(",", ""))

    def close(self) -> None:
        self._process.communicate()


def summary(ratios: list[float]) -> str:
    return f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def main(folder: str, turns: str, *workloads: str) -> None:
    ours, other = Checkout(HERE), Checkout(Path(folder).resolve())
    print(f"{'':12}{'steps/s':>9}{'speed against the other':>26}{'time with an edit':>22}")
    for asked in workloads:
        name, _, words = asked.partition(" ")
        sides = [(other, asked), (ours, asked), (ours, f"{name}-edited {words}")]
        rates: list[list[float]] = [[], [], []]
        for turn in range(int(turns)):
            for i in (turn % 3, (turn + 1) % 3, (turn + 2) % 3):
                checkout, workload = sides[i]
                rates[i].append(checkout.rate(workload))
        theirs, plain, edited = rates
        speed = summary([a / b for a, b in zip(plain, theirs, strict=True)])
        cost = summary([a / b for a, b in zip(plain, edited, strict=True)])
        print(f"{name:12}{median(plain):9,.0f}{speed:>26}{cost:>22}  {words}", flush=True)
    ours.close()
    other.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
