"""PDF, through PDFium."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from ctypes import create_string_buffer
from itertools import groupby
from math import hypot

import pypdfium2 as pdfium
from pypdfium2 import raw

from memory.errors import InvalidInput
from memory.knowledge.parsing.documents import ParsedDocument
from memory.knowledge.parsing.limits import check_lines, check_pages
from memory.knowledge.parsing.prose import HAN, clean
from memory.knowledge.parsing.readers.lines import Line, reflow
from memory.knowledge.parsing.readers.margins import drop_running_lines
from memory.knowledge.parsing.readers.pdf_streams import check_streams
from memory.knowledge.parsing.splitter import split

# PDFium is not thread-safe, even across documents. Every object is also closed while this is held,
# because the garbage collector would close it on any thread.
_PDFIUM = threading.Lock()

# PDFium joins the two halves of a hyphenated word with U+FFFE in place of the line break.
_LINE = re.compile("[^\r\n\ufffe]+\ufffe?")
# PDFium takes the gaps in justified Chinese, and those around its digits, for spaces.
_FALSE_SPACES = re.compile(
    rf"(?<![{HAN}])[{HAN}](?: [{HAN}，。、；]){{5,}}(?![{HAN}])|(?<=[{HAN}，、（]) ?\d{{1,9}} (?=[{HAN}])"
)
_UNREADABLE = re.compile("[\x00-\x08\x0e-\x1f\ufffd\ue000-\uf6ff]")
# Fonts map some glyphs to look-alikes that no search would match: ligatures, Kangxi radicals, shifted Thai marks.
_LOOK_ALIKES = {
    code: unicodedata.normalize("NFKC", chr(code)) for code in (*range(0xFB00, 0xFB07), *range(0x2F00, 0x2FD6))
}
_LOOK_ALIKES |= dict(
    zip(
        map(ord, "⺠⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻩⻬⻮⻰"),
        "民西见角贝车长门青韦页风飞食马骨鬼鱼鸟黄齐齿龙",
        strict=True,
    )
)
_THAI_MARKS = (0x10, *range(0x34, 0x38), *range(0x48, 0x4D), *range(0x48, 0x4D), 0x0D, 0x31, 0x4D, 0x47)
_THAI_MARKS += (*range(0x48, 0x4D), *range(0x38, 0x3B))
_LOOK_ALIKES |= {code: chr(0x0E00 + mark) for code, mark in enumerate(_THAI_MARKS, start=0xF700)}
_LOOK_ALIKES |= dict.fromkeys((0xF0A7, 0xF0B7, 0xF06C, 0xF0D8), "•")
_STAMP = 40
"""Characters. A scanner's stamp or a page number does not make a scanned page readable."""


def read_pdf(data: bytes) -> list[ParsedDocument]:
    check_streams(data)
    with _PDFIUM:
        pages, pictured = _load(data)
    pages = drop_running_lines(pages)
    scanned = [number for number in pictured if sum(len(line.text) for line in pages[number - 1]) < _STAMP]
    readable = {number for number, page in enumerate(pages, start=1) if page}.difference(scanned)
    if scanned and not readable:
        raise InvalidInput(
            f"The PDF is scanned or has no readable text ({_name_pages(scanned)}), so OCR is needed. "
            "Run it through an OCR program, such as OCRmyPDF, and load the result."
        )
    warning = f"No text could be read from {_name_pages(scanned)}, which may be scanned. OCR is needed to include it."
    return [split(reflow([line for page in pages for line in page]), warnings=(warning,) if scanned else ())]


def _load(data: bytes) -> tuple[list[list[Line]], list[int]]:
    """The lines of each page, and the numbers of the pages that are mostly a picture."""
    pages: list[list[Line]] = []
    pictured: list[int] = []
    count = 0
    try:
        with closing(pdfium.PdfDocument(data)) as document:
            check_pages(len(document))
            for number in range(1, len(document) + 1):
                with closing(document[number - 1]) as page, closing(page.get_textpage()) as text:
                    pages.append(list(_lines(text, number, page.get_bbox())))
                    check_lines(count := count + len(pages[-1]))
                    if _is_picture(page, pages[-1], characters=text.count_chars()):
                        pictured.append(number)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InvalidInput("The PDF is encrypted. Save a copy without the password, and load that.") from None
        raise InvalidInput("The file is corrupt, or is not a PDF. Export or download it again.") from None
    return pages, pictured


def _lines(text: pdfium.PdfTextPage, page: int, box: tuple[float, float, float, float]) -> Iterator[Line]:
    content = text.get_text_range(errors="replace")
    if 3 * len(_UNREADABLE.findall(content)) > len(content):
        return  # The font does not say which characters its glyphs stand for.
    _, foot, _, head = box
    position = units = 0
    for match in _LINE.finditer(content):
        if not (words := _words(match[0])):
            continue
        start = match.end() - len(match[0].lstrip())
        units += _utf16_length(content[position:start])
        position, length = start, _utf16_length(match[0].strip())
        first, middle, last = (
            max(raw.FPDFText_GetCharIndexFromTextIndex(text, units + offset), 0)
            for offset in (0, length // 2, length - 1)
        )
        left, baseline, _, _ = text.get_charbox(first, loose=True)
        right = text.get_charbox(last, loose=True)[2]
        size = sorted(_size(text, index) for index in (first, middle, last))[1]
        bold = _is_bold(text, first) and _is_bold(text, last)
        yield Line(words, page, left, right, head - baseline - size, size, head - foot, bold)


def _words(line: str) -> str:
    words = clean(line.translate(_LOOK_ALIKES).replace("\ufffe", "-").replace("\t", " "))
    return _FALSE_SPACES.sub(lambda match: match[0].replace(" ", ""), words)


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _size(text: pdfium.PdfTextPage, index: int) -> float:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text, index, matrix)
    size = raw.FPDFText_GetFontSize(text, index) * hypot(matrix.c, matrix.d)
    return round(2 * size) / 2 if 1 <= size <= 1000 else 1


def _is_bold(text: pdfium.PdfTextPage, index: int) -> bool:
    name = create_string_buffer(128)
    raw.FPDFText_GetFontInfo(text, index, name, len(name), None)
    return any(word in name.value.lower() for word in (b"bold", b"black", b"simhei"))


def _is_picture(page: pdfium.PdfPage, lines: list[Line], *, characters: int) -> bool:
    if not lines and characters > _STAMP:
        return True
    width, height = page.get_size()
    covered = shapes = 0.0
    for drawn in page.get_objects(filter=(raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH)) if len(lines) < 10 else ():
        if drawn.type == raw.FPDF_PAGEOBJ_PATH:
            shapes += 1
        else:
            left, bottom, right, top = drawn.get_bounds()
            covered += (right - left) * (top - bottom)
    # Letters that were turned into outlines are as unreadable as a scan.
    return covered > width * height / 4 or (not lines and (covered > 0 or shapes > _STAMP))


def _name_pages(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    named = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"page {named}" if len(numbers) == 1 else f"pages {named}"
