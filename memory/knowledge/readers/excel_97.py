"""Excel's files up to 2003 (.xls)."""

import io
from typing import Any

import xlrd
from openpyxl.styles.numbers import is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from xlrd.compdoc import CompDocError

from memory.errors import InvalidInput
from memory.knowledge.readers.documents import ParsedDocument
from memory.knowledge.readers.excel import REGIONAL_FORMATS, read_excel
from memory.knowledge.readers.inline import Shift, TextRun, in_font, join_runs
from memory.knowledge.readers.office import ENCRYPTED, explaining_damage
from memory.knowledge.readers.workbooks import Merge, Sheet, Value, workbook_document

_SHIFTS = {1: Shift.RAISED, 2: Shift.LOWERED}


def read_excel_97(data: bytes) -> list[ParsedDocument]:
    if data.startswith(b"PK"):
        return read_excel(data)
    with explaining_damage(".xls", xlrd.XLRDError, CompDocError):
        try:
            book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
        except xlrd.XLRDError as error:
            if "encrypted" in str(error):
                raise InvalidInput(ENCRYPTED) from None
            raise
        return [workbook_document(map(_sheet, book.sheets()))]


def _sheet(source: Any) -> Sheet:
    sheet = Sheet(
        source.name,
        is_hidden=bool(source.visibility),
        merges=[Merge(top + 1, left + 1, bottom, right) for top, bottom, left, right in source.merged_cells],
        hidden_rows={row + 1 for row, info in source.rowinfo_map.items() if info.hidden},
        hidden_columns={column + 1 for column, info in source.colinfo_map.items() if info.hidden or not info.width},
    )
    for row in range(source.nrows):
        for column, cell in enumerate(source.row(row)):
            if cell.ctype not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                changes = source.rich_text_runlist_map.get((row, column), [])
                sheet.put(row + 1, column + 1, _value(cell, changes, source.book))
    return sheet


def _value(cell: Any, changes: list[tuple[int, int]], book: Any) -> Value:
    """`changes` says where in a text each further font begins."""
    style = book.xf_list[cell.xf_index]
    font, stated = book.font_list[style.font_index], book.format_map.get(style.format_key)
    pattern = (stated and stated.format_str) or REGIONAL_FORMATS.get(style.format_key, "General")
    content = cell.value
    if cell.ctype == xlrd.XL_CELL_TEXT:
        starts = [(0, style.font_index), *changes]
        ends = [start for start, _ in changes] + [len(content)]
        parts = [(content[start:end], book.font_list[index]) for (start, index), end in zip(starts, ends, strict=True)]
        content = join_runs(
            TextRun(in_font(text, own.name), _SHIFTS.get(own.escapement, Shift.NONE))
            for text, own in parts
            if not own.struck_out
        )
    elif font.struck_out:
        content, pattern = "", "General"
    elif cell.ctype == xlrd.XL_CELL_DATE:
        content = from_excel(content, MAC_EPOCH if book.datemode else WINDOWS_EPOCH, is_timedelta_format(pattern))
    elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
        content = bool(content)
    elif cell.ctype == xlrd.XL_CELL_ERROR:
        content = xlrd.error_text_from_code[content]
    return Value(content, pattern, font.weight >= 700)
