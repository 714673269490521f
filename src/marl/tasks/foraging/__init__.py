"""Level-based foraging, by the rules of lbforaging 2.0."""

from marl.tasks.foraging.environment import Foraging, ForagingSettings

__all__ = ["Foraging", "ForagingSettings"]
