"""Excel's own files since 2007 (.xlsx)."""

import warnings
from contextlib import closing
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from memory.knowledge.readers.documents import ParsedDocument
from memory.knowledge.readers.inline import Shift, TextRun, in_font, join_runs
from memory.knowledge.readers.office import Element, office_package
from memory.knowledge.readers.workbooks import Merge, Sheet, Value, workbook_document

_SHIFTS = {"superscript": Shift.RAISED, "subscript": Shift.LOWERED}
# Chinese, Japanese, Korean and Thai editions save these dates and times by their number alone.
REGIONAL_FORMATS = {
    **dict.fromkeys((27, 36, 50, 52, 57), 'yyyy"年"m"月"'),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), 'm"月"d"日"'),
    **dict.fromkeys((30, 71, 72, 73, 74, 77, 81), "yyyy-mm-dd"),
    **dict.fromkeys((32, 33, 34, 35, 55, 56, 75, 76), "h:mm"),
    31: 'yyyy"年"m"月"d"日"',
}


def read_excel(data: bytes) -> list[ParsedDocument]:
    with office_package(data, suffix=".xlsx") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        workbook = load_workbook(file, read_only=True, data_only=True, rich_text=True, keep_links=False)
        with closing(workbook):
            return [workbook_document(map(_sheet, workbook.worksheets))]


class _CellParser(WorkSheetParser):
    """The streaming worksheet keeps its parser to itself, and with it all that is hidden, merged or not calculated."""

    def parse_cell(self, element: Element) -> Any:
        cell: Any = super().parse_cell(element)
        lacks_result = cell["value"] is None and element.get("t") != "str"
        return cell, lacks_result and element.find(FORMULA_TAG) is not None


def _sheet(source: Any) -> Sheet:
    sheet, workbook = Sheet(source.title, is_hidden=source.sheet_state != "visible"), source.parent
    if sheet.is_hidden:
        return sheet
    regional = {style for style, each in enumerate(workbook._cell_styles) if each.numFmtId in REGIONAL_FORMATS}
    with source._get_source() as xml:
        dates, durations = {*workbook._date_formats, *regional}, workbook._timedelta_formats
        parser: Any = _CellParser(xml, source._shared_strings, True, workbook.epoch, dates, durations, rich_text=True)
        for _, cells in parser.parse():
            for cell, is_uncalculated in cells:
                if is_uncalculated:
                    sheet.uncalculated.append((cell["row"], cell["column"]))
                elif cell["value"] is not None:
                    sheet.put(cell["row"], cell["column"], _value(ReadOnlyCell(source, **cell)))
    sheet.hidden_rows = {int(number) for number, row in parser.row_dimensions.items() if _is_hidden(row, "ht")}
    for letter, columns in parser.column_dimensions.items():
        if _is_hidden(columns, "width"):
            first = column_index_from_string(letter)
            sheet.hidden_columns.update(range(first, min(int(columns.get("max", first)), 16_384) + 1))
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        left, top, right, bottom = range_boundaries(merged.ref)
        if left and top and right and bottom:
            sheet.merges.append(Merge(top, left, bottom, right))
    return sheet


def _is_hidden(attributes: dict[str, str], size: str) -> bool:
    return attributes.get("hidden") in ("1", "true") or float(attributes.get(size, 1)) == 0


def _value(cell: Any) -> Value:
    content, font = cell.value, cell.font
    if isinstance(content, str | CellRichText):
        runs = []
        for part in [content] if isinstance(content, str) else content:
            own, name = (font, font.name) if isinstance(part, str) else (part.font, part.font.rFont)
            if not own.strike:
                runs.append(TextRun(in_font(str(part), name), _SHIFTS.get(own.vertAlign or "", Shift.NONE)))
        content = join_runs(runs)
    elif font.strike:
        content = ""  # Its row is still no empty row, which would end a table.
    pattern = REGIONAL_FORMATS.get(cell.style_array.numFmtId) or cell.number_format or "General"
    return Value(content, pattern if content != "" else "General", bool(font.b))
