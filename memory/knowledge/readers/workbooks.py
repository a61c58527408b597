"""What a person sees of a workbook's sheets, whichever file format stored them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from openpyxl.utils import get_column_letter

from memory.knowledge.prose import name_some, name_spans
from memory.knowledge.readers.documents import ParsedDocument
from memory.knowledge.readers.limits import MAX_COLUMNS, check_columns, check_lines, check_unpacked_size
from memory.knowledge.readers.number_formats import (
    Moment,
    plain_number,
    show_moment,
    show_numbers,
    show_text,
)
from memory.knowledge.readers.sheets import SheetRow, filled_rows, sheets_document

Place = tuple[int, int]
"""A row and a column, counted from 1."""

_LONGEST_SHARED_VALUE = 2000


class Value(NamedTuple):
    content: Any
    pattern: str
    bold: bool


class Merge(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Sheet:
    """Struck-out text is in none of its values."""

    name: str
    is_hidden: bool = False
    values: dict[int, dict[int, Value]] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncalculated: list[Place] = field(default_factory=list)
    size: int = 0

    def put(self, row: int, column: int, value: Value) -> None:
        if column > MAX_COLUMNS:
            check_columns(column)
        if row not in self.values:
            self.values[row] = {}
            check_lines(len(self.values))
        self.values[row][column] = value
        # Excel stores a repeated value once, so the size of its package does not bound the text.
        if isinstance(value.content, str) and len(value.content) > 50:
            self.size += len(value.content)
            check_unpacked_size(self.size)


def workbook_document(sheets: Iterable[Sheet]) -> ParsedDocument:
    seen: dict[str, list[SheetRow]] = {}
    warnings = []
    for sheet in sheets:
        if sheet.is_hidden:
            warnings.append(f"The hidden sheet {sheet.name} was left out.")
            continue
        texts, unformatted = _texts(sheet)
        seen[sheet.name] = filled_rows(_rows(sheet, texts))
        check_lines(sum(map(len, seen.values())))
        warnings += _warnings(sheet, unformatted)
    return sheets_document(seen, warnings=tuple(warnings))


def _texts(sheet: Sheet) -> tuple[dict[int, dict[int, str]], list[Place]]:
    """Each cell's text by row and column, and the numbers whose format could not be read."""
    values = (value for row in sheet.values.values() for value in row.values())
    numbers = show_numbers({(value.content, value.pattern) for value in values if _is_formatted_number(value)})
    texts: dict[int, dict[int, str]] = {}
    unformatted = []
    for number, row in sheet.values.items():
        texts[number] = {}
        for column, value in row.items():
            text = numbers.get((value.content, value.pattern)) if _is_formatted_number(value) else _shown(value)
            if text is None:
                unformatted.append((number, column))
            texts[number][column] = _shown(value) if text is None else text
    return texts, unformatted


def _is_formatted_number(value: Value) -> bool:
    return type(value.content) in (int, float) and value.pattern.lower() not in ("general", "@", "")


def _shown(value: Value) -> str:
    match value.content:
        case bool(switch):
            return str(switch).upper()
        case int(number) | float(number):
            return plain_number(number)
        case moment if isinstance(moment, Moment):
            return show_moment(moment, value.pattern)
        case text:
            return text if value.pattern == "General" else show_text(text, value.pattern)


def _rows(sheet: Sheet, texts: dict[int, dict[int, str]]) -> Iterable[SheetRow]:
    """A merged value, such as a category, belongs to each row and column that it covers."""
    columns = [column for column in range(1, MAX_COLUMNS + 1) if column not in sheet.hidden_columns]
    waiting = sorted(sheet.merges, reverse=True)
    merges: list[Merge] = []
    previous = 0
    for number in sorted(texts.keys() - sheet.hidden_rows):
        while waiting and waiting[-1].top <= number:
            merges.append(waiting.pop())
        merges = [merge for merge in merges if merge.bottom >= number]
        row, continued = dict(texts[number]), set()
        for merge in merges:
            shared = texts.get(merge.top, {}).get(merge.left, "")
            covered = [column for column in columns if merge.left <= column <= merge.right]
            if number == merge.top or len(shared) <= _LONGEST_SHARED_VALUE:
                row.update(dict.fromkeys(covered, shared))
                continued.update(covered[1:])
        last = max(row)
        shown = [column for column in columns[:last] if column <= last]
        yield SheetRow(
            cells=[row.get(column, "") for column in shown],
            continued=frozenset(index for index, column in enumerate(shown) if column in continued),
            bold=all(value.bold for value in sheet.values[number].values()),
            after_gap=any(
                above not in sheet.hidden_rows and above not in texts for above in range(previous + 1, number)
            ),
        )
        previous = number


def _warnings(sheet: Sheet, unformatted: list[Place]) -> list[str]:
    def cells(places: list[Place]) -> str:
        return name_some([f"{get_column_letter(column)}{row}" for row, column in places])

    filled_columns = {column for row in sheet.values.values() for column in row}
    rows = sorted(sheet.hidden_rows.intersection(sheet.values))
    columns = [get_column_letter(column) for column in sorted(sheet.hidden_columns & filled_columns)]
    problems = (
        (rows, f"these hidden rows were left out: {name_spans(rows)}."),
        (columns, f"these hidden columns were left out: {name_some(columns)}."),
        (
            sheet.uncalculated,
            f"the formulas in {cells(sheet.uncalculated)} have no saved result, and were left out. "
            "Open the file in a spreadsheet program and save it again.",
        ),
        (unformatted, f"the number format of {cells(unformatted)} could not be applied, so a unit may be missing."),
    )
    return [f"In the sheet {sheet.name}, {problem}" for found, problem in problems if found]
