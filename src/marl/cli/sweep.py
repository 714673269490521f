"""``marl sweep``: many runs, over settings and seeds."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from marl import cli
from marl.cli import EXIT_ERROR
from marl.cli.flags import parse_with_settings, plain_parser, within
from marl.cli.program import program_words
from marl.config.sources import COMMAND_LINE, Entry, Raw, from_assignments, from_file
from marl.core.cores import given_cores
from marl.core.errors import ConfigError
from marl.core.paths import command_line, shown
from marl.results.tables import as_columns
from marl.runners.cluster import connected
from marl.sweeps.conduct import conduct, failures
from marl.sweeps.plan import plan
from marl.sweeps.pool import LocalPool, Pool
from marl.sweeps.process import TRIAL_FLAG, run_trial
from marl.sweeps.ray_pool import RayPool
from marl.sweeps.resources import visible_gpus
from marl.sweeps.search import MAX_TRIALS, Search
from marl.sweeps.trial import Trial, TrialFolder

DESCRIPTION = """Train once for each combination of settings and each seed. Run the same command
again to skip the finished trials and resume the rest. For example: marl sweep with env=skirmish
--grid config=iql,vdn,qmix --seeds 3"""


def main(argv: list[str]) -> int:
    if argv[:1] == [TRIAL_FLAG]:  # how Ray starts each trial
        return run_trial(TrialFolder(Path(argv[1])), int(argv[2]), train_trial)

    flags = parse_with_settings(_parser(), argv)
    if flags.cores and flags.ray_address:
        raise ConfigError("--cores is for this machine. On a cluster, use --cores-per-trial.")
    planned = plan(_search(flags))
    for notice in planned.notices:
        print(notice, file=sys.stderr)
    trials = planned.trials
    if flags.index is not None:
        if flags.index >= len(trials):
            raise ConfigError(f"--index must be from 0 to {len(trials) - 1} in this sweep.")
        trials = [trials[flags.index]]
    if flags.dry_run:
        rows = [(str(t.index), t.folder.state(), t.title, shown(t.folder.path)) for t in trials]
        print(as_columns([("index", "state", "trial", "folder"), *rows], to_the_right=[0]))
        return 0
    return conclude(trials, conduct(trials, partial(_pool, flags), flags.cores_per_trial))


def train_trial(words: list[str], flags: Sequence[str] = ()) -> int:
    return cli.main([*flags, *words])


def _parser() -> argparse.ArgumentParser:
    parser = plain_parser("sweep", DESCRIPTION, "[FILE] [with key=value ...]")
    add = parser.add_argument_group("what to try, over what FILE says").add_argument
    add("--grid", action="append", default=[], metavar="KEY=A,B", help="try each of these values")
    add(
        "--random",
        action="append",
        default=[],
        metavar="KEY=FROM",
        help="draw from A,B,... or uniform(LOW,HIGH), loguniform(LOW,HIGH), integer(LOW,HIGH)",
    )
    add("--samples", metavar="N", help="how many times to draw")
    add("--seeds", metavar="N", help="run everything with the seeds 1 to N (default: 1)")

    add, cores = parser.add_argument_group("how to run it").add_argument, within(int, 1, 65_536)
    add("--dry-run", action="store_true", help="only list the trials, and the state of each")
    add("--index", type=within(int, 0, MAX_TRIALS), metavar="N", help="only trial N, from 0")
    add("--cores", type=cores, metavar="N", help="of this machine (default: all it was given)")
    add("--cores-per-trial", type=cores, metavar="N", help="set aside at least so many for each")
    add("--ray", action="store_true", help="run the trials on Ray, started on this machine")
    add("--ray-address", metavar="ADDRESS", help="run the trials on this Ray cluster")
    return parser


def _search(flags: argparse.Namespace) -> Search:
    words = [*flags.names, *flags.assignments]
    if stray := next((name for name in flags.names if "=" in name and not Path(name).exists()), ""):
        raise ConfigError(f"Put '{stray}' after the word 'with', or after a --grid of its own.")
    if len(flags.names) > 1 or not (words or flags.grid or flags.random):
        raise ConfigError("Give one YAML file, or settings after 'with', or both. See --help.")
    typed = {f"with.{key}": entry for key, entry in from_assignments(flags.assignments).items()}
    for section in ("grid", "random"):
        for word in getattr(flags, section):
            key, equals, text = (piece.strip() for piece in word.partition("="))
            if not (key and equals) or f"{section}.{key}" in typed:
                raise ConfigError(f"--{section} takes KEY=VALUES, once for each key, not '{word}'.")
            typed[f"{section}.{key}"] = Entry(Raw(text), COMMAND_LINE)
    for name in ("samples", "seeds"):
        if (count := getattr(flags, name)) is not None:
            typed[name] = Entry(Raw(count), COMMAND_LINE)
    search = Search()
    for source in (*(from_file(Path(name).expanduser()) for name in flags.names), typed):
        search.add(source)
    return search


def _pool(flags: argparse.Namespace, cleanup: ExitStack) -> Pool:
    cores = flags.cores or given_cores()
    if flags.ray or flags.ray_address:
        return RayPool(cleanup.enter_context(connected(flags.ray_address, num_cpus=cores)))
    return LocalPool(cores, visible_gpus(), train_trial)


def conclude(trials: list[Trial], failed: dict[Trial, str]) -> int:
    print(f"\nFinished: {len(trials) - len(failed)} of {len(trials)}.", flush=True)
    if len(failed) < len(trials):
        folder = Path(os.path.commonpath([trial.folder.path.parent for trial in trials]))
        print(f"See the curves:\n  {command_line([*program_words(), 'plot', shown(folder)])}")
    sys.stdout.flush()
    print(failures(failed), end="", file=sys.stderr)
    return EXIT_ERROR if failed else 0
