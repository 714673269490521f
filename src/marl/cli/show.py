"""``marl show``: one run, its checkpoints and the command that repeats it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from marl.checkpoints.checkpoint import best_of, readable, step_folders
from marl.cli import browsing
from marl.cli.flags import plain_parser
from marl.cli.program import program_words
from marl.core.errors import MarlError, nearest
from marl.core.paths import command_line, shown
from marl.results.differences import assignments, text, variant_keys
from marl.results.files import mapping
from marl.results.listing import Row, duration, list_runs
from marl.results.runs import Run, find_runs
from marl.results.tables import as_columns, brief, printable


def main(argv: list[str]) -> int:
    parser = plain_parser(
        "show", "Describe one run: its statistics, checkpoints, settings and command."
    )
    parser.add_argument("id", metavar="ID", help="as marl ls prints it; or its token or its folder")
    browsing.add_folders(parser)
    flags = parser.parse_args(argv)

    row = _find(flags.id, flags.folders)
    sections = {
        f"Run {printable(row.run.id)}": _overview(row),
        "Failure": _failure(row.run),
        "Statistics": _statistics(row.run),
        "Settings": as_columns([(key, text(value)) for key, value in row.run.settings.items()]),
        "Your files, and their copies": _own_files(row.run),
        "Checkpoints": _checkpoints(row.run),
        "Commands": "\n".join(f"{what}:\n  {printable(how)}" for what, how in _commands(row.run)),
    }
    indented = {title: body.replace("\n", "\n  ") for title, body in sections.items() if body}
    browsing.emit("\n\n".join(f"{title}\n  {body}" for title, body in indented.items()))
    return 0


def _find(name: str, folders: Sequence[str]) -> Row:
    if (Path(name) / "run.json").is_file():  # its neighbours may hold the run that it resumes
        path = Path(name).resolve()
        rows = [row for row in list_runs(find_runs([path.parent])) if row.run.path == path]
        if rows:
            return rows[0]
    rows = list_runs(browsing.require_runs(folders))
    found = (
        [row for row in rows if row.run.id == name]
        or [row for row in rows if row.run.id.endswith(f"/{name}")]
        or [row for row in rows if row.run.token == name]
    )
    if len(found) == 1:
        return found[0]
    if found:
        ids = ", ".join(row.run.id for row in found[:10])
        raise MarlError(f"'{name}' could be any of {len(found)} runs, such as {ids}.")
    hint = nearest(name, [row.run.id for row in rows])
    raise MarlError(f"There is no run '{name}' under {' or '.join(folders)}.{hint}")


def _overview(row: Row) -> str:
    run = row.run
    facts = {
        **{key: row[key] for key in ("status", "algorithm")},
        "variant": assignments(run.settings, variant_keys(run.settings)) or None,
        **{key: row[key] for key in ("task", "seed", "library")},
        "steps": row["steps"] and f"{row['steps']:,}",
        **{key: row[key] for key in ("resumes", "evaluates", "started")},
        "time": row["seconds"] and duration(row["seconds"]),
        "host": mapping(run.record.get("host")).get("hostname"),
        "folder": shown(run.path),
        "token": run.token,
    }
    return as_columns([(name, text(fact)) for name, fact in facts.items() if fact is not None])


def _failure(run: Run) -> str:
    trace = run.record.get("fail_trace")
    lines = "".join(map(str, trace)).splitlines() if isinstance(trace, list) else []
    return "\n".join(map(printable, lines[-12:]))


def _own_files(run: Run) -> str:
    """The user's modules and settings files, and those of ours that were edited."""
    experiment = mapping(run.record.get("experiment"))
    table = []
    with suppress(KeyError, TypeError, ValueError):  # an earlier release's record, or a damaged one
        copies = dict(experiment["sources"])
        for name in run.own_meta["files"]:
            file = Path(os.path.normpath(Path(experiment["base_dir"], name)))
            copy = run.path.parent / copies[name]
            table.append((shown(file), shown(copy) if copy.is_file() else "-"))
    return as_columns(table)


def _statistics(run: Run) -> str:
    table = [("name", "latest", "at step", "lowest", "highest")]
    for name, points in run.curves().items():
        values = [point.value for point in points if point.value == point.value]
        extremes = brief(min(values, default=None)), brief(max(values, default=None))
        table.append((name, brief(points[-1].value), f"{points[-1].step:,.0f}", *extremes))
    return as_columns(table, to_the_right=range(1, 5)) if table[1:] else ""


def _model_folder(run: Run) -> Path | None:
    """Beside the ``sacred`` folder, wherever that has been moved; or else where it was saved."""
    if not run.token:
        return None
    roots = [*run.path.parents, Path(str(run.settings.get("local_results_path", "results")))]
    return next(filter(Path.is_dir, (root / "models" / run.token for root in roots)), None)


def _checkpoints(run: Run) -> str:
    models = _model_folder(run)
    if not models or not (folders := step_folders(models)):
        return "None were found."
    sound = {one.path: one for one in readable(models)} if run.library == "marl" else {}
    best = best_of(list(sound.values()))
    table = [("step", "test return", "")]
    for folder in folders:
        checkpoint = sound.get(folder)
        remarks = {
            "best": checkpoint and checkpoint is best,
            "with the buffer": checkpoint and checkpoint.file("experience").exists(),
            "unreadable": run.library == "marl" and not checkpoint,
        }
        said = ", ".join(remark for remark, holds in remarks.items() if holds)
        table.append((f"{int(folder.name):,}", brief(checkpoint and checkpoint.test_return), said))
    return f"{printable(shown(models))}\n{as_columns(table, to_the_right=(0, 1))}"


def _commands(run: Run) -> Iterator[tuple[str, str]]:
    typed = mapping(run.meta.get("options")).get("UPDATE")
    words = [str(word) for word in typed] if isinstance(typed, list) else []
    if "seed" in run.settings and not any(word.startswith("seed=") for word in words):
        words.append(f"seed={run.settings['seed']}")
    if run.library != "marl":  # it takes the presets' names off the command line, unrecorded
        presets = f"--config={run.algorithm}", f"--env-config={run.settings.get('env')}"
        yield "Repeat it", command_line(["python", "src/main.py", *presets, "with", *words])
        return

    start = [*program_words(), "with"]
    if typed:
        yield "Repeat it, with today's presets", command_line([*start, *words])
    # A bare word with "=" in it would be read as a setting.
    if "=" not in (saved := shown(run.path / "config.json")):
        yield "Repeat it, with every setting as it was", command_line([*start, saved])
    if (models := _model_folder(run)) and step_folders(models):
        start.append(f"checkpoint_path={shown(models)}")
        if (results := shown(models.parents[1])) != "results":
            start.append(f"local_results_path={results}")
        if run.status not in ("completed", "running"):
            yield "Resume it", command_line(start)
        yield "Evaluate it", command_line([*start, "evaluate=True"])
