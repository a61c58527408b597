"""The objects that a PDF's page is drawn from, which only PDFium's C interface reaches."""

from ctypes import POINTER, c_float, c_uint, c_ulong, c_ushort, cast, create_string_buffer
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

_NO_WIDTH = 0.01
"""Points. PDFium passes over text that is narrower."""


def page_objects(page: pdfium.PdfPage) -> list[Any]:
    return [raw.FPDFPage_GetObject(page, index) for index in range(raw.FPDFPage_CountObjects(page))]


def form_objects(form: Any) -> list[Any]:
    return [raw.FPDFFormObj_GetObject(form, index) for index in range(raw.FPDFFormObj_CountObjects(form))]


def matrix_of(drawn: Any, outer: pdfium.PdfMatrix | None) -> pdfium.PdfMatrix:
    own = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(drawn, own)
    matrix = pdfium.PdfMatrix.from_raw(own)
    return matrix.multiply(outer) if outer else matrix


def colour_of(read: Any, drawn: Any) -> list[int]:
    """Red, green, blue and opacity. A pattern counts as black."""
    parts = [c_uint() for _ in range(4)]
    return [part.value for part in parts] if read(drawn, *parts) else [0, 0, 0, 255]


def is_marked_watermark(drawn: Any) -> bool:
    buffer, length = create_string_buffer(64), c_ulong()
    for index in range(raw.FPDFPageObj_CountMarks(drawn)):
        mark = raw.FPDFPageObj_GetMark(drawn, index)
        if raw.FPDFPageObjMark_GetParamStringValue(
            mark, b"Subtype", cast(buffer, POINTER(c_ushort)), len(buffer), length
        ):
            return buffer.raw.startswith("Watermark".encode("utf-16-le"))
    return False


def widen_missing_glyphs(objects: list[Any]) -> None:
    """Keep PDFium from leaving out a character that is drawn by itself, in a font that this machine lacks.

    Such a character has no outline, and PDFium reads no text object whose bounds have no width. The bounds of stroked
    text include the stroke, so the object is measured once as if it were stroked.
    """
    left, right, unused = c_float(), c_float(), c_float()
    for drawn in objects:
        kind = raw.FPDFPageObj_GetType(drawn)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            widen_missing_glyphs(form_objects(drawn))
        if kind != raw.FPDF_PAGEOBJ_TEXT:
            continue
        raw.FPDFPageObj_GetBounds(drawn, left, unused, right, unused)
        if right.value - left.value >= _NO_WIDTH or raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(drawn)):
            continue
        mode = raw.FPDFTextObj_GetTextRenderMode(drawn)
        raw.FPDFTextObj_SetTextRenderMode(drawn, raw.FPDF_TEXTRENDERMODE_STROKE)
        raw.FPDFPageObj_SetStrokeWidth(drawn, 1)
        raw.FPDFPageObj_Transform(drawn, 1, 0, 0, 1, 0, 0)  # It moves nothing, and has the bounds worked out again.
        raw.FPDFTextObj_SetTextRenderMode(drawn, mode)
