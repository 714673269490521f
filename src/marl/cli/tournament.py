"""``marl play --tournament``: a table of who beats whom."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from marl.checkpoints.checkpoint import Checkpoint, find_step
from marl.core.errors import ConfigError
from marl.core.paths import shown, writing
from marl.deploy.protocol import encode
from marl.deploy.stage import Stage
from marl.deploy.tournament import Pairing, Tournament
from marl.results.tables import as_columns


def hold(flags: argparse.Namespace) -> int:
    entrants: dict[str, Checkpoint | None] = {}
    for name in flags.names:
        found = None if name == "random" else find_step(Path(name).expanduser(), flags.load_step)
        entrants[shown(found.path) if found else name] = found
    if len(entrants) < 2:
        raise ConfigError("A tournament needs two different entrants: checkpoints, or 'random'.")
    first = next(checkpoint for checkpoint in entrants.values() if checkpoint)
    stage = Stage.of(first, flags.assignments, every_team=True).seeded(flags.seed)
    pairings = []
    with stage.open_match(first.behaviours) as match, writing(flags.output, ConfigError):
        for pairing in Tournament(match, stage, entrants).play(flags.games):
            pairings.append(pairing)
            with flags.output.open("ab") as file:
                file.write(
                    encode({"env": stage.task, "seed": stage.seed, **asdict(pairing)}) + b"\n"
                )
    print(f"{_table(list(entrants), pairings)}\nThe records are in {flags.output}.")
    return 0


def _table(names: Sequence[str], pairings: Sequence[Pairing]) -> str:
    won, drawn = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for one in pairings:
        won.update({(one.home, one.away): one.won, (one.away, one.home): one.lost})
        drawn.update({(one.home, one.away): one.drawn, (one.away, one.home): one.drawn})
    rows = [("", "", *(f"against {n + 1}" for n in range(len(names))), "of the decided")]
    for number, name in enumerate(names):
        cells = [
            f"{won[name, other]}-{drawn[name, other]}-{won[other, name]}"
            if (name, other) in won
            else ""
            for other in names
        ]
        wins = sum(won[name, other] for other in names)
        decided = wins + sum(won[other, name] for other in names)
        rows.append((str(number + 1), name, *cells, f"{wins / decided:.0%}" if decided else ""))
    table = as_columns(rows, to_the_right=range(2, len(rows[0])))
    return f"Won, drawn and lost, on both sides together:\n{table}"
