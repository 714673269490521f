"""What ``ls``, ``show``, ``plot``, ``table`` and ``report`` have in common."""

import argparse
import math
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from marl.cli.flags import add_option, plain_parser
from marl.config.sources import user_path
from marl.core.errors import MarlError, nearest
from marl.core.paths import writing
from marl.core.streams import silence
from marl.core.words import counted
from marl.results.files import number
from marl.results.groups import Grouping, group_trials
from marl.results.labels import Labels
from marl.results.listing import list_runs, select
from marl.results.published import Published, read_published
from marl.results.runs import TEST_RETURN, Logged, Run, find_runs
from marl.results.tables import printable
from marl.results.trials import join_resumed


def add_folders(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="*",
        default=["results"],
        metavar="DIR",
        help="searched for runs at any depth (default: results)",
    )


def choosing_parser(command: str, description: str) -> argparse.ArgumentParser:
    """With the arguments that choose runs and a statistic."""
    parser = plain_parser(command, description)
    add_folders(parser)
    parser.add_argument(
        "-w",
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="keep the runs that meet it, such as algorithm=qmix,vdn or 'lr<1e-3'; may be repeated",
    )
    add_option(parser, "--metric NAME", str, TEST_RETURN, "the statistic")
    return parser


def comparing_parser(command: str, description: str) -> argparse.ArgumentParser:
    """With the arguments that also group the runs."""
    parser = choosing_parser(command, description)
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="KEY",
        help="pool runs as seeds although this setting differs; may hold * and be repeated",
    )
    parser.add_argument(
        "--until",
        type=_step,
        default=math.inf,
        metavar="STEP",
        help="treat every run as if it had ended at this step",
    )
    return parser


def paper_parser(command: str, description: str) -> argparse.ArgumentParser:
    """With the arguments that a paper's tables and figures share."""
    parser = comparing_parser(command, description)
    parser.add_argument(
        "--labels",
        type=user_path,
        metavar="FILE",
        help="your names and order for tasks and methods: a CSV file of name,label,colour",
    )
    parser.add_argument(
        "--published",
        action="append",
        type=user_path,
        default=[],
        metavar="FILE",
        help="scores to show beside yours: a CSV file of task,method,score,source; may be repeated",
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="take the IQM over tasks of the scores as they are, as suits win rates",
    )
    return parser


def _step(word: str) -> float:
    if not number(word) >= 0:
        raise argparse.ArgumentTypeError(f"'{word}' is not a number of steps")
    return float(word)


def require_runs(folders: Sequence[str]) -> list[Run]:
    if not (runs := find_runs(folders)):
        raise MarlError(f"There are no Sacred runs under {' or '.join(folders)}.")
    return runs


def require_metric(runs: Sequence[Run], metric: str) -> None:
    if not any(run.curves([metric]) for run in runs):
        known = sorted({name for run in runs for name in Logged(run.path).names()})
        have = f"{nearest(metric, known)} They have: {', '.join(known)}." if known else ""
        raise MarlError(printable(f"None of these runs has logged '{metric}'.{have}"))


def chosen_groups(flags: argparse.Namespace) -> tuple[Grouping, list[Run]]:
    """The groups and the runs that meet the conditions; a resumed run does so by its last part."""
    runs = require_runs(flags.folders)
    chosen = [row.run for row in select(list_runs(runs, flags.metric), flags.where)]
    wanted = set(chosen)
    trials = [trial for trial in join_resumed(runs) if trial.last in wanted]
    if not trials:
        raise MarlError(
            f"Of {counted(len(runs), 'run')}, none is a training run that meets the conditions."
        )
    require_metric([part for trial in trials for part in trial.parts], flags.metric)
    ignore = [*flags.ignore, *(["t_max"] if math.isfinite(flags.until) else [])]
    return group_trials(trials, ignore), chosen


def labelled_groups(flags: argparse.Namespace) -> tuple[Grouping, Labels, list[Published]]:
    """The chosen groups and the published scores, under the user's labels."""
    for path in filter(None, (flags.labels, *flags.published)):
        if any(path.resolve() == output.resolve() for output in flags.output or ()):
            raise MarlError(f"{path} is one of the inputs. Write to another file.")
    # These first, since reading the runs may take long.
    notes: list[str] = []
    labels = Labels.read(flags.labels) if flags.labels else Labels()
    published = [p for path in flags.published for p in read_published(path, flags.metric, notes)]
    grouping, _ = chosen_groups(flags)
    grouping.notes += notes
    return grouping, labels, labels.apply(grouping, published, flags.metric)


def add_output(parser: argparse.ArgumentParser, suffixes: Collection[str], what: str) -> None:
    def parse(word: str) -> Path:
        path = user_path(word)
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{word} must end in one of {', '.join(suffixes)}")
        return path

    parser.add_argument(
        "-o",
        "--output",
        action="append",
        type=parse,
        metavar="FILE",
        help=f"{what}; may be repeated",
    )


def write(path: Path, content: bytes) -> None:
    with writing(path):
        path.write_bytes(content)
    print(f"Wrote {path}")


def warn(notes: Sequence[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"Note: {printable(note)}", file=sys.stderr)


def emit(output: str) -> None:
    """Print; a reader that has seen enough, such as ``head``, is no error."""
    try:
        print(output, flush=True)
    except BrokenPipeError:
        silence(sys.stdout)
