"""The words of a page, and the rows that they stand in. Distances are in points, from the top left."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from memory.knowledge.prose import HAN, clean
from memory.knowledge.readers.documents import Area
from memory.knowledge.readers.inline import Shift, TextRun, join_runs

# The gaps in justified Chinese, and those around its digits, are no spaces.
_FALSE_SPACES = re.compile(
    rf"(?<![{HAN}])[{HAN}](?: [{HAN}，。、；]){{5,}}(?![{HAN}])|(?<=[{HAN}，、（]) ?\d{{1,9}} (?=[{HAN}])"
)
_LONE_CHARACTER = re.compile(f"[{HAN}\u3001-\u30ff\uff01-\uff60“”]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
STRUCK = "\u200b"
"""Stands for text that is struck out. It reads as nothing, and keeps the gap from looking like one between columns."""
WIDE_GAP = 0.75
"""In the size of the type. A gap this wide may lie between two columns, and a narrower one is a space."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def holds(self, word: "Word") -> bool:
        return self.left <= word.centre <= self.right and self.top <= word.middle <= self.bottom


@dataclass(slots=True, eq=False)
class Word:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool = False
    ocr: bool = False
    shift: Shift = Shift.NONE
    characters: range = range(0)
    """Where the page's own text has it."""
    after_space: bool = False

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def middle(self) -> float:
        return self.baseline - 0.3 * self.size


@dataclass(slots=True)
class PrintedPage:
    """All that a reader sees on one page, turned upright."""

    number: int
    height: float
    words: list[Word] = field(default_factory=list)
    rules: list[Box] = field(default_factory=list)
    tints: list[Box] = field(default_factory=list)
    """Shaded rectangles."""


class WordRow:
    """Words on one baseline, from left to right."""

    def __init__(self, words: list[Word]) -> None:
        self.words = words
        plain = [word for word in words if word.shift is Shift.NONE] or words
        self.size = median_low([word.size for word in plain for _ in range(min(len(word.text), 8))])
        self.baseline = plain[len(plain) // 2].baseline
        self.left, self.right = words[0].left, max(word.right for word in words)

    @property
    def text(self) -> str:
        return text_of(self.words)

    @property
    def middle(self) -> float:
        return self.baseline - 0.3 * self.size

    @property
    def bold(self) -> bool:
        return all(word.bold for word in self.words if word.shift is Shift.NONE)

    @property
    def ocr(self) -> bool:
        return any(word.ocr for word in self.words)

    def phrases(self, gap: float = WIDE_GAP) -> list[list[Word]]:
        """The words, cut at each wide gap."""
        found = [[self.words[0]]]
        for before, word in pairwise(self.words):
            if word.left - before.right > gap * self.size:
                found.append([])
            found[-1].append(word)
        return found


def rows_of(words: Iterable[Word]) -> list[WordRow]:
    """From the top down, in whatever order the words were drawn."""
    bands: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.baseline):
        first = bands[-1][0] if bands else None
        if first and word.baseline - first.baseline <= (0.45 if word.ocr else 0.2) * min(word.size, first.size):
            bands[-1].append(word)
        else:
            bands.append([word])
    for band in bands:
        band.sort(key=lambda word: word.left)
    for index in range(len(bands)):
        _adopt_neighbours(bands, index)
    return [WordRow(_without_overprints(band)) for band in bands if any(word.text != STRUCK for word in band)]


def close_letter_spacing(words: list[Word]) -> None:
    """A page of Chinese may be set with gaps between all its characters. They part neither words nor columns."""
    pairs = [(a, b) for a, b in pairwise(words) if abs(a.baseline - b.baseline) < 0.2 * a.size and a.right < b.left]
    gaps = [(b.left - a.right) / a.size for a, b in pairs if _LONE_CHARACTER.fullmatch(a.text)]
    if len(gaps) < max(len(words) / 2, 5):
        return
    usual = median_low(gaps)
    if usual > 1.3:
        return
    for before, word in pairs:
        is_chinese = _LONE_CHARACTER.fullmatch(before.text) or _LONE_CHARACTER.fullmatch(word.text)
        if is_chinese and word.left - before.right < (usual + 0.2) * before.size:
            before.right = word.left


def areas_of(words: Iterable[Word], width: float, height: float) -> list[Area]:
    def area(word: Word) -> Area:
        top, bottom = word.baseline - 0.9 * word.size, word.baseline + 0.25 * word.size
        shares = word.left / width, top / height, word.right / width, bottom / height
        return Area(word.text, *(round(share, 4) for share in shares))

    return [area(word) for word in words if word.text]


def text_of(words: Sequence[Word]) -> str:
    spaces = ["", *(" " if _is_spaced(before, word) else "" for before, word in pairwise(words))]
    if any(word.shift is not Shift.NONE for word in words):
        pairs = zip(spaces, words, strict=True)
        text = join_runs(run for space, word in pairs for run in (TextRun(space), TextRun(word.text, word.shift)))
    else:
        text = "".join(space + word.text for space, word in zip(spaces, words, strict=True))
    if text.isascii():
        return clean(text)
    if 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(text):
        text = " ".join(reversed(text.split()))
    return _FALSE_SPACES.sub(lambda match: match[0].replace(" ", ""), clean(text))


def _follows(before: Word, word: Word) -> bool:
    return bool(word.characters) and word.characters.start == before.characters.stop


def _is_spaced(before: Word, word: Word) -> bool:
    gap = (word.left - before.right) / max(word.size, before.size)
    if word.ocr or not word.characters or not before.characters:
        return True
    if _follows(before, word):
        return gap > (0.3 if before.text[-1].isdigit() and word.text[0].isdigit() else 0.6)
    return gap > (0.05 if word.after_space and word.shift is Shift.NONE else 0.17) or gap < -0.5


def _adopt_neighbours(bands: list[list[Word]], index: int) -> None:
    """Move into a band the words that belong to its line but stand a little off it, as a footnote's mark does."""
    band = bands[index]
    for other in bands[max(index - 3, 0) : index] + bands[index + 1 : index + 4]:
        if not band or not other or abs(other[0].baseline - band[0].baseline) > 0.65 * max(word.size for word in band):
            continue
        for phrase in WordRow(other).phrases(0.4):
            shift = _shift_beside(phrase, band)
            if shift is not None:
                for word in phrase:
                    word.shift = word.shift if word.shift is not Shift.NONE else shift
                    other.remove(word)
                band += phrase
                band.sort(key=lambda word: word.left)


def _shift_beside(phrase: list[Word], band: list[Word]) -> Shift | None:
    """How the phrase stands to the band's line, or None if it is no part of that."""
    first, last = phrase[0], phrase[-1]
    hosts = [word for word in band if word.shift is Shift.NONE]
    if not hosts or any(min(word.right, last.right) - max(word.left, first.left) > 0.3 * word.size for word in hosts):
        return None
    host = min(hosts, key=lambda word: max(first.left - word.right, word.left - last.right))
    gap = max(first.left - host.right, host.left - last.right) / host.size
    lift, scale = (host.baseline - first.baseline) / host.size, max(word.size for word in phrase) / host.size
    length = sum(len(word.text) for word in phrase)
    if first.ocr or scale > 1.02 or not -0.4 < lift < 0.65 or (scale > 0.9 and len(phrase) > len(hosts)):
        return None
    if scale < 0.9 and gap < 0.6 and length <= 12:
        return Shift.RAISED if lift > 0.12 else Shift.LOWERED
    if gap < 0.1 and length <= 2 and lift > 0.25 and first.left > host.left:
        return Shift.RAISED
    # A value that was typed into a form seldom lies exactly on its line.
    return Shift.NONE if abs(lift) < 0.4 and (gap < 1 or not first.characters) else None


def _without_overprints(band: list[Word]) -> list[Word]:
    """Text is drawn twice to look bold or to cast a shadow. A small mark may also lie within a band's own leeway."""
    kept = band[:1]
    for word in band[1:]:
        before = kept[-1]
        if (
            word.text in before.text
            and not _follows(before, word)
            and before.right - word.left > 0.6 * (word.right - word.left) > 0
        ):
            continue
        is_small = word.size < 0.85 * before.size and word.left - before.right < 0.3 * before.size
        if is_small and word.shift is Shift.NONE and before.baseline - word.baseline > 0.1 * before.size:
            word.shift = Shift.RAISED
        kept.append(word)
    return kept
