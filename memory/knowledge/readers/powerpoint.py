"""PowerPoint (.pptx). A slide is a page, and its title is a heading."""

from collections.abc import Iterator
from typing import Any

from pptx import Presentation
from pptx.exc import PythonPptxError
from pptx.shapes.group import GroupShape

from memory.errors import InvalidInput
from memory.knowledge.numbering import write_chinese, write_letters, write_roman
from memory.knowledge.prose import clean, name_spans
from memory.knowledge.readers.documents import RunningText, TextBlock
from memory.knowledge.readers.equations import M, equation_text
from memory.knowledge.readers.inline import Shift, TextRun, in_font, join_runs, with_private_signs
from memory.knowledge.readers.limits import check_columns, check_nesting, check_pages
from memory.knowledge.readers.office import Element, explaining_damage, load_xml, office_package
from memory.knowledge.readers.tables import Cell, table_blocks

A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
_CHOICE = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Choice"
_DIAGRAM = "{http://schemas.openxmlformats.org/drawingml/2006/diagram}relIds"
_DIAGRAM_DATA = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}dm"
_FURNITURE = ("sldNum", "ftr", "hdr", "dt")
_SAME_ROW = 180_000
"""Shapes whose tops are closer than this, half a centimetre, are read from left to right."""


def read_powerpoint(data: bytes) -> RunningText:
    blocks: list[TextBlock] = []
    hidden, pictured = [], []
    with office_package(data, suffix=".pptx") as file, explaining_damage(".pptx", PythonPptxError):
        deck: Any = Presentation(file)
        check_pages(len(deck.slides))
        for number, slide in enumerate(deck.slides, start=1):
            if slide.element.get("show") in ("0", "false"):
                hidden.append(number)
                continue
            blocks += _slide(slide, number, deck)
            areas = (shape.width * shape.height for shape in slide.shapes if shape.element.tag == P + "pic")
            if 3 * max(areas, default=0) > (deck.slide_width or 0) * (deck.slide_height or 0):
                pictured.append(number)
    if pictured and not blocks:
        raise InvalidInput("The file has pictures but no text. Save it as PDF, which is read by OCR.")
    warnings = [f"These hidden slides were left out: {name_spans(hidden)}."] if hidden else []
    if pictured:
        warnings.append(
            f"Large pictures were not read, on these slides: {name_spans(pictured)}. "
            "If they hold text, save the file as PDF and load that."
        )
    return RunningText(blocks, warnings=warnings)


def _slide(slide: Any, page: int, deck: Any) -> list[TextBlock]:
    title = slide.shapes.title
    words = " ".join(block.text for block in _text(title.element, page)) if title is not None else ""
    body = [
        block
        for shape in _in_reading_order(slide.shapes, depth=0)
        if shape != title and not (shape.left or 0) >= (deck.slide_width or float("inf"))
        for block in _shape(shape, page)
    ]
    # The library passes over a shape that holds an equation.
    body += [block for choice in slide.element.iter(_CHOICE) for block in _text(choice, page)]
    return [TextBlock(words or f"Slide {page}", page, level=1), *body] if words or body else []


def _in_reading_order(shapes: Any, *, depth: int) -> Iterator[Any]:
    check_nesting(depth)
    rows: list[list[Any]] = []
    for shape in sorted(shapes, key=lambda shape: shape.top or 0):
        if rows and (shape.top or 0) - (rows[-1][0].top or 0) < _SAME_ROW:
            rows[-1].append(shape)
        else:
            rows.append([shape])
    for shape in (shape for row in rows for shape in sorted(row, key=lambda shape: shape.left or 0)):
        if shape.element.xpath("*/p:cNvPr[@hidden = '1' or @hidden = 'true']"):
            continue
        if isinstance(shape, GroupShape):
            yield from _in_reading_order(shape.shapes, depth=depth + 1)
        elif not any(kind in _FURNITURE for kind in shape.element.xpath("*/p:nvPr/p:ph/@type")):
            yield shape


def _shape(shape: Any, page: int) -> list[TextBlock]:
    if getattr(shape, "has_table", False):
        return table_blocks(_rows(shape.table, page))
    if getattr(shape, "has_chart", False):
        return _chart(shape.chart, page)
    diagram = next(shape.element.iter(_DIAGRAM), None)
    if diagram is not None:
        return _text(load_xml(shape.part.related_part(diagram.get(_DIAGRAM_DATA)).blob), page)
    return _text(shape.element, page)


def _rows(table: Any, page: int) -> list[list[Cell]]:
    check_columns(len(table.columns))
    rows: list[list[Cell]] = []
    for row in table.rows:
        cells: list[Cell] = []
        for column, source in enumerate(row.cells):
            if source._tc.vMerge and rows:
                cells.append(rows[-1][column])
            elif source._tc.hMerge and cells:
                cells.append(cells[-1])
            else:
                cells.append(Cell(_text(source._tc, page), is_heading=table.first_row and not rows))
        rows.append(cells)
    return rows


def _chart(chart: Any, page: int) -> list[TextBlock]:
    """Its title, and its figures as a table."""
    blocks = _text(chart.element, page)
    for plot in chart.plots:
        header = ["", *(series.name for series in plot.series)]
        figures = zip(plot.categories, *(series.values for series in plot.series), strict=False)
        rows = [[name, *("" if value is None else f"{value:.10g}" for value in values)] for name, *values in figures]
        cells = [
            [Cell([TextBlock(text, page)] if text else [], row is header) for text in row] for row in [header, *rows]
        ]
        blocks += table_blocks(cells)
    return blocks


def _text(shape: Element, page: int) -> list[TextBlock]:
    blocks = []
    counts: dict[int, int] = {}
    for paragraph in shape.iter(A + "p"):
        text = join_runs(_runs(paragraph))
        if text.strip():
            lines = filter(None, map(clean, (_number(paragraph, counts) + text).split("\n")))
            blocks += [TextBlock(line, page) for line in lines]
    return blocks


def _runs(paragraph: Element) -> Iterator[TextRun]:
    for element in paragraph:
        if element.tag == A + "br":
            yield TextRun("\n")
        elif element.tag not in (A + "r", A + "fld"):
            yield from (TextRun(f" {equation_text(each, _is_shown)} ") for each in element.iter(M + "oMath"))
        elif _is_shown(element):
            lift = float(_property(element, "rPr", "baseline").rstrip("%") or 0)
            text = in_font(element.findtext(A + "t") or "", _property(element, f"rPr/{A}latin", "typeface"))
            text = with_private_signs(text, _property(element, f"rPr/{A}sym", "typeface"))
            yield TextRun(text, Shift.RAISED if lift > 0 else Shift.LOWERED if lift < 0 else Shift.NONE)


def _is_shown(run: Element) -> bool:
    return _property(run, "rPr", "strike") in ("", "noStrike")


def _number(paragraph: Element, counts: dict[int, int]) -> str:
    """The automatic number before a paragraph. `counts` has the last one at each level of its list."""
    level = int(_property(paragraph, "pPr", "lvl") or 0)
    kind = _property(paragraph, f"pPr/{A}buAutoNum", "type")
    for ended in [other for other in counts if other > level or (other == level and not kind)]:
        del counts[ended]
    if not kind:
        return ""
    counts[level] = counts.get(level, int(_property(paragraph, f"pPr/{A}buAutoNum", "startAt") or 1) - 1) + 1
    writers = {"alpha": write_letters, "roman": write_roman, "ea1": write_chinese}
    number = next((write for name, write in writers.items() if kind.startswith(name)), str)(counts[level] % 4000)
    number = number.upper() if "Uc" in kind else number.lower()
    return f"({number}) " if kind.endswith("ParenBoth") else f"{number}) " if kind.endswith("ParenR") else f"{number}. "


def _property(element: Element, path: str, name: str) -> str:
    found = element.find(A + path)
    return "" if found is None else found.get(name, "")
