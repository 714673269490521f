"""The control groups through which a container or a cluster job limits this process on Linux."""

from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def control_groups(controller: str, membership: Path, root: Path) -> Iterator[tuple[int, Path]]:
    """The version (1 or 2) and folder of each group that may limit it: its own, and those above."""
    try:
        lines = membership.read_text(encoding="utf-8").splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for level in (own, *own.parents):
                yield 1 if controllers else 2, root / controllers / level
