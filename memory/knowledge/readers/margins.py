"""Drop running headers, footers and page numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from statistics import median_low

from memory.knowledge.numbering.markers import find_marker
from memory.knowledge.readers.lines import Line

_Signature = tuple[int, str, int | None]

_PAGE_NUMBER = re.compile(
    r"[-–—－\[(]? ?(?:\d{1,4}|[ivx]{1,5}) ?[-–—－\])]?|(?i:page )?\d{1,4}(?: ?(?:of|/) ?\d{1,4})?"
    r"|第 ?\d{1,4} ?页(?:[ ，,/]*共 ?\d{1,4} ?页)?|หน้า ?\d{1,4}"
)
_NUMBER = re.compile(r"\d{1,5}")
_MARGIN = 0.2
"""The share of a page's height, at its top and at its foot, where running lines are looked for."""
_MOST_LINES = 8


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
