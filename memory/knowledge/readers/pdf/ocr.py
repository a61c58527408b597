"""Words recognised in a picture of a page, in Chinese and English. The models load when they are first needed."""

import math
import os
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

from memory.knowledge.readers.pdf.words import Box, PrintedPage, Word

LONGEST_SIDE = 2000
"""Pixels. That is about 170 dots an inch on A4, and more only takes longer."""
_SURE = 0.8
_LEGIBLE = 0.5
_TYPE_IN_BOX = 0.75
"""The size of type, as a share of the height of the box that is found around it."""


@dataclass(frozen=True)
class RecognisedPage:
    sheet: PrintedPage
    is_doubtful: bool
    """Some of its lines could not be read, or only with little confidence."""
    turn: int
    """The quarter turns, anticlockwise, that set the page upright."""
    skew: float
    """The further degrees that set it straight."""
    width: float


@dataclass(frozen=True)
class _Found:
    text: str
    confidence: float
    corners: Any
    """Clockwise from the top left, in pixels."""

    @property
    def length(self) -> float:
        return math.dist(self.corners[0], self.corners[1])

    @property
    def height(self) -> float:
        return math.dist(self.corners[0], self.corners[3])


def recognise(image: Any, *, page: int, scale: float) -> RecognisedPage:
    """`image` is a Pillow image with `scale` pixels to a point. It may be skewed, on its side or upside down."""
    found, turn = _lines(image), 0
    if sum(line.height > 2 * line.length for line in found) > len(found) / 2:
        found, turn = _lines(image.rotate(90, expand=True)), 1
    if found and _confidence(found) < _SURE:
        turned = _lines(image.rotate(90 * turn + 180, expand=True))
        if _confidence(turned) > _confidence(found):
            found, turn = turned, turn + 2
    image = image.rotate(90 * turn, expand=True)
    slopes = [_slope(line) for line in found if line.length > 5 * line.height]
    skew = median(slopes) if slopes else 0
    legible = [line for line in found if line.confidence >= _LEGIBLE and line.text.strip()]
    # A stamp or a watermark lies across the lines.
    words = [_word(line, skew, scale, image.size) for line in legible if abs(_slope(line) - skew) < 0.25]
    usual = median([word.size for word in words for _ in word.text] or [0])
    for word in words:
        # The boxes are too rough to tell one size from the next.
        size = usual if word.size < 1.4 * usual else round(2 * word.size / usual) * usual / 2
        word.baseline, word.size = word.baseline + 0.3 * size, round(size, 1)
    is_doubtful = any(line.confidence < _SURE and line.length > 3 * line.height for line in found)
    sheet = PrintedPage(
        page, image.height / scale, words, _rules(image.rotate(math.degrees(skew), fillcolor="white"), scale)
    )
    return RecognisedPage(sheet, is_doubtful, turn, math.degrees(skew), image.width / scale)


def _lines(image: Any) -> list[_Found]:
    result = _engine()(image)
    return list(map(_Found, result.txts, result.scores, result.boxes)) if result.txts else []


def _confidence(lines: list[_Found]) -> float:
    return sum(line.confidence * line.length for line in lines) / (sum(line.length for line in lines) or 1)


def _slope(line: _Found) -> float:
    (x1, y1), (x2, y2) = line.corners[:2]
    return math.atan2(y2 - y1, x2 - x1)


def _word(line: _Found, skew: float, scale: float, size: tuple[int, int]) -> Word:
    """With its middle for a baseline, and as if the page lay straight."""
    x, y = (float(line.corners[:, axis].mean()) - size[axis] / 2 for axis in (0, 1))
    centre = (x * math.cos(skew) + y * math.sin(skew) + size[0] / 2) / scale
    middle = (y * math.cos(skew) - x * math.sin(skew) + size[1] / 2) / scale
    half = max(line.length - 0.3 * line.height, 1) / scale / 2
    return Word(line.text.strip(), centre - half, centre + half, middle, _TYPE_IN_BOX * line.height / scale, ocr=True)


def _rules(image: Any, scale: float) -> list[Box]:
    """The lines of any tables: strokes of ink that are too long to be part of a letter."""
    import cv2
    import numpy as np

    grey = np.asarray(image.convert("L"))
    ink = cv2.adaptiveThreshold(grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 31, 25)
    length = max(round(28 * scale), 3)
    rules = []
    for shape in ((1, length), (length, 1)):
        strokes = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for left, top, width, height, _ in cv2.connectedComponentsWithStats(strokes)[2][1:].tolist():
            if min(width, height) < 6 * scale:
                rules.append(Box(left / scale, top / scale, (left + width) / scale, (top + height) / scale))
    return rules


@cache
def _engine() -> Any:
    import onnxruntime
    from rapidocr import RapidOCR

    onnxruntime.disable_telemetry_events()
    threads = int(os.environ.get("OMP_NUM_THREADS") or min(os.cpu_count() or 1, 4))
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.text_score": 0,
            # It turns single lines over by mistake. A whole page that is upside down is tried both ways instead.
            "Global.use_cls": False,
            "Det.limit_type": "max",
            "Det.limit_side_len": LONGEST_SIDE,
            "Rec.rec_batch_num": 1,
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        }
    )
