"""Making users' words safe in paths and commands."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from marl.core.errors import MarlError

_ESCAPES = {"\n": r"\n", "\t": r"\t", "\\": r"\\", "'": r"\'"}


def slug(text: str) -> str:
    """One folder name that is valid on every system: letters, digits, '.', '_' and '-'."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:60].rstrip(".") or "unnamed"


def command_line(words: Sequence[str]) -> str:
    """``words`` quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Line breaks and control codes can't be copied from a terminal: bash and zsh take $'...'."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(map(_escaped, word)) + "'"


def _escaped(letter: str) -> str:
    if letter in _ESCAPES or letter.isprintable():
        return _ESCAPES.get(letter, letter)
    # Python holds a byte that was not UTF-8 as one of these surrogates.
    errors = "surrogateescape" if "\udc80" <= letter <= "\udcff" else "surrogatepass"
    return "".join(f"\\{byte:03o}" for byte in letter.encode(errors=errors))


def shown(path: Path) -> str:
    """``path`` as a user would type it here: relative, if it is under the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def move_into_place(source: Path, target: Path) -> None:
    """Rename in one step. Windows refuses while a reader or a virus scanner holds either."""
    for pause in (0.05, 0.2, 1.0, 3.0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def writing(path: Path, kind: type[MarlError] = MarlError) -> Iterator[None]:
    """Makes the file's folder, and turns a failure of the disk into a message."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise kind(f"Can't write {path}: {error.strerror or error}.") from error


def tail(path: Path, n_bytes: int) -> str:
    """The end of a text file; nothing if it can't be read."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - n_bytes, 0))
        return file.read().decode(errors="replace")
    return ""
