"""A sheet of questions or rules: each row is a clause that keeps its column headings."""

import re
from collections.abc import Iterable
from itertools import takewhile

from memory.errors import InvalidInput
from memory.knowledge.parsing.documents import ParsedClause, ParsedDocument
from memory.knowledge.parsing.limits import check_columns, check_lines, check_unpacked_size
from memory.knowledge.parsing.prose import clean, shorten
from memory.knowledge.parsing.readers.tables import labelled

Row = list[str]

_SAMPLE = 50
_LONGEST_HEADING = 200
_NAMING_HEADINGS = [
    re.compile(names, re.IGNORECASE)
    for names in (
        r"(?:clause|article|rule)(?: no\.?| number)?|条款号?|条号|ข้อ|มาตรา",
        r"id|ref\.?|reference|编号",
        r"q|questions?|(?:常见|标准)?问题|问|คำถาม",
        r"title|标题",
    )
]
_UNNAMED_SHEET = re.compile(r"(?:Sheet|工作表) ?\d*")


def filled_rows(rows: Iterable[Iterable[str]]) -> list[Row]:
    """The rows that hold anything, without the empty cells at their ends."""
    found, size = [], 0
    for cells in rows:
        row = ["\n".join(filter(None, map(clean, cell.splitlines()))) if cell else "" for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            found.append(row)
            check_columns(len(row))
            check_lines(len(found))
            # Excel stores a repeated value once, so the size of its package does not bound the text.
            check_unpacked_size(size := size + sum(map(len, row)))
    return found


def sheets_document(sheets: dict[str, list[Row]], *, warnings: tuple[str, ...] = ()) -> ParsedDocument:
    sheets = {name: rows for name, rows in sheets.items() if rows}
    clauses: list[ParsedClause] = []
    above: list[str] = []
    for name, rows in sheets.items():
        start = _header_position(rows)
        above += [" ".join(filter(None, row)) for row in rows[:start]]
        header, *body = rows[start:]
        if not body and len(sheets) == 1:
            raise InvalidInput("The sheet has only one row. It needs a row of column headings, and rows below that.")
        path = (name,) if len(sheets) > 1 and not _UNNAMED_SHEET.fullmatch(name) else ()
        clauses += _clauses(header if body else [], body or [header], path)
    if above[1:]:
        warnings += (f"These lines above the column headings were left out: {shorten('; '.join(above[1:]))}",)
    return ParsedDocument(None, shorten(above[0].replace("\n", " ")) if above else "", tuple(clauses), warnings)


def _header_position(rows: list[Row]) -> int:
    """A title or a note above the header fills fewer columns than the table does."""
    counts = [sum(map(bool, row)) for row in rows[:_SAMPLE]]
    usual = sorted(counts)[len(counts) * 3 // 4]
    return len(list(takewhile(lambda count: count < usual and (count == 1 or 3 * count <= 2 * usual), counts)))


def _clauses(header: Row, rows: list[Row], path: tuple[str, ...]) -> list[ParsedClause]:
    headings = [shorten(heading.replace("\n", " ").rstrip(":："), _LONGEST_HEADING) for heading in header]
    rows = [row for row in rows if row != header]
    check_unpacked_size(
        sum(len(heading) for row in rows for heading, value in zip(headings, row, strict=False) if value)
    )
    column = _naming_column(headings, rows)
    return [
        ParsedClause(_label(row, column) or f"Row {number}", path, None, labelled(headings, row, "\n"))
        for number, row in enumerate(rows, start=1)
    ]


def _naming_column(headings: Row, rows: list[Row]) -> int | None:
    """The column whose heading says that it names the rows, or else the first that tells them apart."""
    for names in _NAMING_HEADINGS:
        for column, heading in enumerate(headings):
            if names.fullmatch(heading):
                return column
    for column in range(len(headings)):
        values = {row[column] for row in rows if column < len(row) and row[column]}
        if 10 * len(values) >= 8 * len(rows):
            return column
    return None


def _label(row: Row, column: int | None) -> str:
    return shorten(row[column].replace("\n", " ")) if column is not None and column < len(row) else ""
