"""The shipped YAML presets, installed as ``marl.presets``."""
