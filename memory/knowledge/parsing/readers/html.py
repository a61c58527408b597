"""HTML, as a browser would show it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lxml import etree

from memory.knowledge.parsing.blocks import Block
from memory.knowledge.parsing.documents import ParsedDocument
from memory.knowledge.parsing.limits import MAX_COLUMNS, MAX_NESTING, check_columns, check_lines, check_nesting
from memory.knowledge.parsing.markers import find_marker
from memory.knowledge.parsing.numerals import write_letters, write_roman
from memory.knowledge.parsing.prose import ITEM, clean, ends_sentence, join_wrapped, shorten, width
from memory.knowledge.parsing.readers.decoding import load_text
from memory.knowledge.parsing.readers.tables import Cell, table_blocks
from memory.knowledge.parsing.splitter import split

Element = etree._Element

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "p", "section", "summary"),
    *("td", "th", "tr", *_LEVELS),
}
_UNSEEN = {"head", "script", "style", "template", "noscript", "nav", "svg", "select", "iframe", "del", "rt"}
_FURNITURE = {"navigation", "banner", "contentinfo", "search", "doc-toc"}
_HIDDEN = re.compile(r"display\s*:\s*none")
_BOLD = re.compile(r"font-weight\s*:\s*(?:bold|[6-9]00)")
_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_LIST_TYPES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "none": ""}
_LIST_TYPES |= {"lower-roman": "i", "upper-roman": "I"}
_BREAK = "\u2028"
_WRAPPED_FROM = 50


def read_html(data: bytes) -> list[ParsedDocument]:
    root = load_html(load_text(data))
    return [split(html_blocks(root), stated_title=shorten(clean(root.findtext("head/title") or "")))]


def load_html(text: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.replace("\0", "").encode(errors="replace") or b" ", parser)
    if any("depth" in error.message.lower() for error in parser.error_log.filter_from_fatals()):
        check_nesting(MAX_NESTING + 1)  # The parser has given up, and left out the rest.
    if root is None:
        return etree.Element("html")
    # Old pages open these again and again without closing them.
    etree.strip_tags(root, "font", "i", "u")
    return root


def html_blocks(root: Element) -> list[Block]:
    flow = _Flow(depth=0, number="")
    flow.walk(root)
    return flow.finish()


class _Flow:
    """Gathers inline text until a block element ends the paragraph."""

    def __init__(self, *, depth: int, number: str, bold: bool = False) -> None:
        self.depth = depth
        self.number = number
        self.bold = bold
        self.blocks: list[Block] = []
        self.runs: list[tuple[str, bool]] = []

    def finish(self) -> list[Block]:
        self._end_paragraph()
        return self.blocks

    def walk(self, element: Element) -> None:
        self.depth += 1
        check_nesting(self.depth)
        was_bold = self.bold
        self.bold = was_bold or element.tag in ("b", "strong") or bool(_BOLD.search(element.get("style", "")))
        self._write(element.text)
        for child in element:
            if _is_shown(child):
                self._add(child)
            self._write(child.tail)
        self.bold = was_bold
        self.depth -= 1

    def _write(self, text: str | None) -> None:
        if text:
            self.runs.append((text, self.bold))

    def _add(self, element: Element) -> None:
        tag = element.tag
        if tag == "br":
            self._write(_BREAK)
        elif tag == "sup" and self.runs and self.runs[-1][0][-1].isdigit():
            self._write("^")  # Or a footnote's mark would turn 30 days into 301.
            self.walk(element)
        elif tag in _BLOCKS or tag in ("table", "ol", "ul", "pre"):
            self._end_paragraph()
            self.blocks += self._blocks_of(element)
            check_lines(len(self.blocks))
        else:
            self.walk(element)

    def _blocks_of(self, element: Element) -> list[Block]:
        match element.tag:
            case "table":
                return self._table(element)
            case "ol" | "ul":
                return list(self._list(element))
            case "pre":
                lines = "".join(element.itertext()).split("\n")
                return _unwrapped(
                    [Block(text, literal=element.find("code") is not None) for text in map(clean, lines) if text]
                )
        blocks = self._inside(element)
        if (level := _LEVELS.get(element.tag)) and blocks:
            return [Block(" ".join(block.text for block in blocks), level=level)]
        return blocks

    def _inside(self, element: Element, *, number: str | None = None) -> list[Block]:
        flow = _Flow(depth=self.depth, number=self.number if number is None else number, bold=self.bold)
        flow.walk(element)
        return flow.finish()

    def _end_paragraph(self) -> None:
        lines: list[list[tuple[str, bool]]] = [[]]
        for text, bold in self.runs:
            for index, part in enumerate(text.split(_BREAK)):
                lines += [[]] if index else []
                lines[-1].append((part, bold))
        self.runs = []
        self.blocks += _unwrapped([block for runs in lines if (block := _line(runs)).text])

    def _list(self, element: Element) -> Iterator[Block]:
        """A browser draws the numbers, so they are restored. A list inside item 5 counts 5.1, 5.2."""
        check_nesting(self.depth + 1)
        if _is_contents(element):
            return
        kind = _list_type(element)
        count = _integer(element, "start", 1) - 1
        yield from filter(lambda block: block.text, [Block(clean(element.text or ""))])
        for item in filter(_is_shown, element):
            self.depth += 1
            if item.tag == "li":
                count = _integer(item, "value", count + 1)
                number = f"{self.number}{count}." if kind == "1" else ""
                yield from _item(_bullet(kind, count, number), self._inside(item, number=number))
            else:
                yield from self._blocks_of(item)
            self.depth -= 1
            yield from filter(lambda block: block.text, [Block(clean(item.tail or ""))])

    def _table(self, table: Element) -> list[Block]:
        rows: list[list[Cell]] = []
        spanning: dict[int, tuple[Cell, int]] = {}
        for index, row in enumerate(table.xpath("tr | *[not(self::table)]/tr")):
            cells: list[Cell] = []
            for element in [*filter(_is_shown, row), None]:
                while spanning.get(len(cells), (None, 0))[1] > index:
                    cells.append(spanning[len(cells)][0])
                if element is not None:
                    cell = Cell(self._inside(element, number=""), is_heading=element.tag == "th")
                    for _ in range(min(max(_integer(element, "colspan", 1), 1), MAX_COLUMNS // 8)):
                        spanning[len(cells)] = cell, index + _integer(element, "rowspan", 1)
                        cells.append(cell)
                check_columns(len(cells))
            rows.append(cells)
        if not rows:
            return self._inside(table)
        strays = table.xpath("*[not(self::tr or tr) or self::table]")
        return [*(block for stray in filter(_is_shown, strays) for block in self._inside(stray)), *table_blocks(rows)]


def _line(runs: list[tuple[str, bool]]) -> Block:
    source = "".join(text for text, _ in runs).replace("\t", " ")
    text = join_wrapped([line for line in map(clean, source.split("\n")) if line])
    return Block(text, bold=all(bold for text, bold in runs if text.strip()))


def _unwrapped(lines: list[Block]) -> list[Block]:
    """A long line that breaks off in mid-sentence was wrapped by hand."""
    groups: list[tuple[bool, list[Block]]] = []
    for above, line in zip([None, *lines], lines, strict=False):
        runs_on = above is not None and _breaks_off(above, line)
        if runs_on and not find_marker(line.text):
            groups[-1][1].append(line)
        else:
            groups.append((runs_on, [line]))
    return [
        replace(group[0], text=join_wrapped([line.text for line in group]), wrapped=wrapped)
        if wrapped or len(group) > 1
        else group[0]
        for wrapped, group in groups
    ]


def _breaks_off(above: Block, line: Block) -> bool:
    if above.literal or above.bold or ITEM.match(line.text) or ends_sentence(above.text):
        return False
    return width(above.text) >= _WRAPPED_FROM or line.text[0].islower()


def _item(bullet: str, blocks: list[Block]) -> list[Block]:
    if not blocks or not bullet:
        return blocks
    first, *rest = blocks
    # Authors who type their own numbers hide the list's.
    own = None if first.literal or first.listed else find_marker(first.text)
    if own and (len(own.number) > 1 or not own.label.isdecimal() or own.separator.strip()):
        return blocks
    if first.listed or first.literal:
        return blocks if bullet == "-" else [Block(bullet, listed=True), *blocks]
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


def _is_shown(element: Element) -> bool:
    if element.tag in _UNSEEN or element.get("role") in _FURNITURE:
        return False
    if element.tag == "footer" and element.getparent().tag == "body":
        return False
    if element.tag == "a" and element.get("href", "").startswith("#") and element.text in ("¶", "#"):
        return False
    return not _HIDDEN.search(element.get("style", ""))


def _integer(element: Element, attribute: str, default: int) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() and len(value) < 6 else default
