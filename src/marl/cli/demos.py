"""``marl demos``: what a recording holds."""

import json
from pathlib import Path

from marl.cli.flags import plain_parser
from marl.core.specs import EnvSpec
from marl.unity.demos.summary import summarise


def main(argv: list[str]) -> int:
    parser = plain_parser("demos", "Describe a recording in ML-Agents' .demo format.", "FILE")
    parser.add_argument("path", type=Path, metavar="FILE", help="a .demo file, or a folder of them")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    flags = parser.parse_args(argv)
    summary = summarise(flags.path.expanduser())
    if flags.json:
        print(json.dumps(summary, indent=2))
        return 0
    mean = summary["return_mean"]
    summary |= {
        "behaviours": repr(summary["behaviours"])[1:-1],  # a file must not steer the terminal
        "spec": EnvSpec.from_dict(summary["spec"] | {"state": ()}),
        "return_mean": "none" if mean is None else f"{mean:.6g}",
    }
    for name, value in summary.items():
        print(f"{name:12} {value}")
    return 0
