"""OpenDocument text (.odt), as it reads with every tracked change accepted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from zipfile import ZipFile

from lxml import etree

from memory.errors import InvalidInput
from memory.knowledge.numbering import write_chinese, write_letters, write_roman
from memory.knowledge.prose import clean, name_some, shorten
from memory.knowledge.readers.documents import TITLE, RunningText, TextBlock
from memory.knowledge.readers.equations import formula_text
from memory.knowledge.readers.inline import Shift, TextRun, in_font, join_runs, tick_box, with_private_signs
from memory.knowledge.readers.limits import MAX_COLUMNS, check_columns, check_lines, check_nesting
from memory.knowledge.readers.office import ENCRYPTED, Element, load_xml, office_package
from memory.knowledge.readers.tables import Cell, table_blocks

_OASIS = "{{urn:oasis:names:tc:opendocument:xmlns:{}:1.0}}"
OFFICE, TEXT, TABLE, STYLE, DRAW, FORM, FO, SVG = map(
    _OASIS.format, ("office", "text", "table", "style", "drawing", "form", "xsl-fo-compatible", "svg-compatible")
)
_LINK = "{http://www.w3.org/1999/xlink}href"
_FIELD = "{urn:openoffice:names:experimental:ooo-ms-interop:xmlns:field:1.0}"
_UNSEEN = {
    *(OFFICE + name for name in ("annotation", "forms", "binary-data")),
    *(TEXT + name for name in ("tracked-changes", "table-of-content", "ruby-text", "number", "placeholder")),
    *(SVG + name for name in ("title", "desc")),
}
_CHARACTERS = {TEXT + "s": " ", TEXT + "tab": "\t", TEXT + "line-break": "\n"}
_NUMERALS = {
    "": lambda number: "",
    "a": write_letters,
    "A": lambda number: write_letters(number).upper(),
    "i": lambda number: write_roman(number).lower(),
    "I": write_roman,
    "一": write_chinese,
}

Look = dict[str, str]
"""The text properties that apply, by their names without a namespace."""


def read_opendocument(data: bytes) -> RunningText:
    with office_package(data, suffix=".odt") as file, ZipFile(file) as package:
        if b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise InvalidInput(ENCRYPTED)
        reader = _OpenDocumentReader(package)
        blocks = list(reader.blocks(reader.content.findall(f"{OFFICE}body/{OFFICE}text")[0], depth=0))
    if reader.unread and not blocks:
        raise InvalidInput("The file has pictures but no text. Save it as PDF, which is read by OCR.")
    warning = f"This was not read: {name_some(reader.unread)}. If it holds text, save the file as PDF and load that."
    return RunningText(blocks, warnings=[warning] if reader.unread else [])


@dataclass
class _List:
    """The count of one list, or of the document's headings."""

    style: Element | None
    counts: dict[int, int] = field(default_factory=dict)

    def next_label(self, level: int, start: str | None) -> str:
        kind = self._level(level)
        self.counts = {other: count for other, count in self.counts.items() if other <= level}
        self.counts[level] = int(start) if start else self.counts.get(level, self._start(level) - 1) + 1
        if kind is None or kind.get(STYLE + "num-format") is None:
            return "" if kind is None else "- "
        first = max(level - int(kind.get(TEXT + "display-levels", 1)) + 1, 1)
        number = ".".join(filter(None, map(self._written, range(first, level + 1))))
        label = kind.get(STYLE + "num-prefix", "") + number + kind.get(STYLE + "num-suffix", "")
        return f"{label}\t" if label.strip() else ""

    def _level(self, level: int) -> Element | None:
        return None if self.style is None else self.style.find(f"*[@{TEXT}level='{level}']")

    def _start(self, level: int) -> int:
        kind = self._level(level)
        return 1 if kind is None else int(kind.get(TEXT + "start-value", 1))

    def _written(self, level: int) -> str:
        kind, count = self._level(level), self.counts.setdefault(level, self._start(level))
        numerals = "1" if kind is None or not 0 < count < 4000 else kind.get(STYLE + "num-format", "")[:1]
        return _NUMERALS.get(numerals, str)(count)


class _OpenDocumentReader:
    def __init__(self, package: ZipFile) -> None:
        self.package = package
        self.content = load_xml(package.read("content.xml"))
        roots = [load_xml(package.read(name)) for name in package.namelist() if name == "styles.xml"] + [self.content]
        self.styles = {_name(style): style for root in roots for style in root.iter(STYLE + "style")}
        self.list_styles = {_name(style): style for root in roots for style in root.iter(TEXT + "list-style")}
        self.headings = _List(next((style for root in roots for style in root.iter(TEXT + "outline-style")), None))
        self.controls = {each.get(FORM + "id"): each for each in self.content.iterfind(f".//*[@{FORM}id]")}
        self.lists: dict[str | None, _List] = {}
        self.unread: list[str] = []
        self.latest, self.count = "", 0

    def blocks(self, container: Element, *, depth: int, label: str = "") -> Iterator[TextBlock]:
        check_nesting(depth)
        for element in filter(_is_shown, container):
            if element.tag in (TEXT + "p", TEXT + "h"):
                yield from self._paragraph(element, depth, label)
                label = ""
            elif element.tag == TEXT + "list":
                yield from self._items(element, self._list_of(element), level=1, depth=depth)
            elif element.tag == TABLE + "table":
                yield from table_blocks(self._rows(element, depth))
            else:
                yield from self.blocks(element, depth=depth + 1)

    def _list_of(self, element: Element) -> _List:
        style = element.get(TEXT + "style-name")
        goes_on = element.get(TEXT + "continue-numbering") == "true"
        earlier = self.lists.get(element.get(TEXT + "continue-list") or (style if goes_on else ""))
        found = _List(self.list_styles.get(style), earlier.counts if earlier else {})
        self.lists[style] = self.lists[element.get("{http://www.w3.org/XML/1998/namespace}id")] = found
        return found

    def _items(self, element: Element, count: _List, *, level: int, depth: int) -> Iterator[TextBlock]:
        check_nesting(depth + level)
        for item in element:
            for index, child in enumerate(item):
                if child.tag == TEXT + "list":
                    yield from self._items(child, count, level=level + 1, depth=depth)
                    continue
                is_numbered = index == 0 and item.tag == TEXT + "list-item"
                label = count.next_label(level, item.get(TEXT + "start-value")) if is_numbered else ""
                yield from self.blocks([child], depth=depth + 1, label=label)

    def _paragraph(self, element: Element, depth: int, label: str) -> Iterator[TextBlock]:
        self.count += 1
        check_lines(self.count)
        look = self._look(element, {})
        after: list[TextBlock] = []
        runs = list(self._runs(element, look, after, depth))
        level = TITLE if "Title" in self._lineage(element) else None
        if element.tag == TEXT + "h":
            level = min(int(element.get(TEXT + "outline-level", 1)), 9)
            if not label and element.get(TEXT + "is-list-header") != "true":
                label = self.headings.next_label(level, element.get(TEXT + "start-value"))
        text = join_runs(runs)
        points = re.fullmatch(r"([\d.]+)pt", look.get("font-size", ""))
        size = float(points[1]) if points else 12
        bold = all(run.bold for run in runs if run.text.strip())
        lines = (label + text).split("\n") if level is None else [label + text]
        for line in filter(None, map(clean, lines)) if text.strip() else ():
            self.latest = line
            yield TextBlock(line, None, level, size, bold)
        yield from after

    def _runs(self, parent: Element, look: Look, after: list[TextBlock], depth: int) -> Iterator[TextRun]:
        """Notes and text boxes are put in `after`, as they would break the sentence."""
        check_nesting(depth)
        yield _run(parent.text, look)
        for element in parent:
            if not _is_shown(element) or (not _is_legible(look) and element.tag == TEXT + "note"):
                pass
            elif element.tag == TEXT + "note":
                mark = f"[{element.findtext(TEXT + 'note-citation')}]"
                words = " ".join(block.text for block in self.blocks(element, depth=depth + 1))
                after.append(TextBlock(f"{mark} {words}", literal=True))
                yield TextRun(mark)
            elif (text := self._drawn(element)) is not None:
                yield TextRun(text if _is_legible(look) else "")
            elif element.tag.startswith(DRAW):
                after += self.blocks(element, depth=depth + 1)
            else:
                yield from self._runs(element, self._look(element, look), after, depth + 1)
            yield _run(element.tail, look)

    def _drawn(self, element: Element) -> str | None:
        """What a form's control or a formula shows, or None for any other element."""
        if element.tag == DRAW + "control":
            return _control_text(self.controls.get(element.get(DRAW + "control")))
        if element.tag == _FIELD + "fieldmark":
            return _field_text(element)
        if element.tag != DRAW + "frame":
            return _CHARACTERS.get(element.tag)
        embedded = element.find(DRAW + "object")
        if embedded is not None:
            part = f"{embedded.get(_LINK, '').removeprefix('./')}/content.xml"
            root = load_xml(self.package.read(part)) if part in self.package.namelist() else embedded
            for node in root.iter():
                node.tag = etree.QName(node).localname
            formula = next(root.iter("math"), None)
            if formula is not None:
                return f" {formula_text(formula)} "
        height = re.match(r"([\d.]+)(cm|in)", element.get(SVG + "height", ""))
        is_tall = height and float(height[1]) > (14 if height[2] == "cm" else 5.5)
        if embedded is not None or (is_tall and element.find(DRAW + "image") is not None):
            what = "a page-sized picture" if embedded is None else "an embedded object"
            self.unread.append(f'{what} after "{shorten(self.latest, 40)}"' if self.latest else f"{what} at the start")
        return None

    def _lineage(self, element: Element) -> list[str]:
        names = [element.get(TEXT + "style-name", "")]
        while names[-1] in self.styles and len(names) < 20:
            names.append(self.styles[names[-1]].get(STYLE + "parent-style-name", ""))
        return names

    def _look(self, element: Element, outer: Look) -> Look:
        look = dict(outer)
        for name in reversed(self._lineage(element)):
            for properties in self.styles[name].iterfind(STYLE + "text-properties") if name in self.styles else ():
                look |= {etree.QName(key).localname: value for key, value in properties.items()}
        return look

    def _rows(self, table: Element, depth: int) -> list[list[Cell]]:
        rows: list[list[Cell]] = []
        spanning: dict[tuple[int, int], Cell] = {}
        for row in table.iter(TABLE + "table-row"):
            if next(row.iterancestors(TABLE + "table")) is not table:
                continue
            cells: list[Cell] = []
            for element in row:
                is_heading = row.getparent().tag == TABLE + "table-header-rows"
                cell = Cell(list(self.blocks(element, depth=depth + 1)), is_heading)
                for down in range(_count(element, "number-rows-spanned")):
                    for across in range(_count(element, "number-columns-spanned")):
                        spanning.setdefault((len(rows) + down, len(cells) + across), cell)
                for _ in range(_count(element, "number-columns-repeated")):
                    cells.append(spanning.pop((len(rows), len(cells)), Cell(cell.blocks, is_heading)))
                check_columns(len(cells))
            rows.append(cells if row.get(TABLE + "visibility", "visible") == "visible" else [])
        return rows


def _name(style: Element) -> str:
    return style.get(STYLE + "name", "")


def _count(cell: Element, attribute: str) -> int:
    return min(int(cell.get(TABLE + attribute, 1)), MAX_COLUMNS)


def _is_shown(element: Element) -> bool:
    is_hidden = element.get(TEXT + "display") == "none" or element.get(TEXT + "is-hidden") == "true"
    hides_itself = element.find(f"{TEXT}hidden-paragraph[@{TEXT}is-hidden='true']") is not None
    return element.tag not in _UNSEEN and not (is_hidden or hides_itself)


def _is_legible(look: Look) -> bool:
    return look.get("display") != "none" and look.get("text-line-through-style", "none") == "none"


def _run(text: str | None, look: Look) -> TextRun:
    if not text or not _is_legible(look):
        return TextRun("")
    position, font = look.get("text-position", "0").split()[0].rstrip("%"), look.get("font-name")
    lift = float({"super": "1", "sub": "-1"}.get(position, position))
    shift = Shift.RAISED if lift > 0 else Shift.LOWERED if lift < 0 else Shift.NONE
    words = with_private_signs(in_font(re.sub(r"[\n\t]", " ", text), font), font)
    return TextRun(words, shift, bold=look.get("font-weight") == "bold")


def _control_text(control: Element | None) -> str:
    if control is None:
        return ""
    if control.tag in (FORM + "checkbox", FORM + "radio"):
        ticked = control.get(FORM + "current-state") == "checked" or control.get(FORM + "current-selected") == "true"
        return f"{tick_box(ticked)} {control.get(FORM + 'label', '')} "
    chosen = [option.get(FORM + "label", "") for option in control if option.get(FORM + "current-selected") == "true"]
    return f" {', '.join(chosen) or control.get(FORM + 'current-value') or control.get(FORM + 'value', '')} "


def _field_text(mark: Element) -> str:
    """A tick box or a drop-down that came from Word."""
    values: dict[str, list[str]] = {}
    for parameter in mark:
        values.setdefault(parameter.get(_FIELD + "name"), []).append(parameter.get(_FIELD + "value", ""))
    if "CHECKBOX" in mark.get(_FIELD + "type", ""):
        return tick_box(values.get("Checkbox_Checked") == ["true"])
    chosen = int(values.get("Dropdown_Selected", ["0"])[0])
    return "".join(values.get("Dropdown_ListEntry", [])[chosen : chosen + 1])
