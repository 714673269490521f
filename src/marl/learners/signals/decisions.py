"""Single agents' decisions, taken out of a batch. N is their number."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from marl.core.batch import EpisodeBatch
from marl.core.specs import EnvSpec

Decisions = dict[str, Tensor]
"""Each sensor's reading ``[N, ...]``, and ``action`` ``[N, choices + size]``."""

NEXT = "next_"
"""Under this prefix they may hold the readings that followed."""


def decisions_of(batch: EpisodeBatch, spec: EnvSpec) -> tuple[Tensor, Decisions]:
    """Every counted one, and the mask ``[B, T - 1, A]`` of where they stand."""
    return batch.decision_mask, _gather(batch, spec, batch.decision_mask)


def transitions_of(batch: EpisodeBatch, spec: EnvSpec) -> tuple[Tensor, Decisions]:
    """Those whose outcome the agent saw: at its next decision, or as the episode ended.

    A death blanks the observation, and would be the greatest surprise of all. So it has none.
    """
    ended = pad((batch["terminated"] | batch["truncated"])[:, :-1], (0, 0, 1, 0))
    sees = batch.acts | (batch.alive & ended)
    last = batch.max_seq_length - 1
    rows = torch.arange(last + 1, device=batch.device)[:, None]
    following = torch.where(sees | ~batch.alive, rows, last)[:, 1:].flip(1).cummin(1).values.flip(1)
    mask = batch.decision_mask & sees.gather(1, following)
    episode, _, agent = mask.nonzero(as_tuple=True)
    outcomes = {NEXT + s.name: batch[s.name][episode, following[mask], agent] for s in spec.sensors}
    return mask, _gather(batch, spec, mask) | outcomes


def outcomes(transitions: Decisions) -> Decisions:
    """The readings that followed, under the sensors' own names."""
    return {k.removeprefix(NEXT): x for k, x in transitions.items() if k.startswith(NEXT)}


def draw(decisions: Decisions, count: int) -> Decisions:
    """So many at random, with repeats."""
    chosen = torch.randint(len(decisions["action"]), (count,))
    return {name: x[chosen] for name, x in decisions.items()}


def _gather(batch: EpisodeBatch, spec: EnvSpec, mask: Tensor) -> Decisions:
    where = mask.nonzero(as_tuple=True)
    action = torch.cat([batch[name][where] for name in ("actions_onehot", "continuous_actions")], 1)
    return {sensor.name: batch[sensor.name][where] for sensor in spec.sensors} | {"action": action}
