"""Reading Sacred runs, ours and PyMARL's, and comparing them. Nothing here imports torch."""

from marl.results.frames import load, load_curves

__all__ = ["load", "load_curves"]
