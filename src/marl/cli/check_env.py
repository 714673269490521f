"""``marl check-env with env=...``: play an environment at random and report its faults."""

import argparse
from collections.abc import Iterator

import numpy as np

from marl.config import resolve_env
from marl.core.words import counted
from marl.envs.check import Report, check_env
from marl.envs.contract import EnvContext
from marl.envs.factory import make_env

_COPIES = 2  # the fewest that can disturb each other


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="marl check-env",
        usage="%(prog)s [--seconds N] with env=NAME [env_args.key=value ...]",
        description="Play an environment at random and report its faults. Exits with 1 on a fault.",
    )
    parser.add_argument("assignments", nargs="*", help="the environment, as for training")
    parser.add_argument(
        "--seconds", type=_positive, default=3.0, metavar="N", help="how long to play (default: 3)"
    )
    options = parser.parse_intermixed_args(argv)
    part = resolve_env(word for word in options.assignments if word != "with")
    if banner := part.settings.banner():
        print(banner)
    # Only a replay needs a second copy, and the Unity editor has none to give.
    n_copies = _COPIES if getattr(part.factory, "can_replay", True) else 1
    with make_env(part, EnvContext(n_copies)) as env:
        print(f"{part.settings.task() or part.name}: {env.spec}", flush=True)
        report = check_env(env, seconds=options.seconds)
    print(*_lines(report), sep="\n")
    return 1 if report.faults else 0


def _positive(text: str) -> float:
    if not 0 < (number := float(text)) < np.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return number


def _lines(report: Report) -> Iterator[str]:
    if report.steps:
        yield f"{counted(report.steps, 'step')} at {report.steps / report.seconds:,.0f} steps/s"
    if n_episodes := len(report.lengths):
        yield (
            f"{counted(n_episodes, 'episode')}, {report.n_truncated / n_episodes:.0%} truncated: "
            f"mean length {np.mean(report.lengths):.1f}, mean return {np.mean(report.returns):.3g}"
        )
    if report.info_keys:
        yield f"Logged from info: {', '.join(sorted(report.info_keys))}"
    yield from (f"Warning: {message}" for message in report.warnings.values())
    yield from (f"Fault: {message}" for message in report.faults.values())
    if not report.faults:
        yield "No faults found."
