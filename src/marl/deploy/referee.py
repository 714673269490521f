"""Asking players for their moves, holding them to the rules, and writing down what happened."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from time import perf_counter, sleep
from typing import Any

import numpy as np

from marl.checkpoints.inputs import InputError
from marl.core.seeding import Stream, generator
from marl.deploy.client import CommunicationError
from marl.deploy.games import Game
from marl.deploy.protocol import Player, Reply, Turn, encode, read_actions
from marl.deploy.stage import Stage
from marl.envs.contract import Actions
from marl.envs.random_play import by_branch

logger = logging.getLogger(__name__)

Record = dict[str, Any]
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4.0  # seconds before a reconnect; each is twice the last


class Reason(StrEnum):
    """Why a game ended."""

    FINISHED = "finished"
    MOVE_LIMIT = "move_limit"
    COMMUNICATION_ERROR = "communication_error"
    RETRIES_EXHAUSTED = "retries_exhausted"
    REPEATED_REJECTED_MOVE = "repeated_rejected_move"
    POLICY_ERROR = "policy_error"
    INTERRUPTED = "interrupted"
    ENVIRONMENT_ERROR = "environment_error"


@dataclass(frozen=True)
class Limits:
    max_moves: int = 10_000  # steps of a game
    reconnects: int = 5  # further attempts at one move, after failures to get a reply
    retries: int = 3  # further attempts at one move, after illegal ones


class Forfeit(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class Referee:
    game: Game
    stage: Stage
    endpoints: Sequence[str]  # each seat's player, by its name among ``players``
    players: Mapping[str, Player]
    limits: Limits

    def play(self, number: int, write: Callable[[Record], None]) -> None:
        """One game. Once it has begun, ``write`` gets its record however it ends."""
        game, moves = self.game, list[Record]()
        game.start(number)
        started = _now()
        ending: Record = {"reason": Reason.ENVIRONMENT_ERROR, "detail": None, "at_fault": []}
        try:
            self._play_out(number, moves)
            ending["reason"] = Reason.FINISHED if game.over else Reason.MOVE_LIMIT
        except Forfeit as forfeit:
            ending.update(reason=forfeit.reason, detail=str(forfeit), at_fault=moves[-1]["seats"])
        except KeyboardInterrupt:
            ending["reason"] = Reason.INTERRUPTED
            raise
        except Exception as error:
            ending["detail"] = f"{type(error).__name__}: {error}"
            raise
        finally:
            write(
                {
                    "game": number,
                    "env": self.stage.task,
                    "seed": self.stage.seed,
                    "endpoints": dict(zip(game.seats, self.endpoints, strict=True)),
                    "started": started,
                    "ended": _now(),
                    **ending,
                    **game.score(),
                    "moves": moves,
                }
            )

    def _play_out(self, number: int, moves: list[Record]) -> None:
        game = self.game
        rng = generator(self.stage.seed, Stream.TEST_ACTIONS, self.stage.t_env, number)
        sides = game.sides(self.endpoints)
        memories: list[Any] = [None] * len(sides)
        for step in range(self.limits.max_moves):
            if game.over:
                return
            chosen = []
            for index, side in enumerate(sides):
                if (view := game.view(side)) is None:
                    continue
                seed = int(rng.integers(2**31))
                turn = Turn.of(view, game.spec, memory=memories[index], seed=seed)
                acting = side if len(side) == 1 else turn.acts.nonzero()[0]
                moves.append(_blank_move(step, [game.seats[seat] for seat in acting]))
                player = self.players[self.endpoints[side[0]]]
                actions, memories[index] = self._legal_move(player, turn, moves[-1])
                chosen.append((side, actions))
            game.step(chosen)

    def _legal_move(self, player: Player, turn: Turn, move: Record) -> tuple[Actions, Any]:
        """The actions and the memory of the first reply that is accepted."""
        rejected, earlier = move["rejected"], []
        while True:
            reply = self._ask(player, replace(turn, rejected=tuple(rejected)), move)
            try:
                actions = read_actions(reply, turn)
                memory = _sendable(reply.get("memory"))
            except InputError as error:
                rejected.append({"discrete": None, "continuous": None, "why": str(error)})
            else:
                own = {name: part[turn.acts].tolist() for name, part in actions._asdict().items()}
                if (why := _breach(actions, turn)) is None:
                    move.update(own, **self.game.remarks(actions))
                    return actions, memory
                rejected.append({**own, "why": why})
                if own in earlier:
                    raise Forfeit(Reason.REPEATED_REJECTED_MOVE, why)
                earlier.append(own)
            if len(rejected) > self.limits.retries:
                raise Forfeit(Reason.RETRIES_EXHAUSTED, rejected[-1]["why"])

    def _ask(self, player: Player, turn: Turn, move: Record) -> Reply:
        while True:
            began = perf_counter()
            try:
                return player(turn)
            except CommunicationError as error:
                move["errors"].append(str(error))
                if error.final or len(move["errors"]) > self.limits.reconnects:
                    raise Forfeit(Reason.COMMUNICATION_ERROR, str(error)) from error
            except Exception as error:
                logger.exception("The policy failed.")
                raise Forfeit(Reason.POLICY_ERROR, f"{type(error).__name__}: {error}") from error
            finally:
                move["retries"] += move["latency"] is not None
                move["latency"] = round(perf_counter() - began, 6)
            sleep(min(FIRST_PAUSE * 2 ** min(len(move["errors"]) - 1, 16), LONGEST_PAUSE))


def _blank_move(step: int, seats: list[str]) -> Record:
    return {
        "step": step,
        "seats": seats,
        "time": _now(),
        "discrete": None,
        "continuous": None,
        "latency": None,
        "retries": 0,
        "errors": [],
        "rejected": [],
    }


def _breach(actions: Actions, turn: Turn) -> str | None:
    """What is illegal in the entries of the agents that act, if anything."""
    masks = by_branch(turn.actions, turn.avail_actions)
    for agent in turn.acts.nonzero()[0]:
        for branch, (choice, mask) in enumerate(zip(actions.discrete[agent], masks, strict=True)):
            allowed = mask[agent]
            # Where nothing is allowed, no choice is worse than another.
            if not 0 <= choice < len(allowed) or (allowed.any() and not allowed[choice]):
                return f"Agent {agent} may not choose {choice} in branch {branch}."
        if (np.abs(actions.continuous[agent]) > 1).any():
            return f"Agent {agent}'s continuous action is outside [-1, 1]."
    return None


def _sendable(memory: Any) -> Any:
    try:
        encode(memory)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"'memory' can't be sent back as JSON: {error}.") from None
    return memory


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
