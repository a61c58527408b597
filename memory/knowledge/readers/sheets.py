"""A sheet of questions or rules. It may hold several tables, and each row is a clause that keeps its headings."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise, takewhile, zip_longest

from memory.errors import InvalidInput
from memory.knowledge.prose import clean, is_amount, is_year, shorten
from memory.knowledge.readers.documents import ParsedClause, ParsedDocument
from memory.knowledge.readers.limits import check_columns, check_lines, check_unpacked_size
from memory.knowledge.readers.tables import labelled

_SAMPLE = 50
_LONGEST_HEADING = 200
_MOST_HEADER_ROWS = 4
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
_UNIT = re.compile(r"[(（\[].{1,20}[)）\]]|[-%$€£¥]")
_SENTENCE = re.compile(r"[。！]$|\S \S.*\w{4}[.!]$|\S \S+ \S.*[.!]$")


@dataclass(frozen=True, slots=True)
class SheetRow:
    cells: list[str]
    continued: frozenset[int] = frozenset()
    """The columns whose value is merged across from the left."""
    bold: bool = False
    after_gap: bool = False

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[int]:
        """The columns in which a value begins."""
        return [column for column, cell in enumerate(self.cells) if cell and column not in self.continued]

    @property
    def text(self) -> str:
        return " ".join(self.cells[column] for column in self.filled).replace("\n", " ")


@dataclass
class _SheetTable:
    above: list[SheetRow]
    """Its title, and any notes."""
    header: list[SheetRow]
    body: list[SheetRow] = field(default_factory=list)


def filled_rows(rows: Iterable[SheetRow]) -> list[SheetRow]:
    """The rows that hold anything, without the empty cells at their ends."""
    found, size, after_gap = [], 0, False
    for row in rows:
        cells = ["\n".join(filter(None, map(clean, cell.splitlines()))) if cell else "" for cell in row.cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            found.append(SheetRow(cells, row.continued, row.bold, after_gap or row.after_gap))
            check_columns(len(cells))
            check_lines(len(found))
            size += sum(map(len, cells))
            check_unpacked_size(size)
        after_gap = not cells
    return found


def sheets_document(sheets: dict[str, list[SheetRow]], *, warnings: tuple[str, ...] = ()) -> ParsedDocument:
    sheets = {name: rows for name, rows in sheets.items() if rows}
    tables = [(name, table) for name, rows in sheets.items() for part in _side_by_side(rows) for table in _tables(part)]
    if len(tables) == 1 and len(tables[0][1].header) + len(tables[0][1].body) == 1:
        raise InvalidInput("The sheet has only one row. It needs a row of column headings, and rows below that.")
    clauses: list[ParsedClause] = []
    above: list[str] = []
    for name, table in tables:
        path: tuple[str, ...] = (name,) if len(sheets) > 1 and not _UNNAMED_SHEET.fullmatch(name) else ()
        lines = [row.text for row in table.above]
        if len(tables) > 1:
            path += tuple(shorten(line) for line in lines if line not in path)
        above += lines if len(tables) == 1 else lines[: not clauses]
        clauses += _clauses(table, path)
    if above[1:]:
        warnings += (f"These lines above the column headings were left out: {shorten('; '.join(above[1:]), 2000)}",)
    return ParsedDocument(None, shorten(above[0]) if above else "", tuple(clauses), warnings)


def _side_by_side(rows: list[SheetRow]) -> list[list[SheetRow]]:
    """An empty column may part two tables, or only space out one."""
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    groups = [list(group) for is_used, group in groupby(range(max(used) + 1), used.__contains__) if is_used]
    for before, after in pairwise(groups):
        left, right = _columns(rows, 0, after[0]), _columns(rows, after[0], max(used) + 1)
        if len(before) < 2 or len(after) < 2:
            continue
        names_rows = sum(bool(row.at(0)) and not is_amount(row.at(0)) for row in right) >= 0.8 * len(right)
        after_figures = 2 * sum(is_amount(row.at(before[-1])) for row in left) >= len(left)
        shared = [any(row.cells[: after[0]]) and any(row.cells[after[0] :]) for row in rows if len(row.filled) > 1]
        is_level = all(shared[:1]) and sum(shared) >= 0.8 * len(shared)
        has_own_header = _is_header(right[0], right[1:]) and len(right[0].filled) > 1
        if (names_rows and (after_figures or not is_level or right[0].at(0) in left[0].cells)) or (
            has_own_header and not all(shared[:1])
        ):
            return [left, *_side_by_side(right)]
    return [rows]


def _columns(rows: list[SheetRow], start: int, end: int) -> list[SheetRow]:
    def part(row: SheetRow) -> SheetRow:
        return replace(row, cells=row.cells[start:end], continued=frozenset(column - start for column in row.continued))

    return filled_rows(map(part, rows))


def _tables(rows: list[SheetRow]) -> Iterator[_SheetTable]:
    # Where every row stands apart, a gap says nothing.
    if len(rows) > 3 and all(row.after_gap for row in rows[-3:]):
        rows = [replace(row, after_gap=False) for row in rows]
    table, position = None, 0
    while position < len(rows):
        if table is None or (table.body and _ends_at(table, rows, position)):
            if table:
                yield table
            table = _opening(rows[position : position + _SAMPLE])
            position += len(table.above) + len(table.header)
        else:
            table.body.append(rows[position])
            position += 1
    assert table
    yield table


def _opening(rows: list[SheetRow]) -> _SheetTable:
    """A title or a note above the header fills fewer columns than the table does."""
    own = rows[: next((index for index in range(3, len(rows)) if rows[index].after_gap and index > 6), len(rows))]
    counts = [len(row.filled) for row in own]
    usual = sorted(counts)[len(counts) * 3 // 4]
    start = len(list(takewhile(lambda count: count < usual and (count == 1 or 3 * count <= 2 * usual), counts)))
    start = next((index for index in range(start) if _heads_groups(rows[index], rows[index + 1 :])), start)
    depth = int(_is_header(rows[start], rows[start + 1 :]))
    while 0 < depth < _MOST_HEADER_ROWS and _heads_groups(rows[start + depth - 1], rows[start + depth :]):
        depth += 1
    return _SheetTable(rows[:start], rows[start : start + depth])


def _is_header(row: SheetRow, below: list[SheetRow]) -> bool:
    """A first row is the header, unless it holds the same kind of thing as the rows below."""
    if not below:
        return False
    if row.bold and not below[-1].bold:
        return True
    for column in row.filled:
        cell, others = row.cells[column], [other.at(column) for other in below if other.at(column)]
        if is_year(cell) and not any(map(is_year, others[:3])):
            continue
        if is_amount(cell) and 2 * sum(map(is_amount, others)) >= len(others) and row.at(0):
            return False
        if _SENTENCE.search(cell) or len(cell) > _LONGEST_HEADING:
            return False
        if cell.endswith(("?", "？")) and 2 * sum(other.endswith(("?", "？")) for other in others) > len(others):
            return False
    return True


def _heads_groups(row: SheetRow, below: list[SheetRow]) -> bool:
    """Whether the row names groups of columns, whose own headings are in the next."""
    if len(below) < 2 or below[0].after_gap or not _is_header(below[0], below[1:]):
        return False
    lower = below[0]
    if len(row.filled) > 1 and _differs_from(lower, below[1]) and _names_units(lower, below[1:]):
        return True
    if len(lower.filled) < 2:
        return False
    if len(row.filled) == 1 and row.filled[0] <= min(lower.filled[0], below[1].filled[0]):
        return False  # A title.
    if row.continued:
        return any(column in lower.filled for column in row.continued)
    # Without merged cells, as in CSV, a group's name is followed by blanks.
    has_blanks = any(not row.at(column) and column > row.filled[0] for column in lower.filled)
    is_open_below = any(not lower.at(column) for column in [*row.filled, below[1].filled[0]])
    has_repeats = len({lower.at(column) for column in lower.filled}) < len(lower.filled)
    needs_groups = is_open_below or has_repeats
    return has_blanks and needs_groups and _differs_from(lower, below[1]) and _is_header(row, below[1:])


def _names_units(row: SheetRow, below: list[SheetRow]) -> bool:
    """Whether a row of words over figures is more heading. It may also be a row with "none" for its figures."""
    cells = [row.cells[column] for column in row.filled]
    has_no_name = not row.at(below[0].filled[0]) and all(len(cell) <= 12 for cell in cells)
    return has_no_name or (row.bold and not below[0].bold) or all(map(_UNIT.fullmatch, cells))


def _differs_from(header: SheetRow, row: SheetRow) -> bool:
    """Whether the header has a word, or a year, where the row has a figure."""
    pairs = [(header.cells[column], row.at(column)) for column in header.filled]
    return any(is_amount(value) and not is_year(value) and (is_year(h) or not is_amount(h)) for h, value in pairs)


def _ends_at(table: _SheetTable, rows: list[SheetRow], position: int) -> bool:
    """Whether another table begins here, with its header or with a title above that."""
    first, last = rows[position], table.body[-1]
    if not (first.after_gap or (first.bold and not last.bold) or len(first.filled) == 1 < len(last.filled)):
        return False
    ahead = rows[position : position + 12]
    titles = len(list(takewhile(lambda row: len(row.filled) == 1, ahead)))
    if titles > 3 or len(ahead) < titles + 2 or any(row.after_gap for row in ahead[1:titles]):
        return False
    header, *below = ahead[titles:]
    if titles and not first.after_gap and header.after_gap:
        return False  # A note that closes this table.
    if not _is_header(header, below):
        return False
    is_set_apart = first.after_gap or header.bold
    old = {cell for row in table.header for cell in row.cells if cell}
    other_columns = first.after_gap and len(header.cells) != max(len(row.cells) for row in [*table.header, last])
    return (
        (header.bold and not below[0].bold and not last.bold)
        or not old.isdisjoint(header.cells)
        or (is_set_apart and (_differs_from(header, below[0]) or _differs_from(header, last)))
        or (first.after_gap and header.filled[0] > max(last.filled))
        or (other_columns and len(header.cells) >= len(below[0].cells) == len(below[-1].cells))
        or (is_set_apart and any(names.fullmatch(cell) for names in _NAMING_HEADINGS for cell in header.cells))
    )


def _clauses(table: _SheetTable, path: tuple[str, ...]) -> list[ParsedClause]:
    headings = _headings(table.header)
    header = [row.cells for row in table.header]
    rows = [row for row in table.body if row.cells not in header]
    check_unpacked_size(
        sum(len(heading) for row in rows for heading, value in zip(headings, row.cells, strict=False) if value)
    )
    column = _naming_column(headings, rows)
    clauses: list[ParsedClause] = []
    group: tuple[str, ...] = ()
    for number, row in enumerate(rows, start=1):
        filled = row.filled
        stands_alone = len(filled) == 1 and len(headings) > 1 and (row.continued or row.bold or row.after_gap)
        if stands_alone and filled[0] <= table.header[-1].filled[0]:
            # A note, or the name of the rows below it. No column's heading applies to either.
            clauses.append(ParsedClause(shorten(row.text), path, None, row.cells[filled[0]]))
            group = () if _SENTENCE.search(row.text) else (shorten(row.text),)
            continue
        label = shorten(row.at(column).replace("\n", " ")) if column is not None else ""
        text = labelled(headings, _values(row, headings), "\n")
        clauses.append(ParsedClause(label or f"Row {number}", path + group, None, text))
    return clauses


def _headings(header: list[SheetRow]) -> list[str]:
    levels = [_spread(row, header[-1]) for row in header[:-1]] + [row.cells for row in header[-1:]]
    columns = (
        " ".join(dict.fromkeys(each for each in column if each not in (None, "", "-")))
        for column in zip_longest(*levels)
    )
    return [shorten(heading.replace("\n", " ").rstrip(":："), _LONGEST_HEADING) for heading in columns]


def _spread(row: SheetRow, lowest: SheetRow) -> list[str]:
    """The name of each column's group."""
    if row.continued:
        return row.cells
    names = [row.at(0)]
    for column in range(1, max(len(row.cells), len(lowest.cells))):
        names.append(row.at(column) or (names[-1] if lowest.at(column) and lowest.at(column - 1) else ""))
    return names


def _values(row: SheetRow, headings: list[str]) -> list[str]:
    """A value that is merged across columns stands under each of their headings. The row's own name does not."""
    values = [*row.cells]
    for column in row.continued:
        if column < len(values):
            is_name = column < min(row.filled[1:], default=0)
            has_own_heading = column < len(headings) and headings[column] not in ("", headings[column - 1])
            values[column] = values[column] if has_own_heading and not is_name else ""
    return values


def _naming_column(headings: list[str], rows: list[SheetRow]) -> int | None:
    """The column whose heading says that it names the rows, or else the first that tells them apart."""
    for names in _NAMING_HEADINGS:
        for column, heading in enumerate(headings):
            if names.fullmatch(heading):
                return column
    for column in range(max((len(row.cells) for row in rows), default=0)):
        values = {row.at(column) for row in rows} - {""}
        if 10 * len(values) >= 8 * len(rows):
            return column
    return None
