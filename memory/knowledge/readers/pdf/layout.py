"""The order in which a page is read: column by column, with its tables whole and its footnotes set aside."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low

from memory.knowledge.prose import ends_sentence, is_amount, join_wrapped, width
from memory.knowledge.readers.documents import TextBlock
from memory.knowledge.readers.lines import Line, drop_running_lines, reflow
from memory.knowledge.readers.pdf.grids import Grid
from memory.knowledge.readers.pdf.open_tables import open_grids
from memory.knowledge.readers.pdf.ruled_tables import ruled_grid
from memory.knowledge.readers.pdf.rules import Rules
from memory.knowledge.readers.pdf.words import PrintedPage, Word, WordRow, rows_of, text_of
from memory.knowledge.readers.tables import Cell, table_blocks

_NARROWEST_COLUMN = 9
"""In the size of the type."""
_NOTE = re.compile(r"\^?(\d{1,3}|[a-z](?= ))(?![\d,%])[.)]? ?(?=\D)|([*†‡①-⑳]{1,3}|\[\d{1,3}\]) ?")


@dataclass(frozen=True, slots=True)
class _Table(Line):
    """It passes for a line, so that one which heads every page is dropped like any other running line."""

    grid: Grid | None = None


def page_lines(sheet: PrintedPage) -> list[Line]:
    rules, words = Rules.of(sheet.rules, sheet.tints), sheet.words
    grids = []
    for frame in rules.frames():
        inside = [word for word in words if frame.holds(word)]
        if grid := ruled_grid(frame, inside, rules, sheet.number):
            grids.append(grid)
            words = [word for word in words if not frame.holds(word)]
    lines = []
    for column, rows, own_grids in _columns(rows_of(words), grids, column=None):
        items = [*open_grids(rows, rules, sheet.number), *own_grids]
        lines += sorted((_line(item, sheet, column) for item in items), key=lambda line: line.top + line.size)
    return [line for line in lines if line.text]


def blocks_of(pages: list[list[Line]]) -> list[TextBlock]:
    """The text of all pages, in one flow."""
    pages = drop_running_lines(pages)
    sizes = Counter[float]()
    for line in (line for page in pages for line in page if not isinstance(line, _Table)):
        sizes[line.size] += len(line.text)
    body_size = max(sizes, key=sizes.__getitem__, default=0)
    lines: list[Line] = []
    notes: dict[Line, list[TextBlock]] = {}
    for page in pages:
        lines += _without_notes(page, body_size, notes)
    lines = _with_tables_joined(lines)
    blocks: list[TextBlock] = []
    waiting: list[TextBlock] = []
    after_table = False
    for line, block in zip(lines, reflow(lines), strict=True):
        grid = line.grid if isinstance(line, _Table) else None
        if grid or after_table or not block.wrapped:
            # A note follows the paragraph that has its mark.
            blocks += waiting
            waiting, block = [], replace(block, wrapped=False)
        blocks += table_blocks(grid.rows) if grid else [block]
        waiting += notes.pop(line, [])
        after_table = grid is not None
    return blocks + waiting + [note for rest in notes.values() for note in rest]


def _line(item: WordRow | Grid, sheet: PrintedPage, column: float | None) -> Line:
    if isinstance(item, WordRow):
        top = item.baseline - 0.8 * item.size
        return Line(
            item.text, sheet.number, item.left, item.right, top, item.size, sheet.height, item.bold, item.ocr, column
        )
    text = " ".join(cell.text for row in item.rows for cell in dict.fromkeys(row))
    box = item.box
    return _Table(text, sheet.number, box.left, box.right, box.top, item.size, sheet.height, column=column, grid=item)


def _columns(
    rows: list[WordRow], grids: list[Grid], *, column: float | None
) -> Iterator[tuple[float | None, list[WordRow], list[Grid]]]:
    """The parts of the page that are each read from top to bottom, with the left edge of any that is a column."""
    found = _gutter(rows, grids)
    if found is None:
        yield column, rows, grids
        return
    x, start, end = found
    top, bottom = rows[start].baseline - rows[start].size, rows[end - 1].baseline
    parts: list[list[Grid]] = [[], [], [], []]
    above, left, right, below = parts
    for grid in grids:
        is_aside = grid.box.right < x or grid.box.left > x - 2 * grid.size
        if is_aside and (start == 0 or grid.box.bottom > top) and (end == len(rows) or grid.box.top < bottom):
            (left if grid.box.right < x else right).append(grid)
        else:
            (above if grid.box.top < top else below).append(grid)
    words = [word for row in rows[start:end] for word in row.words]
    yield from _columns(rows[:start], above, column=column)
    yield from _columns(rows_of(word for word in words if word.centre < x), left, column=column or 0)
    yield from _columns(rows_of(word for word in words if word.centre >= x), right, column=x)
    yield from _columns(rows[end:], below, column=column)


def _gutter(rows: list[WordRow], grids: list[Grid]) -> tuple[float, int, int] | None:
    """The longest strip of white space with running text on both sides: its place, first row, and end."""
    if len(rows) < 2:
        return None
    left, right = min(row.left for row in rows), max(row.right for row in rows)
    size = median_low([row.size for row in rows])
    starts = Counter(round(phrase[0].left / 3) for row in rows for phrase in row.phrases(0.7))
    best, longest = None, 1
    for place in sorted(starts):
        x = 3 * place - 2
        if starts[place] + starts[place + 1] < 2 or min(x - left, right - x) < _NARROWEST_COLUMN * size:
            continue
        for start, end in _clear_runs(rows, grids, x - 0.35 * size, x):
            if end - start > longest and _parts_prose(rows[start:end], x, middle=(left + right) / 2):
                best, longest = (x, start, end), end - start
    return best and (best[0], *_trimmed(rows, *best))


def _clear_runs(rows: list[WordRow], grids: list[Grid], left: float, right: float) -> Iterator[tuple[int, int]]:
    across = [grid.box.top for grid in grids if grid.box.left < left - 10 and grid.box.right > right]
    start = 0
    for index, row in enumerate(rows):
        if index and any(rows[index - 1].baseline < top < row.baseline for top in across):
            yield start, index
            start = index
        if any(word.left < right and word.right > left for word in row.words):
            yield start, index
            start = index + 1
    yield start, len(rows)


def _trimmed(rows: list[WordRow], x: float, start: int, end: int) -> tuple[int, int]:
    """Leave out a heading or a footer that stands well clear of the columns."""
    breaks = [
        index
        for index in range(start + 1, end)
        if rows[index].baseline - rows[index - 1].baseline > 2.6 * rows[index].size
    ]
    beside = [index for index in range(start, end) if rows[index].right > x]
    # So does the heading of whatever comes below them.
    tail = range(max(beside[-1] + 1, end - 3), end)
    breaks += [index for index in tail if rows[index].bold and not rows[index - 1].bold]
    if end - start > 8:
        beside = beside[1:-1] or beside
    return (
        max((index for index in breaks if index <= beside[0]), default=start),
        min((index for index in breaks if index > beside[-1]), default=end),
    )


def _parts_prose(rows: list[WordRow], x: float, *, middle: float) -> bool:
    """Whether the strip lies between two columns of text, and not between two of a table."""
    before, after = [], []
    for row in rows:
        phrases = row.phrases(1.6)
        left = [[word for word in phrase if word.centre < x] for phrase in phrases]
        right = [[word for word in phrase if word.centre >= x] for phrase in phrases]
        before += [words for words in left if words][-1:]
        after += [words for words in right if words][:1]
    if len(before) < 2 or len(after) < 2:
        return False
    sides = [len(side) for side in (before, after) if _is_prose(side)]
    # One column may hold a table or a list.
    is_halved = abs(x - middle) < 3 * rows[0].size and _is_prose(before)
    return len(sides) == 2 or (is_halved and sides[0] >= 8 and len(after) >= 4)


def _is_prose(lines: list[list[Word]]) -> bool:
    """Most lines reach the margin, and sentences run on from one to the next."""
    left = median_low([line[0].left for line in lines])
    margin = sorted(line[-1].right for line in lines)[len(lines) * 9 // 10]
    size = lines[len(lines) // 2][0].size
    if margin - left < _NARROWEST_COLUMN * size:
        return False
    texts = [text_of(line) for line in lines]
    runs_on = sum(
        line[-1].right > margin - 0.25 * (margin - left)
        and width(text) > 15
        and not ends_sentence(text)
        and not below[:1].isupper()
        and not is_amount(below)
        for line, (text, below) in zip(lines, pairwise(texts), strict=False)
    )
    return runs_on >= max(1, 0.25 * len(lines))


def _without_notes(page: list[Line], body_size: float, notes: dict[Line, list[TextBlock]]) -> list[Line]:
    """A footnote is in small type, below the text of its column, and opens with a mark that the text has too."""
    kept: list[Line] = []
    found: list[tuple[Line, list[Line]]] = []
    is_open = False
    for index, line in enumerate(page):
        is_small = line.size < 0.93 * body_size and not isinstance(line, _Table)
        mark = _NOTE.match(line.text) if is_small else None
        is_last = mark and all(each.size < 0.93 * body_size for each in page[index:] if each.column == line.column)
        host = _marked_line(kept, mark) if mark and is_last else None
        if host:
            found.append((host, [line]))
            is_open = True
        elif is_small and is_open and 0 < line.top - found[-1][1][-1].top < 2 * line.size:
            found[-1][1].append(line)
        else:
            kept.append(line)
            is_open = False
    for host, lines in found:
        text = join_wrapped([line.text for line in lines])
        notes.setdefault(host, []).append(TextBlock(text, host.page, literal=True, ocr=lines[0].ocr))
    return kept


def _marked_line(lines: list[Line], mark: re.Match[str]) -> Line | None:
    pattern = rf"\^(?:\w+, ?)*{mark[1]}(?!\d)" if mark[1] else re.escape(mark[2])
    return next((line for line in lines if re.search(pattern, line.text[1:])), None)


def _with_tables_joined(lines: list[Line]) -> list[Line]:
    """A table goes on at the top of the next page, with its headings or without."""
    joined: list[Line] = []
    for above, line in zip([None, *lines], lines, strict=False):
        first = joined[-1].grid if joined and isinstance(joined[-1], _Table) else None
        rest = line.grid if isinstance(line, _Table) else None
        if not (first and rest and above and above.page != line.page and _continues(first, rest)):
            joined.append(line)
            continue
        pairs = zip(first.rows, rest.rows, strict=False)
        repeated = next((index for index, (old, new) in enumerate(pairs) if _texts(old) != _texts(new)), 0)
        rows = [[Cell(cell.blocks) if cell.is_heading else cell for cell in row] for row in rest.rows[repeated:]]
        if _is_remainder(rows[0]) and not _is_remainder(first.rows[-1]):
            ends = zip(first.rows[-1], rows.pop(0), strict=True)
            first.rows[-1] = [Cell(old.blocks + new.blocks) if new.blocks else old for old, new in ends]
        first.rows += rows
    return joined


def _continues(first: Grid, rest: Grid) -> bool:
    if len(first.edges) != len(rest.edges):
        return False
    if _texts(first.rows[0]) == _texts(rest.rows[0]):
        return True
    is_heading = all(cell.is_heading or cell.blocks[0].bold for cell in rest.rows[0] if cell.blocks)
    offsets = [new - rest.box.left - (old - first.box.left) for old, new in zip(first.edges, rest.edges, strict=True)]
    return (not is_heading or _is_remainder(rest.rows[0])) and max(map(abs, offsets), default=0) < 4 * first.size


def _is_remainder(row: list[Cell]) -> bool:
    """Whether it is only the last words of a row that the end of the page has cut in two."""
    filled = [cell for cell in row if cell.blocks]
    is_cut = not row[0].blocks or row[0].text[0].islower()
    return is_cut and 2 * len(filled) <= len(row) and not any(is_amount(cell.text) for cell in filled)


def _texts(row: list[Cell]) -> list[str]:
    return [cell.text for cell in row]
