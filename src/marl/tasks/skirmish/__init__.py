"""A team fight in the style of SMAC, against a scripted enemy. Its scores are not SMAC's."""

from marl.tasks.skirmish.environment import Skirmish, SkirmishSettings

__all__ = ["Skirmish", "SkirmishSettings"]
