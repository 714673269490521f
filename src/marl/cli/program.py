"""How this process was started, so that the commands it prints can be pasted."""

import shutil
import sys
from pathlib import Path

from marl.core.paths import shown


def program_words() -> list[str]:
    script = Path(sys.argv[0])
    if script.stem == "marl":
        return [_as_typed("marl", script)]
    is_script = script.suffix == ".py" and script.name != "__main__.py"
    start = [sys.argv[0]] if is_script else ["-m", "marl"]
    return [_as_typed("python", Path(sys.executable)), *start]


def _as_typed(name: str, file: Path) -> str:
    """``name`` if the search path leads there, and otherwise the file's own path."""
    found = shutil.which(name)
    return name if found and Path(found).parent == file.absolute().parent else shown(file)
