"""Copies of a ``TeamEnv`` that one process steps in turn."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack

import psutil

from marl.core.errors import EnvError
from marl.core.memory import require_room_for_copies
from marl.core.specs import EnvSpec
from marl.envs.board import Board
from marl.envs.team import Outcome, TeamEnv, numbers_in

WEIGHED = 4, 68  # the copies between these show what each takes; the first also load their modules


class Copies:
    """One environment for each of ``slots``."""

    def __init__(self, make: Callable[[], TeamEnv], slots: Iterable[int]) -> None:
        self.envs: dict[int, TeamEnv] = {}
        slots, resident = list(slots), []
        with ExitStack() as opened:
            for slot in slots:
                if len(self.envs) in WEIGHED:
                    resident.append(psutil.Process().memory_info().rss)
                if len(self.envs) == WEIGHED[1]:
                    each = (resident[1] - resident[0]) / (WEIGHED[1] - WEIGHED[0])
                    require_room_for_copies(len(slots), each)
                self.envs[slot] = env = make()
                opened.callback(env.close)
                if not isinstance(getattr(env, "spec", None), EnvSpec):
                    raise EnvError(f"{type(env).__name__} must set self.spec to a marl.EnvSpec.")
            self.spec = common_spec([env.spec for env in self.envs.values()])
            self.repeatable = all(env.repeatable for env in self.envs.values())
            self._opened = opened.pop_all()

    def reset(self, board: Board, slots: Sequence[int], seeds: Sequence[int]) -> None:
        for slot, seed in zip(slots, seeds, strict=True):
            board.show(slot, self.envs[slot].reset(seed))

    def step(self, board: Board, slots: Sequence[int]) -> dict[int, dict[str, float]]:
        """Play the board's actions. Returns the numbers to log, for each slot that ends."""
        ended = {}
        for slot in slots:
            result = self.envs[slot].step(board.actions(slot))
            if not (isinstance(result, tuple) and len(result) == 2):
                raise EnvError("step must return (marl.Observation, marl.Outcome).")
            observation, outcome = result
            if not isinstance(outcome, Outcome):
                raise EnvError(f"Expected a marl.Outcome, not {type(outcome).__name__}.")
            board.show(slot, observation)
            board.score(slot, outcome)
            if outcome.terminated or outcome.truncated:
                ended[slot] = numbers_in(outcome.info)
        return ended

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        for env in self.envs.values():
            env.set_parameters(parameters)

    def close(self) -> None:
        self._opened.close()


def common_spec(specs: Sequence[EnvSpec]) -> EnvSpec:
    for spec in specs:
        if spec != specs[0]:
            raise EnvError(f"Copies of the environment differ: one has {specs[0]}, one {spec}.")
    return specs[0]
