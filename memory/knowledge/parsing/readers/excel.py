"""Excel (.xlsx), with each value as the cell shows it."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from memory.knowledge.parsing.documents import ParsedDocument
from memory.knowledge.parsing.limits import MAX_COLUMNS, check_columns, check_lines
from memory.knowledge.parsing.readers.office import office_package
from memory.knowledge.parsing.readers.sheets import Row, filled_rows, sheets_document

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')
_LAST_ROW = 1_048_576
_LONGEST_SHARED_VALUE = 2000


def read_excel(data: bytes) -> list[ParsedDocument]:
    sheets: dict[str, list[Row]] = {}
    warnings = []
    with (
        office_package(data, suffix=".xlsx") as file,
        closing(load_workbook(file, read_only=True, data_only=True)) as workbook,
        ZipFile(file) as package,
    ):
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                sheets[sheet.title] = filled_rows(_rows(sheet, package))
                check_lines(sum(map(len, sheets.values())))
            else:
                warnings.append(f"The hidden sheet {sheet.title} was left out.")
    return [sheets_document(sheets, warnings=tuple(warnings))]


def _merged_down(xml: bytes) -> dict[tuple[int, int], int]:
    """The last row of each merged range, by its first row and column. The streaming reader does not tell."""
    ranges = (range_boundaries(found.decode()) for found in _MERGED.findall(xml))
    return {(top, left - 1): bottom for left, top, _, bottom in ranges if left and top and bottom and bottom > top}


def _rows(sheet: Any, package: ZipFile) -> Iterator[Row]:
    """A value that is merged down several rows, such as a category, belongs to each of them."""
    merged = _merged_down(package.read(sheet._worksheet_path))
    sheet.reset_dimensions()  # Some programs state a size that is too small.
    shared: dict[int, tuple[str, int]] = {}
    for number, cells in zip(range(1, _LAST_ROW + 1), sheet.iter_rows(), strict=False):
        if len(cells) > MAX_COLUMNS and any(cell.value is not None for cell in cells[MAX_COLUMNS:]):
            check_columns(len(cells))
        row = [_shown(cell) for cell in cells[:MAX_COLUMNS]]
        if not any(row):
            continue
        shared = {column: held for column, held in shared.items() if held[1] >= number}
        row += [""] * (max(shared, default=0) + 1 - len(row))
        for column, value in enumerate(row):
            if (number, column) in merged and len(value) <= _LONGEST_SHARED_VALUE:
                shared[column] = value, merged[number, column]
            elif column in shared and not value:
                row[column] = shared[column][0]
        yield row


def _shown(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool(value):
            return str(value).upper()
        case datetime() as moment:
            return str(moment.date() if moment.time() == time() else moment)
        case int(number) | float(number):
            return _number(number, cell.number_format or "")
        case value:
            return str(value)


def _number(number: float, pattern: str) -> str:
    if "%" in pattern:
        return f"{number * 100:.12g}%"
    if re.fullmatch("0{2,20}", pattern) and isinstance(number, int):
        return f"{number:0{len(pattern)}}"
    currency = re.search(r"(?<!\[)[$€£¥￥฿]", pattern)
    return f"{currency[0] if currency else ''}{number:.15g}"
