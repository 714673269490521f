"""From presets, files and the command line to validated settings."""

from marl.config.resolve import Config, resolve, resolve_env
from marl.config.run import RunSettings

__all__ = ["Config", "RunSettings", "resolve", "resolve_env"]
