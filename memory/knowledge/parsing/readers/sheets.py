"""A sheet of questions or rules: each row is a clause that keeps its column headings."""

from collections.abc import Iterable
from itertools import takewhile

from memory.errors import InvalidInput
from memory.knowledge.parsing.documents import ParsedClause, ParsedDocument
from memory.knowledge.parsing.limits import check_columns, check_lines
from memory.knowledge.parsing.prose import clean, shorten
from memory.knowledge.parsing.readers.tables import labelled

Row = list[str]

_SAMPLE = 50
_LONGEST_HEADING = 200


def filled_rows(rows: Iterable[Iterable[str]]) -> list[Row]:
    """The rows that hold anything, without the empty cells at their ends."""
    found = []
    for cells in rows:
        row = ["\n".join(filter(None, map(clean, cell.splitlines()))) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            check_columns(len(row))
            check_lines(len(found) + 1)
            found.append(row)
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
        clauses += _clauses(header if body else [], body or [header], (name,) if len(sheets) > 1 else ())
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
    column = _naming_column(rows)
    return [
        ParsedClause(_label(row, column) or f"Row {number}", path, None, labelled(headings, row, "\n"))
        for number, row in enumerate(rows, start=1)
    ]


def _naming_column(rows: list[Row]) -> int | None:
    """The first column that tells the rows apart, such as an id or the question, but not a category."""
    for column in range(max(map(len, rows), default=0)):
        values = {row[column] for row in rows if column < len(row) and row[column]}
        if 10 * len(values) >= 8 * len(rows):
            return column
    return None


def _label(row: Row, column: int | None) -> str:
    return shorten(row[column].replace("\n", " ")) if column is not None and column < len(row) else ""
