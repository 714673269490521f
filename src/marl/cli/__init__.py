"""The ``marl`` command. Nothing heavy is imported until a command needs it."""

import importlib
import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext

from marl.core.errors import MarlError
from marl.core.garbage import importing, own_the_process
from marl.core.streams import forgiving_output

# name: (module with ``main(argv) -> int``, what it does). Anything else is for Sacred.
COMMANDS = {
    "sweep": ("marl.cli.sweep", "Train over a grid or a random search, times seeds."),
    "ls": ("marl.cli.ls", "List the runs under a folder."),
    "show": ("marl.cli.show", "Describe one run."),
    "plot": ("marl.cli.plot", "Draw learning curves."),
    "table": ("marl.cli.table", "Tabulate scores for a paper."),
    "report": ("marl.cli.report", "Compare runs in one HTML file."),
    "watch": ("marl.cli.watch", "Watch a checkpoint play, or record it."),
    "export": ("marl.cli.export", "Write a checkpoint as ONNX, for Unity."),
    "serve": ("marl.cli.serve", "Serve a policy over HTTP."),
    "play": ("marl.cli.play", "Referee games between policies."),
    "record": ("marl.cli.record", "Record a checkpoint or a scripted team to .demo files."),
    "demos": ("marl.cli.demos", "Describe a .demo file, or a folder of them."),
    "check-env": ("marl.cli.check_env", "Play an environment at random and report its faults."),
    "unity-player": ("marl.cli.unity_player", "Serve an environment as a Unity player."),
}
_LONG_RUNNING = ("marl.cli.train", "marl.cli.sweep")
EXIT_ERROR = 1
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        own_the_process()
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name that the console lacks must not end a run
            stream.reconfigure(errors="backslashreplace")
    module = COMMANDS[words.pop(0)][0] if words and words[0] in COMMANDS else "marl.cli.train"
    # Where the output is a command's product, a failure to write it must show.
    with forgiving_output() if module in _LONG_RUNNING else nullcontext():
        try:
            with importing():
                command = importlib.import_module(module)
            return int(command.main(words))
        except MarlError as error:
            if {"-d", "--debug"} & {*words}:
                raise
            print(f"Error: {error}", file=sys.stderr)
            return EXIT_ERROR
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return EXIT_INTERRUPTED
