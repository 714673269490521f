"""Legal actions, chosen at random."""

import numpy as np

from marl.core.specs import ActionSpec
from marl.envs.contract import Actions


def random_actions(spec: ActionSpec, allowed: np.ndarray, rng: np.random.Generator) -> Actions:
    """Uniform over what ``allowed`` ``[..., A, choices]`` leaves of each branch."""
    return Actions(
        best_choices(spec, rng.random(allowed.shape) + allowed),
        rng.uniform(-1, 1, (*allowed.shape[:-1], spec.continuous)).astype(np.float32),
    )


def best_choices(spec: ActionSpec, scores: np.ndarray) -> np.ndarray:
    """``[..., branches]``: where ``scores`` ``[..., choices]`` first peaks in each branch."""
    choices = np.zeros((*scores.shape[:-1], len(spec.branches)), np.int64)
    for branch, part in enumerate(by_branch(spec, scores)):
        choices[..., branch] = part.argmax(-1)
    return choices


def by_branch(spec: ActionSpec, array: np.ndarray) -> list[np.ndarray]:
    return np.split(array, np.cumsum(spec.branches, dtype=int), axis=-1)[:-1]
