"""HTML, as a browser would show it."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from memory.knowledge.numbering import write_letters, write_roman
from memory.knowledge.prose import ITEM, clean, ends_sentence, join_wrapped, shorten, width
from memory.knowledge.readers.documents import RunningText, TextBlock
from memory.knowledge.readers.html_elements import drawn_text, integer, is_shown, load_html, shift_of, takes_up_room
from memory.knowledge.readers.inline import Shift, TextRun, join_runs
from memory.knowledge.readers.limits import check_columns, check_lines, check_nesting
from memory.knowledge.readers.markers import find_marker
from memory.knowledge.readers.office import Element
from memory.knowledge.readers.tables import Cell, table_blocks

_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_LIST_TYPES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "none": ""}
_LIST_TYPES |= {"lower-roman": "i", "upper-roman": "I"}

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "p", "section", "summary"),
    *("ol", "pre", "table", "td", "th", "tr", "ul", *_LEVELS),
}
_BOLD = re.compile(r"font-weight\s*:\s*(?:bold|[6-9]00)")
_BREAK = "\u2028"
_WRAPPED_FROM = 50
_WIDEST_CELL = 32


def read_html(text: str) -> RunningText:
    root = load_html(text)
    return RunningText(html_blocks(root), stated_title=shorten(clean(root.findtext("head/title") or "")))


def html_blocks(root: Element) -> list[TextBlock]:
    return _Flow(depth=0, number="").read(root, "")


class _Flow:
    """Gathers inline text until a block element ends the paragraph."""

    def __init__(self, *, depth: int, number: str, bold: bool = False) -> None:
        self.depth = depth
        self.number = number
        self.bold = bold
        self.shift = Shift.NONE
        self.in_preformatted = False
        self.blocks: list[TextBlock] = []
        self.runs: list[TextRun] = []

    def _write_content(self, element: Element) -> None:
        was_bold = self.bold
        self.bold = was_bold or element.tag in ("b", "strong") or bool(_BOLD.search(element.get("style", "")))
        self._write(element.text)
        for child in element:
            if is_shown(child):
                self._add(child)
            self._write(child.tail)
        self.bold = was_bold

    def _write(self, text: str | None) -> None:
        if text:
            self.runs.append(
                TextRun(text.replace("\n", _BREAK) if self.in_preformatted else text, self.shift, self.bold)
            )

    def _add(self, element: Element) -> None:
        tag = element.tag
        if tag == "br":
            self._write(_BREAK)
        elif tag in _BLOCKS:
            self._end_paragraph()
            self.blocks += self.read(element, self.number)
            check_lines(len(self.blocks))
        elif (text := drawn_text(element)) is not None:
            self._write(text)
        else:
            outer = self.shift
            self.depth, self.shift = self.depth + 1, shift_of(element) or outer
            check_nesting(self.depth)
            self._write_content(element)
            self.depth, self.shift = self.depth - 1, outer

    def read(self, element: Element, number: str) -> list[TextBlock]:
        """The blocks of an element that starts on a new line."""
        flow = _Flow(depth=self.depth + 1, number=number, bold=self.bold)
        check_nesting(flow.depth)
        if element.tag in ("ol", "ul"):
            return _list_blocks(element, outer=number, read=flow.read)
        rows = element.xpath("tr | *[not(self::table)]/tr") if element.tag == "table" else []
        if rows:
            return flow._table(element, rows)
        flow.in_preformatted = element.tag == "pre"
        flow._write_content(element)
        flow._end_paragraph()
        if flow.in_preformatted:
            is_code = element.find("code") is not None
            return [TextBlock(line.text, literal=is_code, wrapped=line.wrapped and not is_code) for line in flow.blocks]
        level = _LEVELS.get(element.tag)
        if level and flow.blocks:
            return [TextBlock(" ".join(block.text for block in flow.blocks), level=level)]
        return flow.blocks

    def _end_paragraph(self) -> None:
        lines: list[list[TextRun]] = [[]]
        for run in self.runs:
            for index, part in enumerate(run.text.split(_BREAK)):
                lines += [[]] if index else []
                lines[-1].append(TextRun(part, run.shift, run.bold))
        self.runs = []
        blocks = [_line(runs, keep_tabs=self.in_preformatted) for runs in lines]
        self.blocks += _mark_wrapped([block for block in blocks if block.text])

    def _table(self, table: Element, rows: list[Element]) -> list[TextBlock]:
        check_lines(len(rows))
        spanning: dict[int, tuple[Cell, int]] = {}
        grid = [self._row(row, index, spanning) for index, row in enumerate(rows)]
        hidden = _hidden_columns(table)
        grid = [
            [cell for column, cell in enumerate(cells) if column not in hidden]
            for row, cells in zip(rows, grid, strict=True)
            if is_shown(row) and (row.getparent() is table or is_shown(row.getparent()))
        ]
        # A caption, and whatever else stands outside the rows, is drawn above the table.
        strays = filter(is_shown, table.xpath("*[not(self::tr or tr) or self::table]"))
        return [*(block for stray in strays for block in self.read(stray, "")), *table_blocks(grid)]

    def _row(self, row: Element, index: int, spanning: dict[int, tuple[Cell, int]]) -> list[Cell]:
        """`spanning` holds the last cell of each column, with the row before which it ends."""
        cells: list[Cell] = []
        # A cell that is struck out or invisible still takes up its column. One that is not displayed does not.
        for element in [*filter(takes_up_room, row), None] if len(row) else []:
            while len(cells) in spanning and spanning[len(cells)][1] > index:
                cells.append(spanning[len(cells)][0])
            if element is not None:
                cell = Cell(self.read(element, "") if is_shown(element) else [], is_heading=element.tag == "th")
                for _ in range(min(integer(element, "colspan", 1) or 1, _WIDEST_CELL)):
                    spanning[len(cells)] = cell, index + integer(element, "rowspan", 1)
                    cells.append(cell)
            check_columns(len(cells))
        return cells


def _list_blocks(element: Element, *, outer: str, read: Callable[[Element, str], list[TextBlock]]) -> list[TextBlock]:
    """The items, with the numbers that a browser draws beside them.

    A list inside item 5 has `outer` "5.", and counts 5.1, 5.2. `read` takes an element and its own number.
    """
    if _is_contents(element):
        return []
    kind, count = _list_type(element), integer(element, "start", 1) - 1
    blocks = [TextBlock(clean(element.text or ""))]
    number = outer
    for item in element:
        if item.tag == "li" and is_shown(item):
            count = integer(item, "value", count + 1)
            number = f"{outer}{count}." if kind == "1" else ""
            blocks += _item(_bullet(kind, count, number), read(item, number))
        elif item.tag == "li" and "line-through" in item.get("style", ""):
            count += 1  # Unlike a hidden item, it keeps its number.
        elif is_shown(item):
            blocks += read(item, number)  # Editors often put an inner list beside its item, not inside it.
        blocks.append(TextBlock(clean(item.tail or "")))
    return [block for block in blocks if block.text]


def _item(bullet: str, blocks: list[TextBlock]) -> list[TextBlock]:
    if not blocks or not bullet:
        return blocks
    first, *rest = blocks
    # Authors who type their own numbers hide the list's.
    own = None if first.literal or first.listed else find_marker(first.text)
    if own and (len(own.number) > 1 or not own.label.isdecimal() or own.separator.strip()):
        return blocks
    if first.listed or first.literal:
        return blocks if bullet == "-" else [TextBlock(bullet, listed=True), *blocks]
    return [replace(first, text=f"{bullet} {first.text}", listed=True), *rest]


def _list_type(element: Element) -> str:
    if element.tag == "ul":
        return "-"
    styled = _LIST_STYLE.search(element.get("style", ""))
    return _LIST_TYPES.get(styled[1], "1") if styled else element.get("type", "1")


def _bullet(kind: str, count: int, number: str) -> str:
    if kind == "1":
        return number if number.count(".") == 1 else number.rstrip(".")
    if kind.lower() not in ("a", "i") or not 0 < count < 4000:
        return kind and "-"
    letters = write_letters(count) if kind.lower() == "a" else write_roman(count)
    return f"({letters.lower()})" if kind.islower() else f"{letters.upper()}."


def _is_contents(element: Element) -> bool:
    """Whether a list holds nothing but links to places on the same page."""
    links = 0
    for node in element.iter():
        is_link = node.tag == "a" and node.get("href", "").startswith("#")
        in_link = is_link or next(node.iterancestors("a"), None) is not None
        if (not in_link and (node.text or "").strip()) or (node is not element and (node.tail or "").strip()):
            return False
        links += is_link
    return links > 1


def _hidden_columns(table: Element) -> set[int]:
    shown = [
        is_shown(column) for column in table.xpath("col | colgroup/col") for _ in range(integer(column, "span", 1))
    ]
    return {index for index, is_seen in enumerate(shown) if not is_seen}


def _line(runs: list[TextRun], *, keep_tabs: bool) -> TextBlock:
    source = join_runs(runs) if keep_tabs else join_runs(runs).replace("\t", " ")
    text = join_wrapped([line for line in map(clean, source.split("\n")) if line])
    return TextBlock(text, bold=all(run.bold for run in runs if run.text.strip()))


def _mark_wrapped(lines: list[TextBlock]) -> list[TextBlock]:
    """A long line that breaks off in mid-sentence was wrapped by hand."""
    below = [replace(line, wrapped=True) if _breaks_off(above, line) else line for above, line in pairwise(lines)]
    return lines[:1] + below


def _breaks_off(above: TextBlock, line: TextBlock) -> bool:
    if above.literal or above.bold or ITEM.match(line.text) or ends_sentence(above.text):
        return False
    return width(above.text) >= _WRAPPED_FROM or line.text[0].islower()
