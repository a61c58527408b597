"""Finds the tables that white space alone sets out in columns, and tells them from numbered clauses and lists."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from itertools import pairwise, takewhile

from memory.knowledge.prose import ITEM
from memory.knowledge.readers.markers import find_marker
from memory.knowledge.readers.pdf.grids import (
    TIGHT_GAP,
    Grid,
    GridBuilder,
    PhraseLine,
    WordGroup,
    column_gaps,
    is_axis,
    phrases_of,
)
from memory.knowledge.readers.pdf.rules import Rules
from memory.knowledge.readers.pdf.words import Box, WordRow

_CAPTION = re.compile(r"(?i:table|figure|exhibit|chart|[表图]) ?[A-Z]?[\d.-]*\d|(?i:notes?|sources?) ?:")


def open_grids(rows: list[WordRow], rules: Rules, page: int) -> list[WordRow | Grid]:
    """The rows, with a grid in the place of each run of them that white space alone sets out in columns."""
    starts = [{round(phrase[0].left) for phrase in row.phrases()} for row in rows]
    lines: list[PhraseLine | None] = []
    for index, row in enumerate(rows):
        nearby = Counter(x for other in starts[max(index - 3, 0) : index + 4] for x in other)
        stops = {x for x, count in nearby.items() if count > 1}
        is_cut = len(starts[index]) > 1 or any(round(phrase[0].left) in stops for phrase in row.phrases(TIGHT_GAP)[1:])
        lines.append(phrases_of(row, rules, stops) if is_cut or _has_leader(row) else None)

    def line_at(index: int) -> PhraseLine:
        row = rows[index]
        return lines[index] or [WordGroup(row.words, row, row.text or " ")]

    items: list[WordRow | Grid] = []
    start = 0
    while start < len(rows):
        end = _end_of_run(start, rows, line_at) if _has_cells(lines[start]) else start
        run = [line_at(index) for index in range(start, end)]
        edges = column_gaps(run) if run else []
        if edges and _is_table(run, edges) and not is_axis(run):
            above = list(takewhile(lambda item: isinstance(item, WordRow), items[:-4:-1]))
            extra = _upper_headings(rows[start - len(above) : start], run, edges, rules)
            run = [line_at(index) for index in range(start - extra, end)]
            frame = _outline(run)
            grid = GridBuilder(run, edges, rules.within(frame), frame, page, is_ruled=False).grid()
            items[len(items) - extra :] = [grid]
            start = end
        else:
            items.append(rows[start])
            start += 1
    return items


def _end_of_run(start: int, rows: list[WordRow], line_at: Callable[[int], PhraseLine]) -> int:
    """A table goes on until prose runs across its columns, or a wide space ends it."""
    run, end, plain = [line_at(start)], start + 1, 0
    for index in range(start + 1, len(rows)):
        line, above, row = line_at(index), rows[index - 1], rows[index]
        if row.baseline - above.baseline > 3.6 * max(row.size, above.size) or _opens_section(line, rows[start]):
            break
        cells = [each for each in run[-12:] if len(each) > 1]
        if len(line) > 1:
            if len(cells) > 2 and _crossings(line, cells) > max(len(cells[-1]) - 1, 1) / 2 and not _has_cells(line):
                break
            end, plain = index + 1, 0
        else:
            plain += 1
            spans = _crossings(line, cells) > 0
            is_long = line[0].right - line[0].left > 0.7 * (max(each[-1].right for each in cells) - cells[0][0].left)
            if plain > (2 if spans else 8) or (spans and is_long):
                break
            # The last cell of the table may have further lines.
            is_close = row.baseline - above.baseline < 1.45 * row.size and abs(row.size - above.size) < 0.6
            goes_on = line[0].text[:1].islower() or row.left > cells[-1][0].right
            if end == index and is_close and goes_on and not spans:
                end = index + 1
        run.append(line)
    return end


def _is_table(lines: list[PhraseLine], edges: list[float]) -> bool:
    cells = [line for line in lines if len(line) > 1]
    aligned = [line for line in cells if len({bisect(edges, each.centre) for each in line}) == len(line)]
    values = sum(any(each.is_value for each in line[1:]) for line in aligned)
    if len(aligned) < (2 if len(edges) > 1 and values else 3) or len(aligned) < 0.6 * len(cells):
        return False
    # Numbered clauses, a contents list, and Chinese headings whose two characters stand apart.
    numbered = sum(
        bool(_is_label(line[0].text) or find_marker(line[0].text)) and not line[0].is_value for line in cells
    )
    if numbered > 0.5 * len(cells) and len(edges) < 3 and (values < 0.5 * len(cells) or _lists_pages(cells)):
        return False
    if len(edges) == 1 and _lists_pages(cells) and any(_has_leader(line[0].row) for line in cells):
        return False
    return sum(map(_has_cells, cells)) > 0.5 * len(cells) and (values > 1 or len(cells) >= 0.3 * len(lines))


def _upper_headings(above: list[WordRow], run: list[PhraseLine], edges: list[float], rules: Rules) -> int:
    """How many of the rows above a run stand over its columns, and still under the rule that opens the table."""
    below, left = run[0][0].row, min(line[0].left for line in run)
    for count, row in enumerate(reversed(above), start=1):
        if row.left < edges[0] or rules.parts_rows(row.middle, below.middle, left + 5):
            return 0
        if rules.parts_rows(row.middle - 2 * row.size, row.middle, left + 5):
            return count
        below = row
    return 0


def _opens_section(line: PhraseLine, first: WordRow) -> bool:
    """Whether the line is a heading of the document, and not the name of a group of the table's rows."""
    row = line[0].row
    is_numbered = row.bold and find_marker(line[0].text) is not None and row.left < first.left - 1
    return not _has_cells(line) and (row.size > 1.12 * first.size or is_numbered)


def _crossings(line: PhraseLine, others: list[PhraseLine]) -> int:
    """How many gaps of the last of the other lines are closed by this one's words."""
    return sum(
        any(each.left < before.right and each.right > after.left for each in line)
        for before, after in pairwise(others[-1])
    )


def _has_cells(line: PhraseLine | None) -> bool:
    """More than a label with its text."""
    if not line or len(line) < 2:
        return False
    if _CAPTION.match(line[0].text) or (len(line) == 2 and line[0].text.endswith((":", "："))):
        return False
    return len(line) > 2 or not _is_label(line[0].text) or line[1].is_value


def _has_leader(row: WordRow) -> bool:
    return any(word.text.endswith(("....", "……")) for word in row.words)


def _is_label(text: str) -> bool:
    marker = find_marker(text)
    return (
        len(text) == 1 or bool(ITEM.fullmatch(text) or ITEM.fullmatch(f"{text} ")) or bool(marker and not marker.rest)
    )


def _lists_pages(lines: list[PhraseLine]) -> bool:
    numbers = [int(line[-1].text) for line in lines if line[-1].text.isdecimal()]
    return len(numbers) > 0.7 * len(lines) and numbers == sorted(numbers)


def _outline(lines: list[PhraseLine]) -> Box:
    top, bottom = lines[0][0].row, lines[-1][0].row
    left, right = min(line[0].left for line in lines), max(line[-1].right for line in lines)
    return Box(left, top.baseline - top.size, right, bottom.baseline)
