"""Train or evaluate a team: ``python main.py with config=qmix env=unity``."""

import sys

from marl.cli import main

if __name__ == "__main__":
    sys.exit(main())
