"""``marl unity-player``: any of our environments, served to an ML-Agents trainer."""

import argparse
from functools import partial

from marl.cli.flags import plain_parser
from marl.config import resolve_env
from marl.envs.factory import make_env
from marl.unity import player


def main(argv: list[str]) -> int:
    parser = plain_parser(
        "unity-player",
        "Play Unity's side of the ML-Agents protocol, hosting an environment. "
        "The trainer chooses the seed and the number of areas.",
        "with env=NAME [env_args.KEY=VALUE ...]",
    )
    parser.add_argument("assignments", nargs="*", help=argparse.SUPPRESS)
    player.add_flags(parser)
    flags = parser.parse_intermixed_args(argv)
    assignments = [word for word in flags.assignments if word != "with"]
    return player.run(flags, lambda: partial(make_env, resolve_env(assignments)))
