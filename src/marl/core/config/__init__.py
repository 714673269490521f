"""From presets, files and the command line to validated settings."""

from marl.core.config.resolve import Config, resolve, resolve_env
from marl.core.config.run import RunSettings

__all__ = ["Config", "RunSettings", "resolve", "resolve_env"]
