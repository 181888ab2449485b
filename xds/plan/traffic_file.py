"""`plan --traffic`: a CSV file, as spreadsheets in any country save it."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from xds.kube.spelling import quoted
from xds.model.usage import Records, Usage, UsageError

COLUMNS = ("service", "source_zone", "gb_per_month")

_MOST_BYTES = 16 << 20
_MOST_TITLE_ROWS = 50
_LARGEST = 1e12
_LONGEST_HEADER = 10_000
_DELIMITERS = "\t;|,"  # the comma last, as headings may hold one
_TOTAL = re.compile(r"(.* |sub-?)?(totals?|sum)(:| .*)?", re.IGNORECASE)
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
    """The file's records, with a warning of rows that have no figure. Raises UsageError."""
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise UsageError(f"{path}: is larger than {_MOST_BYTES >> 20} MiB")
        # Names and figures are ASCII, so whatever a Windows code page adds can be replaced.
        delimiter, rows = _table(str(path), data.decode(json.detect_encoding(data), "replace"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except csv.Error as error:
        raise UsageError(f"{path}: is not CSV: {error}") from None

    rows = [row for row in rows if not _is_total(row[1])]
    blank = [row for row in rows if _digits(row[1]) in _NO_FIGURE]
    rows = [row for row in rows if _digits(row[1]) not in _NO_FIGURE]
    if not rows:
        raise UsageError(f"{path}: has no row with a figure under gb_per_month")
    mark = _decimal_mark(rows, delimiter)
    more = f". {len(blank) - 1} more rows have none" if len(blank) > 1 else ""
    warnings = [
        f"{at}: has no figure under gb_per_month, so its Service gets no advice{more}"
        for at, _ in blank[:1]
    ]
    usage = tuple(_usage(at, cells, mark) for at, cells in rows)
    gaps = tuple(Usage(_service(cells), 0, origin=at) for at, cells in blank)
    return Records(path.name, usage, gaps=gaps), warnings


def _table(name: str, text: str) -> tuple[str, list[_Row]]:
    """The delimiter and the rows. The header is the first line that names the most columns."""
    lines = list(io.StringIO(text, newline=None))

    def missing(line: str) -> list[str]:
        return [column for column in COLUMNS if column not in _column(line[:_LONGEST_HEADER])]

    first = min(lines[:_MOST_TITLE_ROWS], key=lambda line: len(missing(line)), default="")
    lacking = missing(first)
    if not lacking:
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_DELIMITERS)
        delimiter = sniffer.sniff(first[:_LONGEST_HEADER].replace('"', ""), _DELIMITERS).delimiter
        above = lines.index(first)
        reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True)
        header = [_column(cell) for cell in next(reader)]
        lacking = [column for column in COLUMNS if column not in header]
    if lacking:
        raise UsageError(
            f"{name}: is not CSV with the columns {', '.join(COLUMNS)};"
            f" missing: {', '.join(lacking)}"
        )
    if twice := [column for column in COLUMNS if header.count(column) > 1]:
        raise UsageError(f"{name}:{above + 1}: has two columns {twice[0]}")
    numbered = ((f"{name}:{above + reader.line_num}", row) for row in reader)
    return delimiter, list(_rows(numbered, header))


def _column(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _is_total(cells: dict[str, str]) -> bool:
    """Whether the row is a sum. Its label, such as `Total` or `shop Total`, is in any column."""
    labels = (cells["service"], cells["source_zone"]) if cells["service"] else cells.values()
    return any(map(_TOTAL.fullmatch, labels))


def _rows(numbered: Iterator[tuple[str, list[str]]], header: list[str]) -> Iterator[_Row]:
    for at, row in numbered:
        cells = [cell.strip().removeprefix("'") for cell in row]
        if any(cells[len(header) :]):
            cause = "has more cells than the header; a number with a comma in it needs quotes"
            raise UsageError(f"{at}: {cause}")
        if any(cells) and list(map(_column, cells)) != header:  # joined files repeat their header
            yield at, dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))


def _digits(cells: dict[str, str]) -> str:
    """The figure without its unit, and without spaces or apostrophes between thousands."""
    return re.sub(
        r"[\s'\u2019]|(?<=[0-9])\ufffd(?=[0-9]{3}|gb)|^\+|gb$", "", cells["gb_per_month"].lower()
    )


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
    if not cells["service"]:
        raise UsageError(f"{at}: service: is empty; name one in each row")
    return Usage(_service(cells), amount, cells["source_zone"], origin=at)


def _service(cells: dict[str, str]) -> str:
    service, namespace = cells["service"], cells.get("namespace")
    return f"{namespace}/{service}" if namespace and not re.search("[/.]", service) else service
