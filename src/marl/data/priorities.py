"""Prioritised sampling of a buffer's items, in O(log n) per item."""

import numpy as np

from marl.core.compiled import compiled
from marl.core.stateful import State

MIN_PRIORITY = 1e-6  # so that every item can still be drawn


@compiled()
def _set_leaves(tree: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    """Node i holds the sum of nodes 2i and 2i + 1; the second half of ``tree`` are leaves."""
    for k in range(len(leaves)):
        node = leaves[k] + len(tree) // 2
        tree[node] = values[k]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@compiled()
def _find_leaves(tree: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """For each mass, the leaf at which the running sum of the leaves passes it."""
    leaves = np.empty(len(masses), np.int64)
    for k in range(len(masses)):
        node, mass = 1, masses[k]
        while node < len(tree) // 2:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0:  # rounding must not reach an empty leaf
                mass -= tree[node]
                node += 1
        leaves[k] = node - len(tree) // 2
    return leaves


class Priorities:
    """Draws item i with probability P(i) = p_i^alpha / sum_j p_j^alpha.

    New items get the highest priority seen so far, so that each is soon trained on.
    """

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha
        self.items = range(0)
        self._highest = 1.0
        self._tree = np.zeros(2)
        self._raw = np.zeros(1)  # p itself, by leaf

    def follow(self, items: range) -> None:
        """Forget the items that a buffer has dropped, and admit its new ones."""
        old = self.items
        self._set(np.arange(old.start, min(items.start, old.stop)), 0.0)
        self._set(np.arange(max(items.stop, old.start), old.stop), 0.0)
        if len(items) > len(self._raw):
            kept = np.arange(max(old.start, items.start), old.stop)
            self._rebuild(1 << len(items).bit_length(), kept, self._raw[kept % len(self._raw)])
        self._set(np.arange(max(old.stop, items.start), items.stop), self._highest)
        self.items = items

    def draw(self, n: int, beta: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """``n`` items, one from each of n equal strata, and their importance weights.

        w_i = (N P(i))^-beta, divided by the largest in the draw.
        """
        leaves = _find_leaves(self._tree, (np.arange(n) + rng.random(n)) * self._tree[1] / n)
        masses = self._tree[leaves + len(self._raw)]
        items = self.items.start + (leaves - self.items.start) % len(self._raw)
        return items, ((masses / masses.min()) ** -beta).astype(np.float32)

    def update(self, items: np.ndarray, errors: np.ndarray) -> None:
        priorities = np.abs(errors).astype(np.float64) + MIN_PRIORITY
        self._set(items, priorities)
        self._highest = max(self._highest, float(priorities.max()))

    def values(self) -> np.ndarray:
        """Every item's priority p, oldest first."""
        return self._raw[np.arange(self.items.start, self.items.stop) % len(self._raw)]

    def state_dict(self) -> State:
        return {
            "start": self.items.start,
            "values": self.values(),
            "highest": self._highest,
            "n_leaves": len(self._raw),
        }

    def load_state_dict(self, state: State) -> None:
        self.items = range(state["start"], state["start"] + len(state["values"]))
        self._highest = state["highest"]
        self._rebuild(state["n_leaves"], np.array(self.items, np.int64), state["values"])

    def _rebuild(self, n_leaves: int, items: np.ndarray, priorities: np.ndarray) -> None:
        self._tree, self._raw = np.zeros(2 * n_leaves), np.zeros(n_leaves)
        self._set(items, priorities)

    def _set(self, items: np.ndarray, priorities: np.ndarray | float) -> None:
        leaves = items % len(self._raw)
        self._raw[leaves] = priorities
        raw = self._raw[leaves]
        _set_leaves(self._tree, leaves, np.where(raw > 0, raw**self.alpha, 0.0))
