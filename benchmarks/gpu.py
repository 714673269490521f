"""All that only a GPU can tell, in under 8 minutes. It needs the extra jaxmarl.

    python benchmarks/gpu.py                # and, to time release 76943d0's path too:
    python benchmarks/gpu.py ../release     # a checkout of it, with a .venv of its own

Every part has a time limit, and says so if it meets it. torch keeps what it has compiled, so
a second try gets further. Without a GPU it all runs on the CPU at a tiny size, to test this file.
"""

import io
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import psutil
import torch

import marl
from marl.config.presets import preset_names

HERE = Path(__file__).resolve().parents[1]
ON_GPU = ["use_cuda=True"]
RECORDED = [*ON_GPU, "backend=compile"]
SHORT, ACTING = "fragment_steps=16", "act_on_gpu=True"
# The limits add up to 470 seconds.
WHOLE_RUNS, EAGER_W3, EAGER, COMPILED, SEEDS = 60, 25, 45, 80, 90


def whole_runs() -> None:
    """Each algorithm trains, saves, resumes and tests."""
    failed = []
    for name in preset_names("algs"):
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            keys = {"use_cuda": True, "local_results_path": folder, "use_tensorboard": False}
            few = {"batch_size": 8, "prefill_steps": 0, "role_action_spaces_update_start": 100}
            try:
                run = marl.train(config=name, env="two_step", t_max=160, **keys, **few)
                longer = marl.train(checkpoint_path=run.models, t_max=240, **keys)
                assert longer.clock.updates > run.clock.updates > 0, "it made no update"
            except Exception as error:
                failed.append(f"{name}: {error!r}")
    print(f"{len(failed)} of {len(preset_names('algs'))} failed.", *failed, sep="\n")


def last_lines(words: list[str], limit: int, folder: Path = HERE) -> str:
    python = sys.executable if folder == HERE else str(folder / ".venv/bin/python")
    timing = {"SECONDS_EACH": "5", "WARM_UP_SECONDS": "5"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(
        [python, *words], cwd=folder, env=os.environ | timing, text=True, **pipes
    ) as job:
        try:
            out, err = job.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            for process in [*job.children(recursive=True), job]:
                process.kill()
            return f"Not done within {limit} s."
    return f"Failed: {err[-600:]}" if job.returncode else out.strip()


def main(release: str | None = None) -> None:
    print(
        torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else "No GPU: these are the CPU's."
    )
    print("Whole runs:", last_lines([__file__, "--whole-runs"], WHOLE_RUNS), flush=True)
    before = Path(release).resolve() if release else HERE
    for workload, title, words, limit, folder in [
        ("W3", "eager", ON_GPU, EAGER_W3, before),
        ("W3", "backend=compile", [*RECORDED, "buffer_cpu_only=False"], COMPILED, HERE),
        ("W5", "backend=torch", [*ON_GPU, "backend=torch"], EAGER, HERE),
        ("W5", "backend=auto", ON_GPU, EAGER, HERE),
        # A recorded GRU is unrolled, so it needs short fragments; and so does what it is held to.
        ("W5", "backend=torch, in fragments", [*ON_GPU, "backend=torch", SHORT], EAGER, HERE),
        ("W5", "backend=compile, in fragments", [*RECORDED, SHORT, ACTING], COMPILED, HERE),
    ]:
        line = last_lines(["benchmarks/training.py", "--here", workload, *words], limit, folder)
        rate = f"{line.split()[1]} steps/s" if line.startswith(workload) else line
        print(f"{workload}, {title}: {rate}", flush=True)
    print(last_lines(["benchmarks/seeds.py", *ON_GPU, "t_max=100000"], SEEDS))


if __name__ == "__main__":
    whole_runs() if sys.argv[1:] == ["--whole-runs"] else main(*sys.argv[1:])
