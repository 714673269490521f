"""Reading the small CSV files that users write, in an editor or a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from marl.core.errors import MarlError, nearest
from marl.results.tables import printable

MAX_BYTES = 200_000
MAX_CELL = 300  # characters
_SPELLINGS = {"color": "colour"}


def read_sheet(
    path: Path, needed: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, for messages, and its cells by column. What is left out is ""."""
    rows = _rows(path)
    heading = [_SPELLINGS.get(name.lower(), name.lower()) for name in next(rows, ("", []))[1]]
    known = [*needed, *optional]
    wanted = (
        f"Its first line must name the columns {','.join(needed)}, "
        f"and may add {','.join(optional)}."
    )
    for name in heading:
        if name not in known:
            raise MarlError(f"{path} has a column {name!r}.{nearest(name, known)} {wanted}")
        if heading.count(name) > 1:
            raise MarlError(f"{path} has the column {name!r} twice.")
    if lacking := [name for name in needed if name not in heading]:
        raise MarlError(f"{path} has no column '{lacking[0]}'. {wanted}")
    for place, cells in rows:
        if len(cells) > len(heading):
            raise MarlError(f'{place} has too many cells. Put "quotes" round text with a comma.')
        row = dict.fromkeys(known, "") | dict(zip(heading, cells, strict=False))
        if lacking := [name for name in needed if not row[name]]:
            raise MarlError(f"{place} has no {lacking[0]}.")
        yield place, row


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Without the empty rows and the empty last cells that spreadsheets add."""
    reader = csv.reader(io.StringIO(_text(path), newline=""), skipinitialspace=True, strict=True)
    try:
        for row in reader:
            place = f"{path}, line {reader.line_num}"
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if any(len(cell) > MAX_CELL for cell in cells):
                raise MarlError(f"{place} has a cell of more than {MAX_CELL} characters.")
            if cells:
                yield place, cells
    except csv.Error as error:
        problem = printable(str(error))
        raise MarlError(f"{path}, line {reader.line_num} is not valid CSV: {problem}.") from error


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise MarlError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise MarlError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise MarlError(f"{path} is not text in UTF-8. Save it as 'CSV UTF-8'.") from error
