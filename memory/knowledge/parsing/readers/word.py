"""Word (.docx), as it reads with every tracked change accepted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import docx
from docx.document import Document
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml

from memory.errors import InvalidInput
from memory.knowledge.parsing.blocks import Block
from memory.knowledge.parsing.documents import ParsedDocument
from memory.knowledge.parsing.limits import check_columns, check_lines, check_nesting
from memory.knowledge.parsing.prose import clean
from memory.knowledge.parsing.readers.office import office_package
from memory.knowledge.parsing.readers.tables import Cell, table_blocks
from memory.knowledge.parsing.readers.word_numbers import Numbering
from memory.knowledge.parsing.readers.word_styles import Element, Styles, W, is_on, value_of
from memory.knowledge.parsing.splitter import split

# A fallback repeats a text box for old readers.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_UNSEEN = {_FALLBACK, *(W + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"))}
_TEXT = {W + "t", "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"}
_CHARACTERS = {W + "tab": "\t", W + "ptab": "\t", W + "br": "\n", W + "cr": "\n", W + "noBreakHyphen": "-"}
_NOTES = {"footnote": RELATIONSHIP_TYPE.FOOTNOTES, "endnote": RELATIONSHIP_TYPE.ENDNOTES}
_PICTURE = "{http://schemas.openxmlformats.org/drawingml/2006/picture}pic"
_EXTENT = "{http://schemas.openxmlformats.org/drawingml/2006/main}ext"
_HALF_A_PAGE = 5_000_000
"""The height of a picture that may be a scanned page, in English Metric Units."""


def read_word(data: bytes) -> list[ParsedDocument]:
    with office_package(data, suffix=".docx") as file:
        document = docx.Document(file)
        body = document.element.body
        blocks = list(_Reader(document).blocks(body, depth=0))
        heights = [int(size.get("cy", 0)) for picture in body.iter(_PICTURE) for size in picture.iter(_EXTENT)]
    if heights and not blocks:
        raise InvalidInput("The file has pictures but no text, so OCR is needed. Run them through an OCR program.")
    warnings = []
    if scans := sum(height >= _HALF_A_PAGE for height in heights):
        warnings.append(f"Page-sized pictures were not read ({scans}). If they are scanned text, OCR is needed.")
    if body.find(W + "altChunk") is not None:
        warnings.append("An embedded document was not read. Open the file in Word and save it again to include it.")
    return [split(blocks, warnings=tuple(warnings))]


@dataclass
class _Paragraph:
    parts: list[str] = field(default_factory=list)
    runs: list[Element] = field(default_factory=list)
    """Those that show any text."""
    boxes: list[Element] = field(default_factory=list)
    notes: list[tuple[int, Element]] = field(default_factory=list)


class _Reader:
    def __init__(self, document: Document) -> None:
        self.styles = Styles(document.styles.element)
        self.numbering = Numbering(_related(document, RELATIONSHIP_TYPE.NUMBERING), self.styles)
        self.notes = {
            (f"{W}{kind}Reference", note.get(W + "id")): note
            for kind, relationship in _NOTES.items()
            if (part := _related(document, relationship)) is not None
            for note in part
        }
        self.note_count = self.paragraph_count = 0
        # Word lays pages out as it draws them. Only a file that records where they broke has page numbers.
        self.page = 1 if next(document.element.iter(W + "lastRenderedPageBreak"), None) is not None else None

    def blocks(self, container: Element, *, depth: int) -> Iterator[Block]:
        check_nesting(depth)
        for element in _within(container, {W + "p", W + "tbl"}):
            if element.tag == W + "p":
                yield from self._paragraph(element, depth)
            else:
                yield from table_blocks(self._rows(element, depth))

    def _paragraph(self, element: Element, depth: int) -> Iterator[Block]:
        self.paragraph_count += 1
        check_lines(self.paragraph_count)
        content, style = _Paragraph(), self.styles.style_of(element)
        page = self.page
        self._gather(element, content)
        text = "".join(content.parts)
        if page is not None:
            page += text[: len(text) - len(text.lstrip())].count("\f")
        is_deleted = value_of(element, "pPr/rPr/del") or value_of(element, "pPr/rPr/moveFrom")
        label = "" if is_deleted else self.numbering.next_label(element, style)
        if content.runs and not self.styles.name(style).startswith("toc "):
            yield from self._lines(label + text.replace("\f", "").lstrip(), element, content.runs, page)
        elif label and label != "- ":
            yield Block(clean(label), page)
        for box in content.boxes:
            yield from self.blocks(box, depth=depth + 1)
        for number, note in content.notes:
            words = " ".join(block.text for block in self.blocks(note, depth=depth + 1))
            yield Block(f"[{number}] {words}".strip(), page, literal=True)

    def _lines(self, text: str, element: Element, runs: list[Element], page: int | None) -> Iterator[Block]:
        style = self.styles.style_of(element)
        level = self.styles.level(element, style)
        size = min(self.styles.size(run, style) for run in (runs[0], runs[-1]))
        bold = all(self.styles.is_bold(run, style) for run in runs)
        # Pasted text often has line breaks where it means paragraphs.
        for line in map(clean, text.split("\n") if level is None else [text]):
            if line:
                yield Block(line, page, level, size, bold)

    def _gather(self, parent: Element, content: _Paragraph) -> None:
        for element in parent:
            tag = element.tag
            if tag in _TEXT:
                content.parts.append(element.text or "")
                content.runs += [parent] if (element.text or "").strip() else []
            elif tag in _CHARACTERS:
                content.parts.append(_CHARACTERS[tag])
            elif tag == W + "lastRenderedPageBreak" and self.page is not None:
                self.page += 1
                content.parts.append("\f")
            elif tag == W + "txbxContent":
                content.boxes.append(element)
            elif (note := self.notes.pop((tag, element.get(W + "id")), None)) is not None:
                self.note_count += 1
                content.parts.append(f"[{self.note_count}]")
                content.notes.append((self.note_count, note))
            elif tag not in _UNSEEN and not (tag == W + "r" and is_on(value_of(element, "rPr/vanish"))):
                self._gather(element, content)

    def _rows(self, table: Element, depth: int) -> list[list[Cell]]:
        rows: list[list[Cell]] = []
        for row in _within(table, {W + "tr"}):
            if value_of(row, "trPr/del"):
                continue
            above = rows[-1] if rows else []
            check_columns(skipped := int(value_of(row, "trPr/gridBefore") or 0))
            cells = [Cell([])] * skipped
            for element in _within(row, {W + "tc"}):
                cell = Cell(list(self.blocks(element, depth=depth + 1)), is_on(value_of(row, "trPr/tblHeader")))
                if (
                    value_of(element, "tcPr/vMerge") in ("on", "continue")
                    and len(cells) < len(above)
                    and not cell.blocks
                ):
                    cell = above[len(cells)]
                span = max(int(value_of(element, "tcPr/gridSpan") or 1), 1)
                check_columns(len(cells) + span)
                cells += [cell] * span
            rows.append(cells)
        return rows


def _within(container: Element, tags: set[str]) -> Iterator[Element]:
    """The elements with these tags, looking through content controls and other wrappers."""
    for element in container:
        if element.tag in tags:
            yield element
        elif element.tag not in _UNSEEN:
            yield from _within(element, tags)


def _related(document: Document, relationship: str) -> Element | None:
    parts = (link.target_part for link in document.part.rels.values() if link.reltype == relationship)
    return next((parse_xml(part.blob) for part in parts), None)
