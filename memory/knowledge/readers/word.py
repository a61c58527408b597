"""Word (.docx), as it reads with every tracked change accepted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import docx
from docx.document import Document
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml

from memory.errors import InvalidInput
from memory.knowledge.prose import clean, name_some, shorten
from memory.knowledge.readers.documents import RunningText, TextBlock
from memory.knowledge.readers.equations import M, equation_text
from memory.knowledge.readers.inline import TextRun, in_font, join_runs, tick_box, with_private_signs
from memory.knowledge.readers.limits import check_columns, check_lines, check_nesting
from memory.knowledge.readers.office import Element, office_package
from memory.knowledge.readers.tables import Cell, table_blocks
from memory.knowledge.readers.word_numbers import Numbering
from memory.knowledge.readers.word_styles import Styles, W, font_of, is_on, value_of

# A fallback repeats a text box for old readers.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_UNSEEN = {_FALLBACK, *(W + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"))}
_EQUATIONS = {M + "oMath", M + "oMathPara"}
_PICTURE_NAME = "{http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing}docPr"
_LONGEST_SIGN = 20
"""Characters. A picture in a table that is described in no more, such as "Yes", stands for those words."""
_UNREAD = {
    W + "altChunk": "an embedded document",
    W + "object": "an embedded object",
    "{http://schemas.openxmlformats.org/drawingml/2006/chart}chart": "a chart",
    "{http://schemas.openxmlformats.org/drawingml/2006/diagram}relIds": "a SmartArt diagram",
}
_CHARACTERS = {W + "tab": "\t", W + "ptab": "\t", W + "br": "\n", W + "cr": "\n", W + "noBreakHyphen": "-"}
_NOTES = {"footnote": RELATIONSHIP_TYPE.FOOTNOTES, "endnote": RELATIONSHIP_TYPE.ENDNOTES}
_PICTURE = "{http://schemas.openxmlformats.org/drawingml/2006/picture}pic"
_EXTENT = "{http://schemas.openxmlformats.org/drawingml/2006/main}ext"
_HALF_A_PAGE = 5_000_000
"""The height of a picture that may be a scanned page, in English Metric Units."""


def read_word(data: bytes) -> RunningText:
    with office_package(data, suffix=".docx") as file:
        document = docx.Document(file)
        body = document.element.body
        blocks = list(_WordReader(document).blocks(body, depth=0))
        unread = [(_UNREAD[element.tag], element) for element in body.iter(*_UNREAD)]
        for picture in body.iter(_PICTURE):
            if any(int(size.get("cy", 0)) >= _HALF_A_PAGE for size in picture.iter(_EXTENT)):
                unread.append(("a page-sized picture", picture))
        if not blocks and next(body.iter(_PICTURE), None) is not None:
            raise InvalidInput("The file has pictures but no text. Save it as PDF, which is read by OCR.")
    places = name_some([f"{what} {_place(element)}" for what, element in unread])
    warning = f"This was not read: {places}. If it holds text, save the file as PDF and load that."
    return RunningText(blocks, warnings=[warning] if unread else [])


def _place(element: Element) -> str:
    before = element.xpath("preceding::*[local-name() = 'p'][normalize-space()][1]")
    words = "".join(text.text or "" for paragraph in before for text in paragraph.iter(W + "t"))
    return f'after "{shorten(words, 40)}"' if words else "at the start"


@dataclass
class _Paragraph:
    style: str
    parts: list[TextRun] = field(default_factory=list)
    runs: list[Element] = field(default_factory=list)
    """Those that show any text."""
    boxes: list[Element] = field(default_factory=list)
    notes: list[tuple[int, Element]] = field(default_factory=list)
    has_unseen_text: bool = False


class _WordReader:
    def __init__(self, document: Document) -> None:
        self.styles = Styles(document.styles.element)
        self.numbering = Numbering(_related(document, RELATIONSHIP_TYPE.NUMBERING), self.styles)
        self.notes: dict[tuple[str, str | None], Element] = {}
        for kind, relationship in _NOTES.items():
            part = _related(document, relationship)
            if part is not None:
                self.notes |= {(f"{W}{kind}Reference", note.get(W + "id")): note for note in part}
        self.note_count = self.paragraph_count = 0
        # Word lays pages out as it draws them. Only a file that records where they broke has page numbers.
        self.page = 1 if next(document.element.iter(W + "lastRenderedPageBreak"), None) is not None else None

    def blocks(self, container: Element, *, depth: int) -> Iterator[TextBlock]:
        check_nesting(depth)
        for element in _within(container, {W + "p", W + "tbl"}):
            if element.tag == W + "p":
                yield from self._paragraph(element, depth)
            else:
                yield from table_blocks(self._rows(element, depth))

    def _paragraph(self, element: Element, depth: int) -> Iterator[TextBlock]:
        self.paragraph_count += 1
        check_lines(self.paragraph_count)
        style, page = self.styles.style_of(element), self.page
        content = _Paragraph(style)
        self._gather(element, content)
        text = join_runs(content.parts)
        if page is not None:
            page += text[: len(text) - len(text.lstrip())].count("\f")
        is_deleted = value_of(element, "pPr/rPr/del") or value_of(element, "pPr/rPr/moveFrom")
        # Word gives a hidden paragraph no number. One that is struck out keeps its place in the count.
        is_hidden = not content.runs and is_on(
            value_of(element, "pPr/rPr/vanish") or self.styles.inherited(style, "rPr/vanish")
        )
        label = "" if is_deleted or is_hidden else self.numbering.next_label(element, style)
        if content.runs and not self.styles.name(style).startswith("toc "):
            yield from self._lines(label + text.replace("\f", "").lstrip(), element, content.runs, page)
        elif label and label != "- " and not content.has_unseen_text:
            yield TextBlock(clean(label), page)
        for box in content.boxes:
            yield from self.blocks(box, depth=depth + 1)
        for number, note in content.notes:
            words = " ".join(block.text for block in self.blocks(note, depth=depth + 1))
            yield TextBlock(f"[{number}] {words}".strip(), page, literal=True)

    def _lines(self, text: str, element: Element, runs: list[Element], page: int | None) -> Iterator[TextBlock]:
        style = self.styles.style_of(element)
        level = self.styles.level(element, style)
        size = min(self.styles.size(run, style) for run in (runs[0], runs[-1]))
        bold = all(self.styles.is_bold(run, style) for run in runs)
        # Pasted text often has line breaks where it means paragraphs.
        for line in map(clean, text.split("\n") if level is None else [text]):
            if line:
                yield TextBlock(line, page, level, size, bold)

    def _gather(self, parent: Element, content: _Paragraph) -> None:
        for element in parent:
            tag = element.tag
            if not self._is_shown(element, content.style):
                content.has_unseen_text |= tag == W + "r"
            elif (text := self._text_of(element, content)) is not None:
                content.parts.append(TextRun(text, self.styles.shift(parent, content.style)))
                content.runs += [parent] if text.strip() else []
            elif tag == W + "lastRenderedPageBreak" and self.page is not None:
                self.page += 1
                content.parts.append(TextRun("\f"))
            elif tag == W + "txbxContent":
                content.boxes.append(element)
            elif (note := self.notes.pop((tag, element.get(W + "id")), None)) is not None:
                self.note_count += 1
                content.parts.append(TextRun(f"[{self.note_count}]"))
                content.notes.append((self.note_count, note))
            else:
                self._gather(element, content)

    def _is_shown(self, element: Element, style: str) -> bool:
        return self.styles.is_shown(element, style) if element.tag in (W + "r", M + "r") else _is_seen(element)

    def _text_of(self, element: Element, content: _Paragraph) -> str | None:
        """What the element itself shows, or None if that is up to the elements inside it."""
        if element.tag == W + "t":
            font = font_of(element.getparent())
            return with_private_signs(in_font(element.text or "", font), font)
        if element.tag == W + "sym":
            return with_private_signs(in_font(chr(int(element.get(W + "char", "20"), 16)), element.get(W + "font")), "")
        if element.tag == W + "ffData":
            return _form_field(element)
        if element.tag in _EQUATIONS:
            text = equation_text(element, lambda part: self._is_shown(part, content.style))
            return f" {text}" if content.parts and content.parts[-1].text[-1:].isdigit() else text
        return _CHARACTERS.get(element.tag)

    def _rows(self, table: Element, depth: int) -> list[list[Cell]]:
        rows: list[list[Cell]] = []
        for row in _within(table, {W + "tr"}):
            if value_of(row, "trPr/del") or is_on(value_of(row, "trPr/hidden")):
                continue
            above = rows[-1] if rows else []
            skipped = int(value_of(row, "trPr/gridBefore") or 0)
            check_columns(skipped)
            cells = [Cell([])] * skipped
            for element in _within(row, {W + "tc"}):
                cell = Cell(list(self.blocks(element, depth=depth + 1)), is_on(value_of(row, "trPr/tblHeader")))
                is_merged_up = value_of(element, "tcPr/vMerge") in ("on", "continue")
                if is_merged_up and len(cells) < len(above) and not cell.blocks:
                    cell = above[len(cells)]
                elif value_of(element, "tcPr/hMerge") in ("on", "continue") and cells and not cell.blocks:
                    cell = cells[-1]
                elif not cell.blocks:
                    cell = Cell(_described_pictures(element), cell.is_heading)
                span = max(int(value_of(element, "tcPr/gridSpan") or 1), 1)
                check_columns(len(cells) + span)
                cells += [cell] * span
            rows.append(cells)
        return rows


def _form_field(data: Element) -> str:
    """A tick box or a drop-down keeps its state here. A text field has runs of its own."""
    if value_of(data, "checkBox"):
        return tick_box(is_on(value_of(data, "checkBox/checked") or value_of(data, "checkBox/default")))
    entries = [entry.get(W + "val", "") for entry in data.iter(W + "listEntry")]
    chosen = int(value_of(data, "ddList/result") or value_of(data, "ddList/default") or 0)
    return "".join(entries[chosen : chosen + 1])


def _described_pictures(cell: Element) -> list[TextBlock]:
    descriptions = (clean(name.get("descr", "")) for name in cell.iter(_PICTURE_NAME))
    return [TextBlock(words) for words in descriptions if 0 < len(words) <= _LONGEST_SIGN]


def _is_seen(element: Element) -> bool:
    """A content control that nobody has filled in shows only its prompt."""
    is_prompt = element.tag == W + "sdt" and is_on(value_of(element, "sdtPr/showingPlcHdr"))
    return element.tag not in _UNSEEN and not is_prompt


def _within(container: Element, tags: set[str]) -> Iterator[Element]:
    """The elements with these tags, looking through content controls and other wrappers."""
    for element in container:
        if element.tag in tags:
            yield element
        elif _is_seen(element):
            yield from _within(element, tags)


def _related(document: Document, relationship: str) -> Element | None:
    parts = (link.target_part for link in document.part.rels.values() if link.reltype == relationship)
    return next((parse_xml(part.blob) for part in parts), None)
