"""Turns the lines of a page into running text, by their layout.

`drop_running_lines` takes away headers, footers and page numbers. `reflow` then tells which lines make one paragraph.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile, zip_longest
from statistics import median_low

from memory.knowledge.prose import ITEM, SOFT_HYPHEN, clean, ends_sentence, is_title, width
from memory.knowledge.readers.documents import TextBlock
from memory.knowledge.readers.markers import find_marker

_UNDERLINE = re.compile(r"([=~_*-])\1{2,}")
_LEADER = re.compile(r"(?:[.…·_．] ?){4}\w{1,4}$")
_FIRST_HALF = re.compile("[A-Za-z]+(?=-$)")
_SECOND_HALF = re.compile("[a-z]+")
_PREFIXES = {"anti", "cross", "full", "long", "non", "part", "post", "self", "short", "third", "well"}
_THAI = re.compile("[\u0e00-\u0e7f]")
_TYPED_SIZE = 2
_TYPED_MARGINS = range(50, 133)

_Signature = tuple[int, str, int | None]

_PAGE_NUMBER = re.compile(
    r"[-–—－\[(]? ?(?:\d{1,4}|[ivx]{1,5}) ?[-–—－\])]?|(?i:page )?\d{1,4}(?: ?(?:of|/) ?\d{1,4})?"
    r"|第 ?\d{1,4} ?页(?:[ ，,/]*共 ?\d{1,4} ?页)?|หน้า ?\d{1,4}"
)
_NUMBER = re.compile(r"\d{1,5}")
_MARGIN = 0.2
"""The share of a page's height, at its top and at its foot, where running lines are looked for."""
_MOST_LINES = 8


@dataclass(frozen=True, slots=True)
class Line:
    """Distances are from the top left of the page, in points or, for plain text, in letter widths."""

    text: str
    page: int | None
    left: float
    right: float
    top: float
    size: float
    page_height: float
    bold: bool = False
    ocr: bool = False
    column: float | None = None
    """Tells the columns of a page apart. None for a line that has the page's whole width."""


def typed_lines(text: str, page: int | None) -> list[Line]:
    """Lay plain text out on a grid where a letter is one unit wide and two high."""
    rows = text.splitlines()
    lines = []
    for index, (row, below) in enumerate(pairwise([*rows, ""])):
        words = clean(row)
        if words and not _UNDERLINE.fullmatch(words):
            left = width(row) - width(row.lstrip())
            top, height = _TYPED_SIZE * index, _TYPED_SIZE * len(rows)
            underlined = bool(_UNDERLINE.fullmatch(below.strip()))
            lines.append(Line(words, page, left, left + width(words), top, _TYPED_SIZE, height, bold=underlined))
    return lines


def drop_running_lines(pages: list[list[Line]]) -> list[list[Line]]:
    """A running line recurs in one place, with nothing but running lines between it and the edge of the page."""
    body_size = median_low([line.size for page in pages for line in page] or [0])
    seen: dict[_Signature, set[int]] = defaultdict(set)
    for index, page in enumerate(pages):
        for edge in _edges(page):
            for line in edge:
                for signature in _signatures(line, index, body_size):
                    seen[signature].add(index)
    filled = sum(map(bool, pages))
    running = {signature for signature, found in seen.items() if _recurs(found, filled)}
    return [_without(page, index, running, body_size) for index, page in enumerate(pages)]


def reflow(lines: list[Line], *, typed: bool = False) -> list[TextBlock]:
    """A block for each line, marked as wrapped where the line above runs on into it."""
    if not lines:
        return []
    lines = _mend_hyphens(lines)
    margins = _typed_margins(lines) if typed else _printed_margins(lines)
    pitch = _TYPED_SIZE if typed else _usual_pitch(lines)
    wrapped = [
        _runs_on(above, line, margin, pitch) for (above, line), margin in zip(pairwise(lines), margins, strict=False)
    ]
    return [
        TextBlock(line.text, line.page, size=line.size, bold=line.bold, wrapped=bool(runs_on), ocr=line.ocr)
        for line, runs_on in zip_longest(lines, [False, *wrapped])
    ]


def _mend_hyphens(lines: list[Line]) -> list[Line]:
    """The rest of the document tells "termi-nation" from "third-party"."""
    breaks = []
    for index, (above, line) in enumerate(pairwise(lines)):
        if above.text[-1] == "-":
            start, end = _FIRST_HALF.search(above.text[-40:]), _SECOND_HALF.match(line.text)
            if start and end:
                breaks.append((index, start[0].lower(), end[0]))
    if not breaks:
        return lines
    words = Counter(word for line in lines for word in re.findall("[a-z]+", line.text.lower()))
    mended = [*lines]
    for index, first, second in breaks:
        if words[first + second] or (words[first] == words[second] == 1 and first not in _PREFIXES):
            mended[index] = replace(mended[index], text=mended[index].text[:-1] + SOFT_HYPHEN)
    return mended


def _runs_on(above: Line, line: Line, margin: float, pitch: float) -> bool:
    drop = line.top - above.top if line.page == above.page else 0
    if drop > 1.3 * pitch * above.size / 2 or abs(line.size - above.size) > 0.08 * above.size:
        return False
    if "\t" in above.text or _LEADER.search(above.text[-16:]):
        return False
    finished = ends_sentence(above.text) or above.text.endswith(("; and", "; or"))
    if line.text[0] in "•·▪◦●" or (finished and (ITEM.match(line.text) or line.page != above.page)):
        return False
    if not finished and line.text[0].islower() and not ITEM.match(line.text):
        return True
    if not _is_full(above, line, margin) or (above.bold != line.bold and (finished or is_title(above.text))):
        return False
    # Thai has no full stops, so only an indent shows that a paragraph has ended.
    indented = line.left > above.left + above.size and drop > 0
    if indented and (_THAI.match(line.text) or above.text.endswith(("。", "：", "；"))):
        return False
    return not (finished and find_marker(line.text))


def _is_full(above: Line, line: Line, margin: float) -> bool:
    """Whether the next word would not have fitted on the line."""
    word = line.text.split(maxsplit=1)[0]
    letters = len(word) + 1 if word.isascii() else 12 if _THAI.match(word) else 4
    return above.right + (letters + 2) * above.size / 2 >= margin


def _typed_margins(lines: list[Line]) -> list[float]:
    """No margins, unless many lines break off in mid-sentence at about the same column."""
    ends = sorted(line.right for line in lines)
    margin = ends[len(ends) * 19 // 20]
    near = [line for line in lines if margin - 12 <= line.right <= margin]
    broken = sum(not ends_sentence(line.text) for line in near)
    is_wrapped = margin in _TYPED_MARGINS and broken >= max(2, len(near) / 4, len(lines) / 8)
    return [margin] * len(lines) if is_wrapped else []


def _printed_margins(lines: list[Line]) -> list[float]:
    """The right edge of each line's column."""

    def column(line: Line) -> tuple[int | None, float] | None:
        return None if line.column is None else (line.page, line.column)

    ends: dict[tuple[int | None, float] | None, list[float]] = {}
    for line in lines:
        ends.setdefault(column(line), []).append(line.right)
    edges = {key: sorted(found)[len(found) * 9 // 10] for key, found in ends.items()}
    return [edges[column(line)] for line in lines]


def _usual_pitch(lines: list[Line]) -> float:
    """The distance between two lines of one paragraph, in half the size of their type."""
    drops = [
        2 * (line.top - above.top) / above.size
        for above, line in pairwise(lines)
        if line.page == above.page
        and line.top > above.top + above.size / 2
        and not is_title(above.text, longest=40)
        and not ends_sentence(above.text)
    ]
    return median_low(drops) if drops else 2


def _without(page: list[Line], index: int, running: set[_Signature], body_size: float) -> list[Line]:
    def is_running(line: Line) -> bool:
        return _is_page_number(line, index, page) or not running.isdisjoint(_signatures(line, index, body_size))

    dropped = {line for edge in _edges(page) for line in takewhile(is_running, edge)}
    return [line for line in page if line not in dropped]


def _is_page_number(line: Line, index: int, page: list[Line]) -> bool:
    """A bare figure may as well be the last of a list. It must count the pages, or stand well clear of the text."""
    if not _PAGE_NUMBER.fullmatch(line.text):
        return False
    if not re.fullmatch(r"\(?\d+\)?|\d+ ?/ ?\d+", line.text):
        return True
    clearance = min((abs(other.top - line.top) for other in page if other is not line), default=line.page_height)
    at_edge = min(line.top, line.page_height - line.top - line.size) < 0.1 * line.page_height
    counts_pages = 0 <= index + 1 - int(re.findall(r"\d+", line.text)[0]) <= 2
    return (counts_pages and (at_edge or clearance > 2 * line.size)) or (at_edge and clearance > 4 * line.size)


def _edges(page: list[Line]) -> tuple[list[Line], list[Line]]:
    """The lines near the top and near the foot, outermost first."""
    ordered = sorted(page, key=lambda line: line.top)
    head = [line for line in ordered[:_MOST_LINES] if line.top < _MARGIN * line.page_height]
    foot = [line for line in ordered[::-1][:_MOST_LINES] if line.top + line.size > (1 - _MARGIN) * line.page_height]
    return head, foot


def _signatures(line: Line, index: int, body_size: float) -> Iterator[_Signature]:
    """The line's place and words, as they stand and with each number taken for the page's."""
    from_edge = line.top if line.top < line.page_height / 2 else line.top - line.page_height
    text = line.text[:1000]
    marker = find_marker(text)
    # "Article 7" at the top of page 7 is not a page number, and nor is a heading such as "Step 7".
    label_end = len(marker.label) if marker and (marker.separator.strip() or not marker.label.isdecimal()) else 0
    numbers = [] if line.size > body_size * 1.1 else list(_NUMBER.finditer(text, label_end))
    for place in {round(from_edge / 6), round(from_edge / 6 + 0.5)}:
        yield place, text, None
        for number in numbers[:2] + numbers[-2:]:
            offset = int(number[0]) - index
            yield place, f"{text[: number.start()]}\0{text[number.end() :]}", offset
            if number.end() == len(text) and len(text) < 70 and not line.bold:
                yield place, "", offset  # The words beside a page number may change with each chapter.


def _recurs(pages: set[int], total: int) -> bool:
    """On most pages, or all through one chapter, perhaps on every other page."""
    if len(pages) >= 2 and 2 * len(pages) > total:
        return True
    return any(page + step in pages and page + 2 * step in pages for page in pages for step in (1, 2))
