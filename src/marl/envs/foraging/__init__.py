"""Level-based foraging, by the rules of lbforaging 2.0."""

from marl.envs.foraging.environment import Foraging, ForagingSettings

__all__ = ["Foraging", "ForagingSettings"]
