"""`plan --traffic`: a CSV file, as spreadsheets in any country save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from xds.kube.spelling import quoted
from xds.model.usage import Records, Usage, UsageError
from xds.sources.files.limits import Unreadable
from xds.sources.files.text import decode

COLUMNS = ("service", "source_zone", "gb_per_month")

_MOST_BYTES = 16 << 20
_MOST_TITLE_ROWS = 50
_LARGEST = 1e12
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)
_NO_FIGURE = ("", "-", "n/a", "#n/a", "na", "null")
# By decimal mark. The other mark may part thousands, or in India lakhs.
_NUMBERS = {
    mark: re.compile(
        rf"(?=.*[0-9])([0-9]*|[1-9][0-9]{{0,2}}([{other}][0-9]{{2,3}})*[{other}][0-9]{{3}})"
        rf"([{mark}][0-9]*)?(e[-+]?[0-9]{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}

_Row = tuple[str, dict[str, str]]  # its place, and its cells by column


def read_traffic(path: Path) -> tuple[Records, list[str]]:
    """With warnings of the rows that were left out. Raises UsageError."""
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise UsageError(f"{path}: is larger than {_MOST_BYTES >> 20} MiB")
        delimiter, rows = _table(str(path), decode(data))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except Unreadable as error:
        raise UsageError(f"{path}:{error.line + 1}: {error.cause}, in the CSV format") from None
    except csv.Error as error:
        raise UsageError(f"{path}: is not CSV: {error}") from None

    rows = [row for row in rows if not _TOTALS.fullmatch(row[1]["service"])]
    blank = [at for at, cells in rows if _digits(cells) in _NO_FIGURE]
    rows = [row for row in rows if _digits(row[1]) not in _NO_FIGURE]
    if not rows:
        raise UsageError(f"{path}: has no row with a figure under gb_per_month")
    mark = _decimal_mark(rows, delimiter)
    more = f", as are {len(blank) - 1} more" if len(blank) > 1 else ""
    warnings = [
        f"{at}: has no figure under gb_per_month, and is left out{more}" for at in blank[:1]
    ]
    return Records(path.name, tuple(_usage(at, cells, mark) for at, cells in rows)), warnings


def _table(name: str, text: str) -> tuple[str, list[_Row]]:
    """The header is the first row that has the columns, under whichever delimiter gives them."""
    nearest: Sequence[str] = ()
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for _, cells in zip(range(_MOST_TITLE_ROWS), reader, strict=False):
            header = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells]
            found = [column for column in COLUMNS if column in header]
            if len(found) == len(COLUMNS):
                if twice := [column for column in COLUMNS if header.count(column) > 1]:
                    raise UsageError(f"{name}:{reader.line_num}: has two columns {twice[0]}")
                numbered = ((f"{name}:{reader.line_num}", row) for row in reader)
                return delimiter, list(_rows(numbered, header, cells))
            nearest = max(nearest, found, key=len)
    missing = ", ".join(column for column in COLUMNS if column not in nearest)
    raise UsageError(f"{name}: no header row has all of {', '.join(COLUMNS)}; missing: {missing}")


def _rows(
    numbered: Iterator[tuple[str, list[str]]], header: list[str], as_written: list[str]
) -> Iterator[_Row]:
    for at, row in numbered:
        cells = [cell.strip().removeprefix("'") for cell in row]
        if any(cells[len(header) :]):
            cause = "has more cells than the header; a number with a comma in it needs quotes"
            raise UsageError(f"{at}: {cause}")
        if any(cells) and row != as_written:  # files that were joined repeat their header
            yield at, dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))


def _digits(cells: dict[str, str]) -> str:
    return re.sub(r"[\s'\u2019]|^\+|gb$", "", cells["gb_per_month"].lower())


def _decimal_mark(rows: list[_Row], delimiter: str) -> str:
    """One for the whole column. 1,234 alone may be a thousand or one, so it is not guessed."""
    proof: dict[str, _Row] = {}
    doubtful = []
    for row in rows:
        digits = _digits(row[1])
        marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(digits)]
        if not marks:
            raise UsageError(f"{_cell(row)} is not a number of GB, 0 or more")
        if len(marks) == 1:
            proof.setdefault(marks[0], row)
        elif re.search("[.,]", digits):
            doubtful.append(row)
    if len(proof) > 1:
        raise UsageError(
            f"{_cell(proof[','])} has a decimal comma, but {_cell(proof['.'])} a point"
        )
    if proof:
        return next(iter(proof))
    # Spreadsheets part cells by commas only where the decimal mark is a point.
    if doubtful and delimiter != ",":
        cause = "may have decimals or thousands; save the column with no thousands separator"
        raise UsageError(f"{_cell(doubtful[0])} {cause} and at most two decimals")
    return "."


def _cell(row: _Row) -> str:
    return f"{row[0]}: gb_per_month: {quoted(row[1]['gb_per_month'])}"


def _usage(at: str, cells: dict[str, str], mark: str) -> Usage:
    thousands = "," if mark == "." else "."
    amount = float(_digits(cells).replace(thousands, "").replace(mark, "."))
    if amount > _LARGEST:
        raise UsageError(f"{_cell((at, cells))} is more than {_LARGEST:g}")
    service, namespace = cells["service"], cells.get("namespace")
    if not service:
        raise UsageError(f"{at}: service: is empty; name one in each row, and leave out totals")
    if namespace and not re.search("[/.]", service):
        service = f"{namespace}/{service}"
    return Usage(service, amount, cells["source_zone"], origin=at)
