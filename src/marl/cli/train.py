"""``marl with config=... env=...``: resolve the configuration, then run it under Sacred."""

import logging
import pdb
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from docopt import DocoptExit, docopt
from sacred.arg_parser import format_usage

from marl.cli import COMMANDS, EXIT_ERROR
from marl.cli.flags import take_setting
from marl.cli.program import program_words
from marl.cli.sacred_flags import check_flags
from marl.compat.pymarl_models import saved_config
from marl.config import Config, resolve, scene_defaults
from marl.config.pymarl import split_flags
from marl.config.sources import from_assignments
from marl.core.backend import compile_ahead
from marl.core.errors import ConfigError, MarlError, nearest
from marl.core.garbage import importing
from marl.experiment.record import Recording

DESCRIPTION = """Train or evaluate a team of agents:

  {program} with config=qmix env=unity [key=value ...] [env_args.key=value ...]
  {program} with config=qmix env=unity seeds=1,2,3
  {program} with checkpoint_path=results/models/<token> evaluate=True
  {program} --config=qmix --env-config=gymma with env_args.key=...   (as in PyMARL)

Other commands, each with a --help of its own:
{commands}"""


def main(argv: list[str]) -> int:
    logging.basicConfig(format="%(message)s", level=logging.WARNING, stream=_Stderr())
    recording = Recording(program_words())
    experiment = recording.experiment
    others = "\n".join(f"  {name:<14}{summary}" for name, (_, summary) in COMMANDS.items())
    experiment.doc = DESCRIPTION.format(program=" ".join(program_words()), commands=others)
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
    if "seeds" in (given := from_assignments(words)):
        from marl.cli.seeds import train_seeds

        return train_seeds(given, command, options)
    with importing():  # this imports torch
        if command == "train" and not {"backend", "evaluate"} & given.keys():
            compile_ahead()  # a guess, as knowing would take that import's time
        config = resolve(words, saved_config)
    if command == "print_config":
        print(*config.notices, sep="\n", end="\n" * bool(config.notices))
    if command == "print_config" and (keys := scene_defaults.open_keys(config)):
        print(f"A run may choose others for these, once it has seen the scene: {', '.join(keys)}.")
    return _run(recording, config, command, options)


class _Stderr:
    """Whatever ``sys.stderr`` is now. Sacred replaces it, to copy it into the run's log."""

    def write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)


def _run(recording: Recording, config: Config, command: str, options: dict[str, Any]) -> int:
    if level := options["--loglevel"]:
        logging.getLogger("sacred").setLevel(int(level) if level.isdigit() else level)
    # A cluster's SIGTERM must unwind like Ctrl-C, so that players are closed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run = recording.run(config, command, options)
        if run.queue_only:
            print(f"Queued as run {run._id}. To start it, give its config.json after 'with'.")
    except MarlError:
        raise
    except Exception:
        if options["--debug"]:
            raise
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
