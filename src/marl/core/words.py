"""Wording that messages share."""


def counted(n: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun: ``1 episode``, ``1,200 episodes``, ``2 copies``."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
