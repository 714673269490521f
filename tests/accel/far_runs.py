"""``python -m tests.accel.far_runs FOLDER WORDS...``: whole runs on the stand-in for a GPU.

For each WORDS it prints, as JSON: the last statistics of a run, those of one that was resumed
half-way, and the shapes that went to or from the host in the first.
"""

import json
import sys
from functools import partial

from marl.accel import recorded
from marl.core.readings import put_on
from marl.envs.batched import Batched
from marl.experiment import build
from tests.accel import far
from tests.running import Run
from tests.tasks import Chaos, ChaosSettings


class ChaosThere(Batched):
    """``Chaos``, as if it were simulated on the device."""

    Settings = ChaosSettings

    def __init__(self, settings, context):
        super().__init__(partial(Chaos, settings), context.n_copies)
        self.readings_device = context.device

    def observe(self, slots):
        view = super().observe(slots)
        if self.readings_device:
            view |= {k: far.Far(put_on("cpu", view[k])) for k in self.spec.reading_names}
        return view

    def _checksum(self):  # it reads NumPy's bytes
        return 0


def main(folder, *runs):
    build.choose_device = lambda _: far.FAR
    recorded._compiled = lambda method, _: method
    found = {}
    for words in runs:
        far.crossings.clear()
        whole = Run(f"{words} t_max=60 save_model=False", folder).latest
        crossed = sorted({tuple(shape) for shape in far.crossings if shape.numel()})
        half = Run(f"{words} t_max=30", folder)
        resumed = Run(f"checkpoint_path={half.models} t_max=60", folder).latest
        found[words] = whole, resumed, crossed
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
