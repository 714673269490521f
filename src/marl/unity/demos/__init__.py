"""Demonstrations in ML-Agents' ``.demo`` files."""

from marl.unity.demos.episodes import read_episodes
from marl.unity.demos.format import DemoError

__all__ = ["DemoError", "read_episodes"]
