"""Gymnasium action spaces as discrete branches plus continuous numbers in [-1, 1].

Unequal agents are padded: the choices that an agent lacks are masked, and the continuous
numbers that it lacks are ignored.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.core.errors import EnvError
from marl.core.specs import ActionSpec
from marl.envs.adapters.masks import MaskReader
from marl.envs.adapters.observations import Route, leaves, named, unsupported
from marl.envs.adapters.sizes import MAX_WIDTH, require_at_most, width
from marl.envs.contract import Actions
from marl.envs.random_play import best_choices

Decode = Callable[[np.ndarray, np.ndarray], Any]
"""From one agent's ``[..., branches]`` and ``[..., size]`` to a member of a space."""


class ActionWriter:
    """Turns a team's actions into one member of each agent's space."""

    def __init__(self, agent_spaces: Sequence[spaces.Space]) -> None:
        self._agents = [_AgentActions(space) for space in agent_spaces]
        sizes = zip_longest(*(agent.branches for agent in self._agents), fillvalue=1)
        self.spec = ActionSpec(
            tuple(map(max, sizes)), max(agent.continuous for agent in self._agents)
        )
        starts = np.cumsum([0, *self.spec.branches])
        self._allowed = np.zeros((len(self._agents), self.spec.n_choices), bool)
        self._last_choice = np.zeros((len(self._agents), len(self.spec.branches)), np.int64)
        for index, agent in enumerate(self._agents):
            self._last_choice[index, : len(agent.branches)] = np.array(agent.branches) - 1
            for start, last in zip(starts[:-1], self._last_choice[index], strict=True):
                self._allowed[index, start : start + last + 1] = True
        self._plain: list[range] = []  # each agent's actions, if all just make one choice
        if all(isinstance(space, spaces.Discrete) for space in agent_spaces):
            self._plain = [range(own.start, own.start + own.n) for own in agent_spaces]  # type: ignore[attr-defined]

    def write(self, actions: Actions) -> list[Any]:
        """One action per agent. It lies in its space even if the entry meant nothing."""
        if self._plain and actions.discrete.ndim == 2:  # the usual case needs no arrays
            chosen = zip(actions.discrete[:, 0].tolist(), self._plain, strict=True)
            return [own[min(max(choice, 0), len(own) - 1)] for choice, own in chosen]
        discrete = np.minimum(np.maximum(actions.discrete, 0), self._last_choice)
        return [
            agent.decode(discrete[..., index, :], actions.continuous[..., index, :])
            for index, agent in enumerate(self._agents)
        ]

    def available(self, masks: Sequence[Any] = ()) -> np.ndarray:
        """``[A, choices]``, from each agent's own mask or None.

        A mask is flat, branch after branch, or nested as for ``Space.sample``.
        """
        allowed = self._allowed.copy()
        for index, mask in enumerate(masks):
            if mask is None:
                continue
            try:
                flat = self._agents[index].masks.read(mask)
            except ValueError as error:
                raise EnvError(f"Agent {index}'s {error}") from error
            allowed[index, self._allowed[index].nonzero()[0][: len(flat)]] = flat
        return allowed

    def with_idle(self, actions: Actions, idle: np.ndarray, allowed: np.ndarray) -> Actions:
        """``actions``, with the first allowed choice for ``idle`` agents: theirs meant nothing."""
        if not np.count_nonzero(idle):  # quicker than any() on a few
            return actions
        discrete = np.where(idle[:, None], best_choices(self.spec, allowed), actions.discrete)
        return Actions(discrete, np.where(idle[:, None], 0, actions.continuous))


class _AgentActions:
    """Gives each simple space inside one agent's space its share of the columns."""

    def __init__(self, space: spaces.Space) -> None:
        widths = {named("action", route): width(leaf) for route, leaf in leaves(space)}
        advice = "Many choices can be split into the branches of a MultiDiscrete."
        require_at_most(MAX_WIDTH, widths, advice)
        self.branches: list[int] = []
        self.continuous = 0
        self.decode = self._decoder(space, ())
        self.masks = MaskReader(space)

    def _decoder(self, space: spaces.Space, route: Route) -> Decode:
        if isinstance(space, spaces.Dict):
            by_key = {key: self._decoder(s, (*route, key)) for key, s in space.spaces.items()}
            return lambda *columns: {key: decode(*columns) for key, decode in by_key.items()}
        if isinstance(space, spaces.Tuple):
            ordered = [self._decoder(s, (*route, i)) for i, s in enumerate(space.spaces)]
            return lambda *columns: tuple(decode(*columns) for decode in ordered)
        if isinstance(space, spaces.Discrete):
            return self._one_branch(space)
        if isinstance(space, spaces.MultiDiscrete):
            return self._many_branches(space, space.nvec, space.start)
        if isinstance(space, spaces.MultiBinary):
            return self._many_branches(space, np.full(space.shape, 2), 0)
        if isinstance(space, spaces.Box):
            return self._numbers(space)
        raise unsupported("action", route, space)

    def _one_branch(self, space: spaces.Discrete) -> Decode:
        column, start = len(self.branches), int(space.start)
        self.branches.append(int(space.n))

        def decode(discrete: np.ndarray, _: np.ndarray) -> Any:
            # Some environments insist on a plain int.
            return start + (discrete.item(column) if discrete.ndim == 1 else discrete[..., column])

        return decode

    def _many_branches(self, space: spaces.Space, sizes: np.ndarray, start: Any) -> Decode:
        columns = slice(len(self.branches), len(self.branches) + sizes.size)
        self.branches += sizes.ravel().tolist()

        def decode(discrete: np.ndarray, _: np.ndarray) -> np.ndarray:
            chosen = discrete[..., columns].reshape(discrete.shape[:-1] + sizes.shape)
            return (chosen + start).astype(space.dtype)

        return decode

    def _numbers(self, space: spaces.Box) -> Decode:
        columns = slice(self.continuous, self.continuous + space.low.size)
        self.continuous = columns.stop
        # Without a bound there is nothing to scale to: the range keeps its width of 2.
        below, above = space.bounded_below, space.bounded_above
        low = np.where(below, space.low, np.where(above, space.high - 2.0, -1.0)).astype(float)
        high = np.where(above, space.high, low + 2.0).astype(float)
        middle, reach = high / 2 + low / 2, high / 2 - low / 2  # the whole range may overflow
        whole = not np.issubdtype(space.dtype, np.floating)

        def decode(_: np.ndarray, continuous: np.ndarray) -> np.ndarray:
            unit = continuous[..., columns].reshape(continuous.shape[:-1] + space.shape)
            value = np.clip(middle + unit * reach, low, high)
            return np.asarray(np.rint(value) if whole else value, space.dtype)

        return decode
