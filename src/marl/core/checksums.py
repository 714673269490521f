"""Telling our files as they were shipped from those that a user has edited or added.

Git can't: a wheel or a copy has none, and an edit may have been committed. So a list of
checksums ships with the source. ``make checksums`` runs this module to print it afresh.
"""

import hashlib
import json
from functools import cache
from importlib.resources import files
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def checksum(content: bytes) -> str:
    """The same whichever line ends git has checked out."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def our_files() -> dict[str, Path]:
    """By names such as ``nets/agents.py`` and ``presets/algs/qmix.yaml``."""
    presets = Path(str(files("marl.presets")))
    named = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}
    named.pop("presets/__init__.py", None)  # only a wheel has it there
    named |= {f"presets/{f.relative_to(presets).as_posix()}": f for f in presets.rglob("*.yaml")}
    # Editors leave hidden copies and locks, such as .ipynb_checkpoints/ and .#agents.py.
    return {name: named[name] for name in sorted(named) if "/." not in f"/{name}"}


@cache
def as_shipped() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_suffix(".json").read_bytes()))


if __name__ == "__main__":
    found = {name: checksum(file.read_bytes()) for name, file in our_files().items()}
    print(json.dumps(found, indent=0))
