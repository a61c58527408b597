"""What was added on top of a PDF's page: the values of its form, typed remarks, and lines that strike text out."""

from collections.abc import Callable
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from memory.knowledge.readers.inline import tick_box
from memory.knowledge.readers.pdf.words import Box, Word


class Annotations:
    """Those that the page shows. `box` turns the left, bottom, right and top in the file into a box on the page."""

    def __init__(self, page: pdfium.PdfPage, box: Callable[[float, float, float, float], Box]) -> None:
        self.page, self.box = page, box
        self.words: list[Word] = []
        self.strokes: list[Box] = []
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, index)
            try:
                if not raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW):
                    self._read(annotation)
            finally:
                raw.FPDFPage_CloseAnnot(annotation)

    def _read(self, annotation: Any) -> None:
        kind, sides = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, sides)
        box = self.box(sides.left, sides.bottom, sides.right, sides.top)
        if kind == raw.FPDF_ANNOT_STRIKEOUT:
            for area in self._marked_areas(annotation) or [box]:
                middle = area.top + area.height / 2
                self.strokes.append(area._replace(top=middle, bottom=middle))
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            self._add(_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"), box)
        elif kind == raw.FPDF_ANNOT_WIDGET:
            self._add(self._field_value(annotation), box)

    def _marked_areas(self, annotation: Any) -> list[Box]:
        areas, corners = [], raw.FS_QUADPOINTSF()
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, index, corners)
            across, up = (corners.x1, corners.x2, corners.x3), (corners.y1, corners.y2, corners.y3)
            areas.append(self.box(min(across), min(up), max(across), max(up)))
        return areas

    def _add(self, text: str, box: Box) -> None:
        text = " ".join(text.split())
        if text:
            size = min(max(box.height - 2, 6), 10)
            right = min(box.right, box.left + 0.5 * size * len(text))
            self.words.append(Word(text, box.left, right, box.top + min(box.height, 24) / 2 + 0.3 * size, size))

    def _field_value(self, field: Any) -> str:
        form = self.page.formenv
        kind = raw.FPDFAnnot_GetFormFieldType(form, field) if form else -1
        if kind < 0:
            return _string(raw.FPDFAnnot_GetStringValue, field, b"V")
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            return tick_box(bool(raw.FPDFAnnot_IsChecked(form, field)))
        if kind in (raw.FPDF_FORMFIELD_PUSHBUTTON, raw.FPDF_FORMFIELD_SIGNATURE):
            return ""
        options = range(raw.FPDFAnnot_GetOptionCount(form, field))
        chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, field, index)]
        labels = [_string(raw.FPDFAnnot_GetOptionLabel, form, field, index) for index in chosen]
        return ", ".join(labels) or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _string(read: Any, *arguments: Any) -> str:
    """Call one of the functions that first say how much room their UTF-16 text needs."""
    buffer = create_string_buffer(max(read(*arguments, None, 0), 2))
    read(*arguments, cast(buffer, POINTER(c_ushort)), len(buffer))
    return buffer.raw.decode("utf-16-le", errors="replace").rstrip("\0")
