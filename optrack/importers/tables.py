"""Reads a CSV file by its header, as a tool wrote it or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from optrack.importers import limits
from optrack.importers.parsed import BrokenFile
from optrack.model.text import first_line, printable

#: Each is the columns that a header of one kind must have.
Headers = Sequence[Collection[str]]
_SEPARATORS = ",;\t"
#: A spreadsheet may have a title and some notes above its header.
_MOST_TITLE_LINES = 30
_NO_NUMBER = ("", "nan", "n/a", "#n/a", "na", "null", "none", "-")


def _written_with(point: str, groups: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{groups} '\u2019\xa0\u202f]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?={point}?\d)(?:{whole})(?:{point}\d*)?(?:e[-+]?\d{{1,3}})?|inf)", re.ASCII)


#: By the decimal mark.
_NUMBERS = {".": _written_with(r"\.", ","), ",": _written_with(",", ".")}


class Row(NamedTuple):
    line: int
    #: By the column's name, in lower case.
    cells: dict[str, str]
    #: The `#` lines right above it.
    comments: tuple[str, ...] = ()

    def __call__(self, column: str) -> str:
        return self.cells.get(column, "")

    def problem(self, column: str, what: str) -> BrokenFile:
        return BrokenFile(f"line {self.line}: {column} is {first_line(self(column), 40)!r}, {what}")


def _columns(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[ -]", "_", cell.strip().lower()) for cell in cells]


def separator_of(line: str, headers: Headers) -> str | None:
    """None unless the line is one of these headers."""
    for separator in _SEPARATORS:
        columns = set(_columns(line.replace('"', "").split(separator)))
        if any(map(columns.issuperset, headers)):
            return separator
    return None


def _records(lines: Iterable[str], separator: str, first: int) -> Iterator[tuple[int, list[str], bool]]:
    """Each one's line, its cells, and whether a line break ends it."""
    last = ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for line in lines:
            yield (last := line)

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield first + reader.line_num - 1, [printable(cell).strip() for cell in cells], last.endswith("\n")
    except csv.Error as error:
        raise BrokenFile(f"line {first + reader.line_num - 1}: {error}") from error


def read_rows(name: str, lines: Iterable[str], headers: Headers) -> list[Row] | None:
    """None if the text has none of these headers. Files that were joined have a header each."""
    lines = iter(lines)
    top = ((number, line, separator_of(line, headers)) for number, line in zip(range(_MOST_TITLE_LINES), lines))  # noqa: B905
    number, header, separator = next((found for found in top if found[2]), (0, "", None))
    if separator is None:
        return None
    rows, columns, comments = list[Row](), list[str](), list[str]()
    for line, cells, is_ended in _records(chain([header], lines), separator, number + 1):
        if any(map(set(_columns(cells)).issuperset, headers)):
            columns = _columns(cells)
            if twice := [column for column in columns if column and columns.count(column) > 1]:
                raise BrokenFile(f"line {line} has two columns called {first_line(twice[0], 40)}")
        elif cells and cells[0].startswith("#"):
            comments = [*comments[-20:], separator.join(filter(None, cells)).lstrip("# ")]
        elif any(cells[len(columns) :]) or (1 < len(cells) < len(columns) and not is_ended):
            raise BrokenFile(f"line {line} has {len(cells)} cells for {len(columns)} columns")
        elif any(cells):
            rows.append(Row(line, dict(zip(columns, cells, strict=False)), tuple(comments)))
            comments = []
            limits.check(len(rows), limits.TESTS_IN_A_FILE, name, "rows")
    return rows


class Numbers:
    """Reads the numbers in some columns. The whole table shows whether 1,234 is above a thousand."""

    def __init__(self, rows: Sequence[Row], columns: Sequence[str]) -> None:
        marks, commas = dict[str, tuple[Row, str]](), list[tuple[Row, str]]()
        for row in rows:
            for column in columns:
                fitting = [mark for mark, form in _NUMBERS.items() if form.fullmatch(row(column).lower())]
                if len(fitting) == 1:
                    marks.setdefault(fitting[0], (row, column))
                elif fitting and "," in row(column):
                    commas.append((row, column))
        if len(marks) > 1:
            row, column = marks[","]
            raise row.problem(column, f"but line {marks['.'][0].line} has a decimal point; save the file with points")
        if commas and not marks:
            row, column = commas[0]
            raise row.problem(column, "in which the comma may mark decimals or thousands; save the file with points")
        self._mark = next(iter(marks), ".")

    def __call__(self, row: Row, column: str) -> float | None:
        """None for an empty cell."""
        text = row(column).lower()
        if text in _NO_NUMBER:
            return None
        if not _NUMBERS[self._mark].fullmatch(text):
            raise row.problem(column, "which is not a number")
        return float(re.sub(rf"[^-+\deinf{self._mark}]", "", text).replace(",", "."))


def one_value(rows: Iterable[Row], column: str) -> str:
    """Of a column that says what was tested."""
    values = list(dict.fromkeys(row(column) for row in rows if row(column)))
    if len(values) > 1:
        one, other = (first_line(value, 60) for value in values[:2])
        raise BrokenFile(f"its rows have both {one!r} and {other!r} as their {column}; split it into a file for each")
    return values[0] if values else ""
