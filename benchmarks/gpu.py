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
import time
from contextlib import redirect_stdout
from pathlib import Path

import psutil
import torch

import marl
from marl.config.presets import preset_names

HERE = Path(__file__).resolve().parents[1]
HAS_GPU = torch.cuda.is_available()
ON_GPU = ["use_cuda=True"]
RECORDED = [*ON_GPU, "backend=compile"]
# A recorded GRU is unrolled, so it needs short fragments; and so does what it is held to.
SHORT = "fragment_steps=16" if HAS_GPU else "fragment_steps=2"
ACTING = [*RECORDED, SHORT, "act_on_gpu=True"]
STAYING = [*ACTING, "env_on_gpu=True", "env_args.compiled=False"]
TINY = {"W3": ["window=2", "burn_in=0"], "W5": ["rollout_steps=64", "batch_size_run=8"]}
PLAIN, COMPILED, ALL = 70, 150, 470  # seconds at most
DEADLINE = time.monotonic() + ALL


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
    limit = max(min(limit, int(DEADLINE - time.monotonic())), 0)
    python = sys.executable if folder == HERE else str(folder / ".venv/bin/python")
    timing = dict.fromkeys(("SECONDS_EACH", "WARM_UP_SECONDS"), "5" if HAS_GPU else "1")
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


def report(workload: str, title: str, words: list[str], folder: Path = HERE) -> None:
    size = [] if HAS_GPU else TINY[workload]
    command = ["benchmarks/training.py", "--here", workload, *words, *size]
    line = last_lines(command, COMPILED if "backend=compile" in words else PLAIN, folder)
    rate = f"{line.split()[1]} steps/s" if line.startswith(workload) else line
    print(f"{workload}, {title}: {rate}", flush=True)


def main(release: str | None = None) -> None:
    """What is slow to compile comes last, so that it can't take the others' time."""
    print(torch.cuda.get_device_name() if HAS_GPU else "No GPU: these figures mean nothing.")
    print("Whole runs:", last_lines([__file__, "--whole-runs"], PLAIN), flush=True)
    size = [f"t_max={100_000 if HAS_GPU else 5000}", "batch_size_run=64"]
    print(last_lines(["benchmarks/seeds.py", *ON_GPU, *size], COMPILED), flush=True)
    report("W3", "eager", ON_GPU, Path(release).resolve() if release else HERE)
    report("W5", "backend=torch", [*ON_GPU, "backend=torch"])
    report("W5", "backend=auto", ON_GPU)
    report("W5", "backend=torch, in fragments", [*ON_GPU, "backend=torch", SHORT])
    report("W3", "backend=compile", [*RECORDED, "buffer_cpu_only=False"])
    report("W5", "backend=compile, in fragments", ACTING)
    report("W5", "the same with env_on_gpu", STAYING)


if __name__ == "__main__":
    whole_runs() if sys.argv[1:] == ["--whole-runs"] else main(*sys.argv[1:])
