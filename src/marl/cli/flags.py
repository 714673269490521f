"""Flags that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any, Literal


def plain_parser(command: str, description: str, usage: str = "") -> argparse.ArgumentParser:
    line = f"%(prog)s {usage} [options]" if usage else None
    return argparse.ArgumentParser(f"marl {command}", line, description, allow_abbrev=False)


def make_parser(command: str, usage: str, description: str) -> argparse.ArgumentParser:
    """A parser that already has ``--load-step``."""
    parser = plain_parser(command, description, usage)
    parser.add_argument(
        "--load-step",
        type=_load_step,
        default=0,
        metavar="STEP",
        help="of a run's checkpoints: latest (the default), best, or the nearest to this step",
    )
    return parser


def add_option(
    parser: argparse.ArgumentParser, usage: str, kind: Callable[[str], Any], default: Any, what: str
) -> None:
    """``usage`` is like ``--games N``. The help ends with the default."""
    flag, metavar = usage.split()
    text = f"{what} (default: %(default)s)"
    parser.add_argument(flag, type=kind, default=default, metavar=metavar, help=text)


def parse_with_settings(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Adds ``names``, the words before ``with``, and ``assignments``, the words after it."""
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    flags = parser.parse_intermixed_args(argv)
    at = flags.words.index("with") if "with" in flags.words else len(flags.words)
    flags.names, flags.assignments = flags.words[:at], flags.words[at + 1 :]
    if (step := take_setting(flags.assignments, "load_step")) is not None:  # as in training
        flags.load_step = parser.parse_args([f"--load-step={step}"]).load_step
    return flags


def take_setting(assignments: list[str], key: str) -> str | None:
    """Removes every ``key=value`` from ``assignments``, and returns the last value."""
    values = [word.partition("=")[2] for word in assignments if word.startswith(f"{key}=")]
    assignments[:] = [word for word in assignments if not word.startswith(f"{key}=")]
    return values[-1] if values else None


def within(kind: type, least: float, most: float) -> Callable[[str], Any]:
    """An argparse type: a number of ``kind`` from ``least`` to ``most``."""

    def number(text: str) -> Any:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least:,} to {most:,}")
        return value

    return number


def _load_step(text: str) -> int | Literal["best"]:
    if text == "best":
        return "best"
    if text != "latest" and not text.isdecimal():
        raise argparse.ArgumentTypeError("must be latest, best or a step")
    return 0 if text == "latest" else int(text)
