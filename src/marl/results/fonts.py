"""Finding installed fonts for the letters that matplotlib's own lacks, such as Chinese ones."""

from contextlib import suppress
from pathlib import Path

from marl.core.optional import require

_OWN = "DejaVu Sans"


def fonts_for(text: str) -> tuple[list[str], str]:
    """The font families that draw ``text`` between them, and the letters that none has."""
    manager = require("matplotlib.font_manager", "results")
    families, lacking = [_OWN], _lacking(manager.findfont(_OWN), {*text} - {"\n"})
    if lacking:
        # Matplotlib's own list is a cache, which misses a font that was installed later.
        known = [entry.fname for entry in manager.fontManager.ttflist]
        for path in sorted({*known, *manager.findSystemFonts()}, key=_plain_first):
            # A last-resort font has a box for every letter.
            if not lacking or "lastresort" in Path(path).name.lower():
                continue
            with suppress(OSError, RuntimeError):  # unreadable, or made of bitmaps
                if (still := _lacking(path, lacking)) != lacking:
                    manager.fontManager.addfont(path)
                    families.append(manager.get_font(path).family_name)
                    lacking = still
    return families, "".join(sorted(lacking))


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = require("matplotlib.ft2font", "results").FT2Font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


def _plain_first(path: str) -> tuple[bool, bool, str]:
    name = Path(path).name.lower()
    styled = any(word in name for word in ("bold", "italic", "oblique", "light", "thin", "black"))
    return styled, "sans" not in name, path
