"""k-means for a handful of points."""

import torch
from torch import Tensor


def kmeans(points: Tensor, k: int, restarts: int = 20, iterations: int = 50) -> Tensor:
    """Labels ``[N]`` for ``points`` ``[N, D]``, numbered by first appearance.

    The best of ``restarts`` runs of Lloyd's algorithm, each seeded by k-means++. There are fewer
    than k groups if there are fewer than k distinct points.
    """
    runs = [_lloyd(points, _spread_centres(points, k), iterations) for _ in range(restarts)]
    labels = min(runs, key=lambda run: run[0])[1].tolist()
    order = list(dict.fromkeys(labels))
    return torch.tensor([order.index(label) for label in labels])


def _squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    return (points[:, None] - centres).square().sum(-1)


def _spread_centres(points: Tensor, k: int) -> Tensor:
    centres = points[torch.randint(len(points), (1,))]
    while len(centres) < k and (gaps := _squared_distances(points, centres).amin(1)).any():
        centres = torch.cat([centres, points[torch.multinomial(gaps, 1)]])
    return centres


def _lloyd(points: Tensor, centres: Tensor, iterations: int) -> tuple[float, Tensor]:
    for _ in range(iterations):
        gaps, labels = _squared_distances(points, centres).min(1)
        moved = torch.stack([points[labels == label].mean(0) for label in labels.unique()])
        if torch.equal(moved, centres):
            break
        centres = moved
    return float(gaps.sum()), labels
