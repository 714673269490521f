"""``marl play``: a referee for games between policies."""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import BinaryIO

from marl.checkpoints.checkpoint import Checkpoint, find_checkpoint
from marl.cli.flags import add_option, make_parser, parse_with_settings, take_setting, within
from marl.config import resolve_env
from marl.core.errors import ConfigError
from marl.core.paths import shown, writing
from marl.deploy.client import RemotePlayer, read_token
from marl.deploy.games import TeamGame
from marl.deploy.players import TrainedPlayer, local_player
from marl.deploy.protocol import Player, encode
from marl.deploy.referee import Limits, Reason, Record, Referee
from marl.deploy.stage import Stage, require_fit
from marl.deploy.turn_based import open_turn_based

EXIT_FORFEIT = 3
_OF_THE_REFEREE = ("max_moves", "timeout", "reconnects", "retries", "token_file")


def main(argv: list[str]) -> int:
    flags = _parse(argv)
    if flags.tournament:
        from marl.cli.tournament import hold  # imports torch

        return hold(flags)
    with ExitStack() as opened:
        players, endpoints = _players(flags, opened)
        trained = [p.checkpoint for p in players.values() if isinstance(p, TrainedPlayer)]
        stage = _stage(flags, trained).seeded(flags.seed)
        if banner := getattr(stage.env.settings, "banner", lambda: None)():
            print(banner)
        game = opened.enter_context(closing(open_turn_based(stage) or TeamGame(stage)))
        for checkpoint in trained:
            require_fit(checkpoint, game.spec)
        limits = Limits(flags.max_moves, flags.reconnects, flags.retries)
        referee = Referee(game, stage, _seated(endpoints, game.seats), players, limits)
        with writing(flags.output, ConfigError):
            book = _Book(opened.enter_context(flags.output.open("ab")))
        for number in range(flags.games):
            referee.play(number, book.write)
    print(f"{book.summary()}\nThe records are in {flags.output}.")
    return EXIT_FORFEIT if any(result["at_fault"] for result in book.results) else 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = make_parser(
        "play",
        "POLICY [POLICY ...] [with env=NAME | checkpoint_path=PATH] [KEY=VALUE ...]",
        "Referee games. Give one POLICY for all seats, or one for each in order: a server's URL, "
        "a checkpoint's folder, 'random' or module:function. With no environment named, the "
        "first checkpoint's is played.",
    )
    add = partial(add_option, parser)
    count, tries = within(int, 1, 10**9), within(int, 0, 1000)
    seed, seconds = within(int, 0, 2**32 - 1), within(float, 0.001, 86_400)
    parser.add_argument(
        "--tournament",
        action="store_true",
        help="in a game of two sides, play every two checkpoints (or 'random') against each other",
    )
    games = "how many to play (default: 1; in a tournament, 32 for each pair on each side)"
    parser.add_argument("--games", type=count, metavar="N", help=games)
    add("--output FILE", Path, Path("games.jsonl"), "gains a JSON line per game")
    parser.add_argument("--seed", type=seed, help="(default: the checkpoint's, or 0)")
    add("--max-moves N", count, Limits.max_moves, "end a game after this many steps")
    add("--timeout SECONDS", seconds, 10.0, "for each of a server's replies")
    add("--reconnects N", tries, Limits.reconnects, "further attempts at a move that got no reply")
    add("--retries N", tries, Limits.retries, "further attempts after an illegal move")
    parser.add_argument(
        "--token-file",
        nargs=2,
        action="append",
        default=[],
        metavar=("URL", "FILE"),
        help="the token for one server; may be repeated",
    )
    flags = parse_with_settings(parser, argv)
    if not flags.names:
        parser.error("name at least one POLICY")
    flags.games = flags.games or (32 if flags.tournament else 1)
    for name in _OF_THE_REFEREE if flags.tournament else ():
        if getattr(flags, name) != parser.get_default(name):
            parser.error(f"--{name.replace('_', '-')} has no effect in a tournament")
    return flags


def _players(flags: argparse.Namespace, opened: ExitStack) -> tuple[dict[str, Player], list[str]]:
    """The players by the name that records give them, and that name for each POLICY."""
    tokens = {url: read_token(Path(file)) for url, file in flags.token_file}
    players: dict[str, Player] = {}
    endpoints: dict[str, str] = {}
    for name in dict.fromkeys(flags.names):
        player: Player
        if name.startswith(("http://", "https://")):
            remote = RemotePlayer(name, flags.timeout, tokens.pop(name, None))
            player = opened.enter_context(closing(remote))
        else:
            player = local_player(name, flags.load_step)
        endpoints[name] = (
            shown(player.checkpoint.path) if isinstance(player, TrainedPlayer) else name
        )
        players[endpoints[name]] = player
    if tokens:
        raise ConfigError(f"--token-file names {next(iter(tokens))}, which is not playing.")
    return players, [endpoints[name] for name in flags.names]


def _stage(flags: argparse.Namespace, trained: list[Checkpoint]) -> Stage:
    if path := take_setting(flags.assignments, "checkpoint_path"):
        trained = [find_checkpoint(Path(path).expanduser(), flags.load_step)]
    if trained:
        return Stage.of(trained[0], flags.assignments)
    if not flags.assignments:
        raise ConfigError("Say what to play: add 'with env=NAME' or 'with checkpoint_path=PATH'.")
    return Stage(resolve_env(flags.assignments))


def _seated(endpoints: list[str], seats: Sequence[str]) -> list[str]:
    if len(endpoints) not in (1, len(seats)):
        raise ConfigError(
            f"Got {len(endpoints)} policies for the seats {', '.join(seats)}. "
            "Give one for all, or one for each."
        )
    return endpoints * (len(seats) // len(endpoints))


class _Book:
    """Writes each record as its game ends, and keeps all but the moves for the summary."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.results: list[Record] = []

    def write(self, record: Record) -> None:
        self._file.write(encode(record) + b"\n")
        self._file.flush()
        self.results.append({**record, "moves": None})
        line = f"Game {record['game']}: {record['reason']} after {len(record['moves'])} moves"
        if record["at_fault"]:  # ascii(), since a server's words must not steer the terminal
            line += f" (seat {', '.join(record['at_fault'])}: {ascii(record['detail'])[1:-1]})"
        print(f"{line}; {_scores([record])}", flush=True)

    def summary(self) -> str:
        reasons = Counter(result["reason"] for result in self.results)
        counts = ", ".join(f"{n} {reason}" for reason, n in reasons.items())
        finished = [result for result in self.results if result["reason"] == Reason.FINISHED]
        return f"{counts}. Mean of the finished: {_scores(finished)}" if finished else f"{counts}."


def _scores(records: Sequence[Mapping]) -> str:
    means = {seat: fmean(r["returns"][seat] for r in records) for seat in records[0]["returns"]}
    parts = []
    if "return" in records[0]:
        parts.append(f"return {fmean(record['return'] for record in records):.6g}")
    if not parts or len(set(means.values())) > 1:
        parts += [f"seat {seat} {mean:.6g}" for seat, mean in means.items()]
    return ", ".join(parts)
