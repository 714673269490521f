"""``marl with config=... env=...``: resolve the configuration, then run it under Sacred."""

import errno
import logging
import pdb
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from docopt import DocoptExit, docopt
from sacred import SETTINGS, Experiment
from sacred.arg_parser import format_usage

import marl
from marl.checkpoints.checkpoint import find_checkpoint
from marl.cli import COMMANDS, EXIT_ERROR
from marl.cli.flags import take_setting
from marl.cli.observer import RunFolderObserver, mongo_observer, take_turns
from marl.cli.program import program_words
from marl.cli.sacred_flags import check_flags
from marl.compat.pymarl_models import find_pymarl_models, saved_config
from marl.config import Config, resolve, scene_defaults
from marl.config.pymarl import split_flags
from marl.core.errors import ConfigError, MarlError, nearest
from marl.experiment.folders import RunFolders, require_writable
from marl.experiment.logger import SacredSink
from marl.experiment.provenance import record_code

DESCRIPTION = """Train or evaluate a team of agents:

  {program} with config=qmix env=unity [key=value ...] [env_args.key=value ...]
  {program} with checkpoint_path=results/models/<token> evaluate=True
  {program} --config=qmix --env-config=gymma with env_args.key=...   (as in PyMARL)

Other commands, each with a --help of its own:
{commands}"""
_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EFBIG)


def main(argv: list[str]) -> int:
    SETTINGS.CAPTURE_MODE = "sys"  # "fd" pipes the output through other processes, and is flaky
    experiment = _experiment(lambda run: _train(config, run))
    commands, flags = dict(experiment.gather_commands()), experiment.all_cli_options
    usage = format_usage(Path(program_words()[-1]).name, experiment.doc, commands, flags)
    grammar = experiment.get_usage("marl")[2]
    words, chosen = split_flags(argv)
    try:
        options = docopt(grammar, words, default_help=False)
    except DocoptExit:
        raise ConfigError(_misuse(argv)) from None
    if not argv or options["help"] or options["--help"]:
        print(usage)
        return 0
    command = options["COMMAND"] or "train"
    if "=" in command:
        raise ConfigError(_misuse(argv))
    if command not in commands:
        raise ConfigError(
            f"'{command}' is not a command.{nearest(command, [*commands, *COMMANDS])}"
        )

    options["UPDATE"] = [*chosen, *options["UPDATE"]]  # Sacred records them, for `marl show`
    check_flags(options)
    words = list(options["UPDATE"])
    if command == "save_config" and (file := take_setting(words, "config_filename")):
        experiment.add_config(config_filename=file)
    config = resolve(words, saved_config)
    experiment.path = config.settings.name
    is_for_later = command == "save_config" or options["--queue"]
    experiment.add_config(scene_defaults.as_asked(config) if is_for_later else config.values)
    if command == "print_config" and (keys := scene_defaults.open_keys(config)):
        print(f"A run may choose others for these, once it has seen the scene: {', '.join(keys)}.")
    if command == "train":
        results = config.settings.local_results_path
        if address := options["--mongo_db"]:
            experiment.observers.append(mongo_observer(address, results))
        require_writable(results)
        folders = [results / "sacred", *map(Path, filter(None, [options["--file_storage"]]))]
        experiment.observers += map(RunFolderObserver, {f.resolve(): f for f in folders}.values())
    handled = dict.fromkeys(["--mongo_db", "--file_storage"])
    meta = _meta(config)
    meta["marl"] |= record_code(experiment, config)
    return _run(experiment, command, options | handled, meta)


class _Stderr:
    """Whatever ``sys.stderr`` is now. Sacred replaces it, to copy it into the run's log."""

    def write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)


def _experiment(main_function: Callable[[Any], float]) -> Experiment:
    experiment: Any
    try:
        experiment = Experiment("marl")
    except Exception:  # no git, no commit yet, another user's clone: none may stop a run
        experiment = Experiment("marl", save_git_info=False)
    commands = "\n".join(f"  {name:<14}{summary}" for name, (_, summary) in COMMANDS.items())
    experiment.doc = DESCRIPTION.format(program=" ".join(program_words()), commands=commands)

    # Sacred's own lines, such as "Started" and "Failed after", show only if -l asks for them.
    logging.basicConfig(format="%(message)s", level=logging.WARNING, stream=_Stderr())
    experiment.logger = logger = logging.getLogger("sacred")

    @experiment.main
    def train(_run: Any) -> float:
        """Train, or with evaluate=True only test. This is the default."""
        if not logger.isEnabledFor(logging.INFO):
            _run.run_logger.addFilter(lambda record: " after %s" not in str(record.msg))
        return main_function(_run)

    return experiment


def _train(config: Config, run: Any) -> float:
    from marl.experiment.run import execute  # imports torch

    folders = RunFolders.claim(config.settings)
    run.info["token"] = folders.token
    sink = SacredSink(run)
    sink.flush()  # however soon it is killed, the run names its model folder
    return execute(config, folders, [sink], program_words())["test_return_mean"]


def _meta(config: Config) -> dict[str, Any]:
    """What ``marl.results`` can't tell from the settings. Sacred writes it as the run starts."""
    settings = config.settings
    meta: dict[str, Any] = {"version": marl.__version__, "task": settings.task}
    if path := settings.checkpoint_path:
        step = settings.load_step
        meta["checkpoint_step"] = (
            find_pymarl_models(path, step) or find_checkpoint(path, step)
        ).t_env
    return {"marl": meta}


def _run(
    experiment: Experiment, command: str, options: dict[str, Any], meta: dict[str, Any]
) -> int:
    if level := options["--loglevel"]:
        logging.getLogger("sacred").setLevel(int(level) if level.isdigit() else level)
    # A cluster's SIGTERM must unwind like Ctrl-C, so that players are closed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run = experiment._create_run(command, options=options, meta_info=meta)
        take_turns(run)
        run()
        if run.queue_only:
            print(f"Queued as run {run._id}. To start it, give its config.json after 'with'.")
    except MarlError:
        raise
    except Exception as error:
        if options["--debug"]:
            raise
        if isinstance(error, OSError) and error.errno in _OF_THE_DISK:
            raise MarlError(
                f"Can't use {error.filename or 'the disk'}: {error.strerror}."
            ) from error
        traceback.print_exc()
        if options["--pdb"]:
            pdb.post_mortem()
        return EXIT_ERROR
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _misuse(argv: list[str]) -> str:
    return (
        f"Can't make sense of: {' '.join(argv)}\nSettings follow the word 'with', as in: "
        f"{' '.join(program_words())} with config=qmix env=unity. See --help for the flags."
    )
