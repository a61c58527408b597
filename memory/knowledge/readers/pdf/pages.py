"""What a PDF's page shows, through PDFium: no hidden or struck-out text, no watermark, and its form filled in."""

import math
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ctypes import addressof, c_double, c_float, c_int, create_string_buffer
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from memory.errors import InvalidInput
from memory.knowledge.prose import HAN
from memory.knowledge.readers.inline import UNREADABLE, in_font, with_private_signs
from memory.knowledge.readers.pdf.annotations import Annotations
from memory.knowledge.readers.pdf.objects import (
    colour_of,
    form_objects,
    is_marked_watermark,
    matrix_of,
    page_objects,
    widen_missing_glyphs,
)
from memory.knowledge.readers.pdf.words import STRUCK, Box, Word, close_letter_spacing

# PDFium is not thread-safe, even across documents. Every object is also closed while this is held,
# because the garbage collector would close it on any thread.
_PDFIUM = threading.Lock()

# Digits are taken apart from letters, as they may be a raised mark. U+FFFE is a hyphen at the end of a line.
_TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|[{HAN}]{{1,8}}|[^\s\d{HAN}\ufffe]+\ufffe?|\ufffe")
_NO_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff]")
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
_LOOK_ALIKES |= {0xFFFE: "-", 0x02: "-"}
_BOLD = re.compile("bold|black|simhei|cmbx", re.IGNORECASE)
_THIN = 3
"""Points. A shape that is no thicker is a line."""
_MOST_SEGMENTS = 2000
_WATERMARK_SIZE = 24
_SLANT = 10
"""Degrees. Text that leans more than this off the page's axes is a watermark or a stamp."""


@contextmanager
def open_pdf(data: bytes) -> Iterator[pdfium.PdfDocument]:
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as document:
            if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
                raise InvalidInput(
                    "The PDF is an XFA form, whose pages hold no content. Print it to PDF, and load that."
                )
            if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            yield document
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise InvalidInput("The PDF is encrypted. Save a copy without the password, and load that.") from None
        raise InvalidInput("The file is corrupt, or is not a PDF. Export or download it again.") from None


@contextmanager
def open_page(document: pdfium.PdfDocument, number: int) -> Iterator["PdfPage"]:
    with closing(document[number - 1]) as page:
        widen_missing_glyphs(page_objects(page))
        with closing(page.get_textpage()) as text:
            yield PdfPage(page, text)


@dataclass(frozen=True, slots=True)
class _Type:
    """How one text object is drawn."""

    font: str
    size: float
    bold: bool
    angle: float
    order: int
    is_invisible: bool
    is_white: bool
    is_watermark: bool
    is_large_and_faint: bool


class PdfPage:
    """`turn` is the number of quarter turns, anticlockwise, by which its text runs off the horizontal."""

    def __init__(self, page: pdfium.PdfPage, text: pdfium.PdfTextPage) -> None:
        self.page, self.text, self.handle = page, text, text.raw
        self.content = self._content()
        self.turn, self._glyph_angle = self._directions()
        left, bottom, right, top = page.get_bbox()
        self._corner = [(left, top), (left, bottom), (right, bottom), (right, top)][self.turn]
        _, _, self.width, self.height = self.box(left, bottom, right, top)
        self.rules: list[Box] = []
        self.pictures: list[Box] = []
        self.outlines = 0
        """Curved shapes, which may be letters."""
        self.words: list[Word] = []
        self.invisible: list[Word] = []
        """Over a scan, these are what another program has recognised in it."""
        self._shaded: list[Box] = []
        self.tints: list[tuple[Box, list[int]]] = []
        # Opaque shapes that may hide what was drawn before them, with their order, by each height that they cover.
        self._patches: dict[int, list[tuple[int, Box]]] = {}
        self._strokes: list[Box] = []
        self._order: dict[int, int] = {}
        self._watermarks: set[int] = set()
        self._types: dict[int, _Type] = {}
        self._walk(page_objects(page))
        annotations = Annotations(page, self.box)
        self._strokes += annotations.strokes
        self._read_words()
        close_letter_spacing(self.words)
        self.words = self._without_struck(self.words) + annotations.words

    def point(self, x: float, y: float) -> tuple[float, float]:
        x, y = x - self._corner[0], y - self._corner[1]
        return ((x, -y), (y, x), (-x, y), (-y, -x))[self.turn]

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        (x1, y1), (x2, y2) = self.point(left, bottom), self.point(right, top)
        return Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))

    def render(self, scale: float) -> Any:
        """An upright picture of the page, as a Pillow image."""
        rotation = (90 * self.turn - self.page.get_rotation()) % 360
        with closing(self.page.render(scale=scale, rotation=rotation)) as bitmap:
            return bitmap.to_pil().convert("RGB")

    def _content(self) -> str:
        """One character for each of PDFium's, so that the two share their positions."""
        count = self.text.count_chars()
        content = self.text.get_text_range(errors="surrogatepass")
        if len(content) == count:
            return content
        return "".join(chr(min(raw.FPDFText_GetUnicode(self.handle, index), 0x10FFFF)) for index in range(count))

    def _directions(self) -> tuple[int, float]:
        """Which way the text runs, and how its letters stand. The two differ in vertical Chinese."""
        steps: Counter[int] = Counter()
        angles: Counter[int] = Counter()
        for index in range(0, len(self.content) - 1, len(self.content) // 40 + 1):
            pair = self.content[index : index + 2]
            if not pair.isalnum():
                continue
            angle = self._angle(index)
            (x1, y1), (x2, y2) = self._origin(index), self._origin(index + 1)
            step = math.degrees(math.atan2(y2 - y1, x2 - x1)) if re.match(f"[{HAN}]{{2}}", pair) else angle
            if abs((angle + 45) % 90 - 45) < _SLANT:
                steps[round(step / 90) % 4] += 1
                angles[round(angle / 90) % 4] += 1
        shown = self.page.get_rotation() // 90
        return max(steps, key=steps.__getitem__, default=shown), 90 * max(angles, key=angles.__getitem__, default=shown)

    def _origin(self, index: int) -> tuple[float, float]:
        x, y = c_double(), c_double()
        raw.FPDFText_GetCharOrigin(self.handle, index, x, y)
        return x.value, y.value

    def _angle(self, index: int) -> float:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self.handle, index, matrix)
        return math.degrees(math.atan2(matrix.b, matrix.a))

    def _walk(self, objects: list[Any], outer: pdfium.PdfMatrix | None = None, *, in_watermark: bool = False) -> None:
        for drawn in objects:
            kind = raw.FPDFPageObj_GetType(drawn)
            self._order[addressof(drawn.contents)] = len(self._order)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                if in_watermark:
                    self._watermarks.add(addressof(drawn.contents))
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._read_shape(drawn, outer)
            elif kind == raw.FPDF_PAGEOBJ_FORM:
                inner = form_objects(drawn)
                self._walk(inner, matrix_of(drawn, outer), in_watermark=in_watermark or is_marked_watermark(drawn))
            else:
                sides = [c_float() for _ in range(4)]
                raw.FPDFPageObj_GetBounds(drawn, *sides)
                bounds = [side.value for side in sides]
                box = self.box(*(outer.on_rect(*bounds) if outer else bounds))
                (self.pictures if kind == raw.FPDF_PAGEOBJ_IMAGE else self._shaded).append(box)

    def _read_shape(self, shape: Any, outer: pdfium.PdfMatrix | None) -> None:
        filled, stroked = c_int(), c_int()
        raw.FPDFPath_GetDrawMode(shape, filled, stroked)
        *fill, opacity = colour_of(raw.FPDFPageObj_GetFillColor, shape)
        is_inked = bool(filled.value) and min(fill) < 250 and opacity > 0
        for points, is_curved in self._figures(shape, matrix_of(shape, outer)):
            across, down = zip(*points, strict=True)
            box = Box(min(across), min(down), max(across), max(down))
            edges = [
                Box(min(a[0], b[0]), min(a[1], b[1]), max(a[0], b[0]), max(a[1], b[1])) for a, b in pairwise(points)
            ]
            straight = [edge for edge in edges if min(edge.width, edge.height) < 1]
            is_box = not is_curved and len(straight) == len(edges)
            self.outlines += is_curved and is_inked
            if min(box.width, box.height) <= _THIN:
                self.rules.append(box)
                self._strokes += [box] if is_inked or stroked.value else []
                continue
            if is_box and stroked.value:
                self.rules += straight
            elif (
                is_box and is_inked and not any(tint == fill and _lies_in(box, area) for area, tint in self.tints[-40:])
            ):
                self.tints.append((box, fill))
            if is_inked:
                self._shaded.append(box)
            if is_box and filled.value and box.height < 40 and not raw.FPDFPageObj_HasTransparency(shape):
                for y in range(int(box.top), int(box.bottom) + 1):
                    self._patches.setdefault(y, []).append((len(self._order), box))

    def _figures(self, shape: Any, matrix: pdfium.PdfMatrix) -> Iterator[tuple[list[tuple[float, float]], bool]]:
        """The points of each unbroken part of a path, and whether it has curves."""
        x, y = c_float(), c_float()
        points: list[tuple[float, float]] = []
        is_curved = False
        for index in range(min(raw.FPDFPath_CountSegments(shape), _MOST_SEGMENTS)):
            segment = raw.FPDFPath_GetPathSegment(shape, index)
            kind = raw.FPDFPathSegment_GetType(segment)
            if kind == raw.FPDF_SEGMENT_MOVETO:
                if points[1:]:
                    yield points, is_curved
                points, is_curved = [], False
            is_curved |= kind == raw.FPDF_SEGMENT_BEZIERTO
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            points.append(self.point(*matrix.on_point(x.value, y.value)))
        if points[1:]:
            yield points, is_curved

    def _read_words(self) -> None:
        doubtful: list[Word] = []
        faint: dict[_Type, list[Word]] = {}
        for token in _TOKEN.finditer(self.content):
            for characters in self._uniform_parts(range(*token.span())):
                kind = self._type(characters.start)
                word = None if kind.is_watermark else self._word(characters, kind)
                if word is None:
                    continue
                if kind.is_invisible:
                    self.invisible.append(word)
                elif kind.is_large_and_faint:
                    faint.setdefault(kind, []).append(word)
                else:
                    (doubtful if self._may_be_hidden(word, kind) else self.words).append(word)
        seen = self._showing(doubtful)
        seen += [word for words in faint.values() if not self._lies_behind_text(words) for word in words]
        if seen:
            self.words = sorted(self.words + seen, key=lambda word: word.characters.start)

    def _showing(self, words: list[Word]) -> list[Word]:
        """Those that leave a trace in a picture of the page, with no other word in their place."""
        if not words:
            return []
        picture = self.render(1).convert("L")

        def leaves_a_trace(word: Word) -> bool:
            left, top = max(word.left, 0), max(word.baseline - 0.6 * word.size, 0)
            darkest, lightest = picture.crop(
                (left, top, max(word.right, left + 1), max(word.baseline, top + 1))
            ).getextrema()
            return lightest - darkest > 40

        return [word for word in words if leaves_a_trace(word) and not self._overlaps_text(word)]

    def _lies_behind_text(self, words: list[Word]) -> bool:
        """Whether large, pale words are a watermark, and not a title."""
        is_central = all(0.3 < word.middle / self.height < 0.7 and word.text == word.text.upper() for word in words)
        return any(map(self._overlaps_text, words)) or (is_central and len(self.words) > 10)

    def _overlaps_text(self, word: Word) -> bool:
        box = Box(word.left, word.baseline - 0.7 * word.size, word.right, word.baseline)
        return any(
            box.holds(other) or (other.left < word.centre < other.right and box.top < other.middle < box.bottom)
            for other in self.words
        )

    def _uniform_parts(self, characters: range) -> list[range]:
        """Nearly every word is drawn in one go. Any other may change its size on the way, or leap to the next cell."""
        if len(characters) == 1:
            return [characters]
        is_figure = self.content[characters.start].isdigit()
        if not is_figure and self._object(characters.start) == self._object(characters[-1]):
            return [characters]
        starts = [characters.start]
        for index, (before, box) in zip(characters[1:], pairwise(map(self._extent, characters)), strict=True):
            is_level = abs(box.top - before.top) < 0.7 and abs(box.bottom - before.bottom) < 0.7
            if not is_level or box.left - before.right > 0.25 * box.height:
                starts.append(index)
        return [range(*span) for span in pairwise([*starts, characters.stop])]

    def _extent(self, index: int) -> Box:
        box = raw.FS_RECTF()
        raw.FPDFText_GetLooseCharBox(self.handle, index, box)
        return self.box(box.left, box.bottom, box.right, box.top)

    def _object(self, index: int) -> int:
        drawn = raw.FPDFText_GetTextObject(self.handle, index)
        return addressof(drawn.contents) if drawn else 0

    def _type(self, index: int) -> _Type:
        key = self._object(index)
        if key not in self._types:
            drawn, matrix = raw.FPDFText_GetTextObject(self.handle, index), raw.FS_MATRIX()
            name = create_string_buffer(128)
            raw.FPDFText_GetMatrix(self.handle, index, matrix)
            raw.FPDFText_GetFontInfo(self.handle, index, name, len(name), None)
            font, mode = name.value.decode(errors="replace"), raw.FPDFTextObj_GetTextRenderMode(drawn)
            size = abs(raw.FPDFText_GetFontSize(self.handle, index)) * math.hypot(matrix.c, matrix.d)
            if not 2 <= size <= 1000:
                size = self.box(*self.text.get_charbox(index, loose=True)).height
            angle = (math.degrees(math.atan2(matrix.b, matrix.a)) - self._glyph_angle + 180) % 360 - 180
            is_outline = mode == raw.FPDF_TEXTRENDERMODE_STROKE
            *colour, opacity = colour_of(
                raw.FPDFPageObj_GetStrokeColor if is_outline else raw.FPDFPageObj_GetFillColor, drawn
            )
            is_white = min(colour) >= 250 and mode != raw.FPDF_TEXTRENDERMODE_FILL_STROKE
            is_faint = not is_white and (255 - sum(colour) / 3) * opacity / 255 < 110
            self._types[key] = _Type(
                font=font,
                size=max(round(2 * size) / 2, 1),
                bold=bool(_BOLD.search(font)) or mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE,
                angle=angle,
                order=self._order.get(key, 0),
                is_invisible=mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or not opacity,
                is_white=is_white,
                is_watermark=key in self._watermarks
                or (abs((angle + 45) % 90 - 45) > _SLANT and (size > 14 or is_faint))
                or (size > 14 and is_marked_watermark(drawn)),
                is_large_and_faint=size >= _WATERMARK_SIZE and (is_faint or opacity < 160),
            )
        return self._types[key]

    def _word(self, characters: range, kind: _Type) -> Word | None:
        first, last = raw.FS_RECTF(), raw.FS_RECTF()
        raw.FPDFText_GetLooseCharBox(self.handle, characters.start, first)
        raw.FPDFText_GetLooseCharBox(self.handle, characters[-1], last)
        box = self.box(
            min(first.left, last.left),
            min(first.bottom, last.bottom),
            max(first.right, last.right),
            max(first.top, last.top),
        )
        if box.right < 0 or box.left > self.width or box.bottom < 0 or box.top > self.height:
            return None
        text = self.content[characters.start : characters.stop]
        if not (text.isascii() and text.isprintable()):
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_LOOK_ALIKES)
            text = with_private_signs(_NO_CHARACTER.sub(UNREADABLE, text), kind.font)
        if "dings" in kind.font.lower() or "dingbats" in kind.font.lower():
            text = in_font(text, kind.font)
        if raw.FPDFText_HasUnicodeMapError(self.handle, characters.start) == 1 and not text.isascii():
            text = UNREADABLE * len(text)
        baseline = self.point(*self._origin(characters.start))[1]
        if abs(kind.angle) > 45:
            # Sideways, as the heading of a narrow column is. All the words of its line count as where that begins.
            x, baseline = self._start_of_line(characters.start)
            box = box._replace(left=x - kind.size / 2, right=x + kind.size / 2) if abs(kind.angle) < 135 else box
        after_space = self.content[characters.start - 1 : characters.start].isspace()
        return Word(
            text, box.left, box.right, baseline, kind.size, kind.bold, characters=characters, after_space=after_space
        )

    def _start_of_line(self, index: int) -> tuple[float, float]:
        start = max(self.content.rfind(mark, 0, index) for mark in "\n\ufffe") + 1
        x = self.point(*self._origin(index))[0]
        first = next(each for each in range(start, index + 1) if abs(self.point(*self._origin(each))[0] - x) < 1)
        box = self.box(*self.text.get_charbox(first, loose=True))
        return (box.left + box.right) / 2, self.point(*self._origin(first))[1]

    def _may_be_hidden(self, word: Word, kind: _Type) -> bool:
        """White on white, or painted over."""
        if kind.is_white and not any(box.holds(word) for box in (*self._shaded, *self.pictures)):
            return True
        return any(
            order > kind.order and box.left <= word.left + 1 and word.right - 1 <= box.right and _covers(box, word)
            for order, box in self._patches.get(int(word.middle), ())
        )

    def _without_struck(self, words: list[Word]) -> list[Word]:
        """A line strikes text out if it runs through the middle of it, and not on across the page as a grid does."""
        flat = [stroke for stroke in self._strokes if stroke.width > max(2 * stroke.height, 2)]
        if not flat:
            return words
        by_height: dict[int, list[Word]] = {}
        for word in words:
            by_height.setdefault(int(word.middle // 8), []).append(word)
        struck: dict[Word, list[Box]] = {}
        for line in flat:
            y = (line.top + line.bottom) / 2
            near = (word for step in (-1, 0, 1) for word in by_height.get(int(y // 8) + step, ()))
            crossed = [
                word
                for word in near
                if 0.14 < (word.baseline - y) / word.size < 0.55 and word.left < line.right and line.left < word.right
            ]
            if sum(min(word.right, line.right) - max(word.left, line.left) for word in crossed) >= 0.5 * line.width:
                for word in crossed:
                    struck.setdefault(word, []).append(line)
        return [
            part for word in words for part in (self._left_standing(word, struck[word]) if word in struck else [word])
        ]

    def _left_standing(self, word: Word, lines: list[Box]) -> list[Word]:
        letters = (self._word(range(index, index + 1), self._type(index)) for index in word.characters)
        return [
            replace(each, text=STRUCK) if any(line.left <= each.centre <= line.right for line in lines) else each
            for each in letters
            if each
        ]


def _lies_in(box: Box, area: Box) -> bool:
    return (
        area.left - 1 <= box.left
        and area.top - 1 <= box.top
        and box.right <= area.right + 1
        and box.bottom <= area.bottom + 1
    )


def _covers(patch: Box, word: Word) -> bool:
    return patch.top <= word.baseline - 0.6 * word.size and patch.bottom >= word.baseline
