"""How any network adds a loss or a metric to whichever learner is training it."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Extras:
    """Scalars by name. ``losses`` are added to the learner's; both kinds are logged.

    What a network puts here while it acts, or as a target network, is dropped.
    """

    losses: dict[str, Tensor] = field(default_factory=dict)
    metrics: dict[str, Tensor] = field(default_factory=dict)
