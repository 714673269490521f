"""The program that ``env=unity`` starts when it has no build: a player that hosts skirmish."""

import argparse
import os
import sys

from marl.core.catalog import ENVIRONMENTS
from marl.core.settings import Part
from marl.unity import player


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("map_name")
    player.add_flags(parser)
    parser.set_defaults(behaviour="Skirmish")
    flags = parser.parse_args()
    return player.run(
        flags, lambda: Part.named(ENVIRONMENTS, "skirmish", map_name=flags.map_name).build
    )


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # the trainer is waiting, and unloading numba takes half a second
