"""The cells of a table, whether `ruled_tables` or `open_tables` found it.

Each row of words is cut into phrases at rules and wide gaps. `GridBuilder` then gives each phrase its columns, joins
the lines that make one row of the table, and gathers the headings into one row.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from memory.knowledge.prose import LEADER, ends_sentence, is_amount, is_year, join_wrapped
from memory.knowledge.readers.documents import TextBlock
from memory.knowledge.readers.pdf.rules import TOUCH, Rules
from memory.knowledge.readers.pdf.words import WIDE_GAP, Box, Word, WordRow, text_of
from memory.knowledge.readers.tables import Cell

TIGHT_GAP = 0.4
"""In the size of the type. It parts two cells only with some other sign of a column."""
_MOST_HEADER_LINES = 10
_NO_VALUE = {"-", "–", "—", "−", "†", "‡", "#", "*", "..", "...", "…", "n/a", "N/A", "NA", "n.a.", "x", "X", "✓", "✗"}


@dataclass(eq=False)
class Grid:
    box: Box
    size: float
    edges: list[float]
    """Where each column but the first begins."""
    rows: list[list[Cell]]


@dataclass(eq=False)
class WordGroup:
    """Words on one line of one cell."""

    words: list[Word]
    row: WordRow
    text: str
    first: int = 0
    last: int = 0
    """The columns that it spans."""

    @property
    def left(self) -> float:
        return self.words[0].left

    @property
    def right(self) -> float:
        return self.words[-1].right

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def is_value(self) -> bool:
        return self.text in _NO_VALUE or is_amount(self.text)


PhraseLine = list[WordGroup]


def phrases_of(row: WordRow, rules: Rules, stops: Collection[int] = ()) -> PhraseLine:
    """`stops` are the places where the rows nearby begin a phrase."""
    posts = [rule.left for rule in rules.upright if rule.top <= row.middle <= rule.bottom]
    groups: list[list[Word]] = []
    for word in row.words:
        before = groups[-1][-1] if groups else None
        gap = (word.left - before.right) / row.size if before else 0
        is_parted = before and (
            gap > (TIGHT_GAP if round(word.left) in stops else _widest_space(before, word))
            or any(before.centre < x < word.centre and before.right - 0.7 * row.size < x < word.left + 2 for x in posts)
        )
        if before is None or is_parted or before.text.endswith(("....", "……")):
            groups.append([])
        groups[-1].append(word)
    line = [WordGroup(words, row, LEADER.sub("", text_of(words))) for words in groups]
    line = [phrase for phrase in line if phrase.text]
    # A currency sign or a bullet belongs to what follows it, however far off that stands.
    for index in reversed(range(len(line) - 1)):
        sign, rest = line[index : index + 2]
        if sign.text in tuple("$€£¥•●▪◦■○") and not any(sign.centre < x < rest.left for x in posts):
            line[index : index + 2] = [WordGroup(sign.words + rest.words, row, f"{sign.text} {rest.text}")]
    return line


def column_gaps(lines: list[PhraseLine]) -> list[float]:
    """The strips of white space that run down between the cells. A few lines may cross one, as headings do."""
    lines = [line for line in lines if len(line) > 1]
    marks = sorted({x for line in lines for phrase in line for x in (phrase.left, phrase.right)})
    parted, crossed = [0] * len(marks), [0] * len(marks)
    places = {x: index for index, x in enumerate(marks)}
    for line in lines:
        for phrase in line:
            for index in range(places[phrase.left], places[phrase.right]):
                crossed[index] += 1
        for before, after in pairwise(line):
            for index in range(places[before.right], places[after.left]):
                parted[index] += 1
    # From the clearest strip on, each counts only if it parts some cells that no clearer one has parted.
    open_gaps = [(before.right, after.left) for line in lines for before, after in pairwise(line)]
    edges = []
    for index in sorted(range(len(marks) - 1), key=lambda index: (crossed[index], marks[index] - marks[index + 1])):
        x = (marks[index] + marks[index + 1]) / 2
        gained = sum(left < x < right for left, right in open_gaps) if parted[index] > crossed[index] else 0
        if gained >= max(2 * crossed[index], min(2, len(lines) // 2), 1):
            edges.append(x)
            open_gaps = [(left, right) for left, right in open_gaps if not left < x < right]
    return sorted(edges)


def is_axis(lines: list[PhraseLine]) -> bool:
    """Whether the lines begin with figures that fall in equal steps, as the scale of a chart does."""
    texts = [line[0].text.replace(",", "").rstrip("%") for line in lines]
    figures = [float(text) for text in texts if re.fullmatch(r"-?\d+(?:\.\d+)?", text) and not is_year(text)]
    steps = Counter(round(below - above, 6) for above, below in pairwise(figures))
    falls = max((count for step, count in steps.items() if step < 0), default=0)
    lone = sum(len(line) == 1 for line in lines)
    worded = sum(not line[0].is_value for line in lines)
    return falls >= 3 and 2 * lone + worded > falls / 2


class GridBuilder:
    """Puts the phrases of a table into cells, given the edges between its columns."""

    def __init__(
        self, lines: list[PhraseLine], edges: list[float], rules: Rules, frame: Box, page: int, *, is_ruled: bool
    ) -> None:
        self.edges, self.rules, self.frame, self.page, self.is_ruled = edges, rules, frame, page, is_ruled
        self.sides = [frame.left, *edges, frame.right]
        self.posts = {edge for edge in edges if is_ruled and any(abs(r.left - edge) <= TOUCH for r in rules.upright)}
        spaces = [b.left - a.right for line in lines for phrase in line for a, b in pairwise(phrase.words)]
        self.space = median_low([gap for gap in spaces if gap > 0.15 * lines[0][0].row.size] or [0])
        ends = (round(each.right) for line in lines for each in line if each.is_value)
        self.right_edges = Counter(end + leeway for end in ends for leeway in (-1, 0, 1))
        self.lines = [self._placed(self._cut(line)) for line in lines]
        self.ruled_off = {
            index
            for index, (above, line) in enumerate(pairwise(self.lines), start=1)
            if any(rules.parts_rows(above[0].row.middle, line[0].row.middle, each.centre) for each in (*above, *line))
        }
        """The lines that have a rule above them."""

    def grid(self) -> Grid:
        depth = self._header_depth()
        starts = [depth, *sorted(index for index in self.ruled_off if index > depth), len(self.lines)]
        bands = [self.lines[start:end] for start, end in pairwise(starts)]
        records = [record for band in bands for record in self._records(band, among=len(bands))]
        rows = [self._cells(record) for record in records]
        self._span_down(records, rows)
        rows = self._header(self.lines[:depth]) + rows
        used = [column for column in range(len(self.sides) - 1) if any(_begins(row, column) for row in rows)]
        size = self.lines[len(self.lines) // 2][0].row.size
        edges = [self.sides[column] for column in used[1:]]
        return Grid(self.frame, size, edges, [[row[column] for column in used] for row in rows])

    def _cut(self, line: PhraseLine) -> PhraseLine:
        """Where columns are tight, little more than a space lies between two headings."""
        cut = []
        for phrase in line:
            groups = [phrase.words[:1]]
            for before, word in pairwise(phrase.words):
                is_wide = word.left - before.right > 1.4 * self.space > 0 or _are_figures(before, word)
                is_wide |= self.right_edges[round(before.right)] > 3 and self.right_edges[round(phrase.right)] > 3
                crosses_an_edge = bisect(self.edges, before.centre) < bisect(self.edges, word.centre)
                if is_wide and crosses_an_edge and not self._is_ruled_at(word):
                    groups.append([])
                groups[-1].append(word)
            parts = [WordGroup(words, phrase.row, text_of(words)) for words in groups]
            cut += parts if len(parts) > 1 and all(len(part.text) > 1 for part in parts) else [phrase]
        return cut

    def _is_ruled_at(self, word: Word) -> bool:
        return self.edges[bisect(self.edges, word.centre) - 1] in self.posts

    def _placed(self, line: PhraseLine) -> PhraseLine:
        for phrase in line:
            slack = min(0.5 * phrase.row.size, (phrase.right - phrase.left) / 2)
            phrase.first = bisect(self.edges, phrase.left + slack)
            phrase.last = bisect(self.edges, phrase.right - slack)
            # A cell reaches as far as the nearest rule.
            while phrase.first and self._is_open(phrase.first - 1, phrase.row):
                phrase.first -= 1
            while phrase.last < len(self.edges) and self._is_open(phrase.last, phrase.row):
                phrase.last += 1
        if len(line) > 1 and any(before.last >= after.first for before, after in pairwise(line)):
            # Rules may stop short, as where they part only the headings. Then the words say where they belong.
            for before, after in pairwise(line):
                stand_apart = bisect(self.edges, before.right - 1) < bisect(self.edges, after.left + 1)
                if before.last >= after.first and stand_apart:
                    for phrase in (before, after):
                        phrase.first = bisect(self.edges, phrase.left + 1)
                        phrase.last = max(bisect(self.edges, phrase.right - 1), phrase.first)
        return line

    def _is_open(self, edge: int, row: WordRow) -> bool:
        x = self.edges[edge]
        return x in self.posts and not self.rules.parts_columns(x - TOUCH, x + TOUCH, row.middle)

    def _header_depth(self) -> int:
        """The lines before the first figures. Where there are none, the table's type and words decide later."""
        lines = self.lines[:_MOST_HEADER_LINES]
        depth = next((index for index, line in enumerate(lines) if _has_figures(line)), 0)
        across = [index for index in sorted(self.ruled_off) if index < len(lines) and self._is_ruled_across(index)]
        row = lines[depth][0].row
        is_stacked = depth and row.baseline - lines[depth - 1][0].row.baseline < 1.4 * row.size
        if is_stacked and across and depth < across[0] <= depth + 2 and len(self.lines) - across[0] > 2:
            return across[0]  # The headings are figures themselves.
        # The first row may begin above its figures, which are centred in it.
        depth = max((index for index in across if index <= depth), default=depth)
        for index in range(1, depth):
            line, above = self.lines[index], self.lines[index - 1]
            heads_groups = any(each.last > each.first for earlier in self.lines[:index] for each in earlier)
            is_set_off = index in across or not across
            # The name of a group of rows, the first line of a row's name, or a row with no figures.
            is_row = not line[0].first and is_set_off and (len(line) == 1 or (index in across and not heads_groups))
            if is_row and (len(above) > 1 or index in across):
                return index
        return depth

    def _is_ruled_across(self, index: int) -> bool:
        top, bottom = self.lines[index - 1][0].row.middle, self.lines[index][0].row.middle
        return all(self.rules.parts_rows(top, bottom, (left + right) / 2) for left, right in pairwise(self.sides))

    def _header(self, lines: list[PhraseLine]) -> list[list[Cell]]:
        """One row, in which each column has all the words that stand over it. A title keeps a row of its own."""
        if not lines:
            return []
        columns = range(len(self.sides) - 1)
        if len(lines) > 1 and len(lines[0]) == 1 and not lines[0][0].first and lines[0][0].last:
            return [[self._cell(lines[0])] * len(columns), *self._header(lines[1:])]
        for line, below in pairwise(lines):
            for phrase in line:
                self._widen(phrase, line, below)
        over = [
            tuple(each for line in lines for each in line if each.first <= column <= each.last) for column in columns
        ]
        cells = {phrases: self._cell(phrases, is_heading=True) for phrases in over}
        return [[cells[phrases] if phrases else Cell([]) for phrases in over]]

    def _widen(self, phrase: WordGroup, line: PhraseLine, below: PhraseLine) -> None:
        """The name of a group of columns reaches as far as the rule under it, or else as far as keeps it centred."""
        low = max((other.last + 1 for other in line if other.last < phrase.first), default=min(1, phrase.first))
        high = min((other.first - 1 for other in line if other.first > phrase.last), default=len(self.edges))
        if any(self.edges[edge] in self.posts for edge in range(max(low - 1, 0), min(high + 1, len(self.edges)))):
            return
        top, bottom = phrase.row.middle, below[0].row.middle
        rule = next((r for r in self.rules.flat if top < r.top < bottom and r.left < phrase.centre < r.right), None)
        if rule is None and phrase.first == phrase.last:
            return
        middles = [(left + right) / 2 for left, right in pairwise(self.sides)]
        under = [column for column, x in enumerate(middles) if rule and rule.left < x < rule.right]
        if under and low <= under[0] and under[-1] <= high:
            phrase.first, phrase.last = min(under[0], phrase.first), max(under[-1], phrase.last)
            return
        spans = [(first, last) for first in range(low, phrase.first + 1) for last in range(phrase.last, high + 1)]
        centred = [
            (first, last)
            for first, last in spans
            if abs((self.sides[first] + self.sides[last + 1]) / 2 - phrase.centre) < 1.2 * phrase.row.size
            and not any(first <= each.first <= last < each.last or each.first < first <= each.last for each in below)
        ]
        phrase.first, phrase.last = max(
            centred, key=lambda span: span[1] - span[0], default=(phrase.first, phrase.last)
        )

    def _records(self, band: list[PhraseLine], *, among: int) -> list[list[PhraseLine]]:
        """A band between two rules is one row of the table, unless it holds several that no rule parts."""
        valued = [line for line in band if any(each.is_value and each.first for each in line)]
        named = [line for line in valued if not line[0].first]
        if among > 1 and band[0] is self.lines[0] and len(band) <= 4 and len(named) < 2:
            return [band]
        has_row_rules = among > 2 or (self.is_ruled and among > 1)
        is_full = len(named) >= max(2, 0.5 * len(band)) and 2 * len(named[1]) > len(self.sides) - 1
        if has_row_rules and not is_full and not (len(band) > 0.4 * len(self.lines) and len(named) > 2):
            # A blank line before a new name also parts two rows.
            starts = [
                index
                for index, (above, line) in enumerate(pairwise(band), start=1)
                if line[0].row.baseline - above[0].row.baseline > 1.9 * line[0].row.size
                and len(line) > 1
                and not line[0].first
                and not band[0][0].first
            ]
            return [band[start:end] for start, end in pairwise([0, *starts, len(band)])]
        pitch = min((below[0].row.baseline - line[0].row.baseline for line, below in pairwise(band)), default=0)
        records = [band[:1]]
        for line, below in zip(band[1:], [*band[2:], None], strict=False):
            if not self._continues(records[-1], line, below, pitch):
                records.append([])
            records[-1].append(line)
        return records

    def _continues(self, record: list[PhraseLine], line: PhraseLine, below: PhraseLine | None, pitch: float) -> bool:
        above, row = record[-1], line[0].row
        drop = row.baseline - above[0].row.baseline
        taken = {each.first for earlier in record for each in earlier}
        valued = {each.first for earlier in record for each in earlier if each.is_value and each.first}
        if any(each.is_value and each.first in valued for each in line):
            return False
        if drop < 0.8 * row.size:
            return True  # Cells that are centred in their row.
        if drop > max(1.5 * row.size, min(1.15 * pitch, 1.8 * row.size)):
            return False
        if line[0].first:
            is_upper_heading = record[0] is self.lines[0] and any(each.last > each.first for each in above)
            return not is_upper_heading and not (len(line) > 1 and 0 not in taken and valued)
        if 0 not in taken:
            return not valued
        name = next(earlier[0] for earlier in reversed(record) if not earlier[0].first)
        goes_on = (line[0].text[0].islower() or line[0].text[0] == "(") and not name.text[0].islower()
        goes_on |= name.text.endswith((",", "-", "/", " and", " of", " or", " the", " for", " to", " in", "&"))
        if len(line) > 1:
            return (taken == {0} and goes_on) or (goes_on and not any(each.is_value for each in line))
        return goes_on and not (ends_sentence(name.text) and taken == {0})

    def _cells(self, record: list[PhraseLine]) -> list[Cell]:
        phrases = [each for line in record for each in line]
        spans: list[tuple[int, int]] = []
        for first, last in sorted({(each.first, each.last) for each in phrases}):
            if spans and first <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(last, spans[-1][1])
            else:
                spans.append((first, last))
        cells = [Cell([]) for _ in self.sides[1:]]
        for first, last in spans:
            own = [each for each in phrases if first <= each.first <= last]
            cells[first : last + 1] = [self._cell(own)] * (last - first + 1)
        return cells

    def _cell(self, phrases: Sequence[WordGroup], *, is_heading: bool = False) -> Cell:
        words = [word for each in phrases for word in each.words]
        text = join_wrapped([each.text for each in phrases])
        block = TextBlock(text, self.page, bold=all(word.bold for word in words), ocr=any(word.ocr for word in words))
        return Cell([block], is_heading)

    def _span_down(self, records: list[list[PhraseLine]], rows: list[list[Cell]]) -> None:
        """Where the rule between two rows stops short of a column, the two share one cell there."""
        for column, (left, right) in enumerate(pairwise(self.sides)) if self.is_ruled else ():
            groups = [[0]]
            for index in range(1, len(rows)):
                top, bottom = records[index - 1][-1][0].row.middle, records[index][0][0].row.middle
                is_ruled_off = any(top < rule.top < bottom for rule in self.rules.flat)
                if not is_ruled_off or self.rules.parts_rows(top, bottom, (left + right) / 2):
                    groups.append([])
                groups[-1].append(index)
            for group in groups:
                cells = list(dict.fromkeys(rows[index][column] for index in group if rows[index][column].blocks))
                are_values = len(cells) > 1 and any(is_amount(cell.text) for cell in cells)
                if len(group) > 1 and cells and not are_values:
                    blocks = [block for cell in cells for block in cell.blocks]
                    shared = cells[0] if len(cells) == 1 else Cell(blocks)
                    for index in group:
                        old = rows[index][column]
                        rows[index] = [shared if cell is old else cell for cell in rows[index]]


def _widest_space(before: Word, word: Word) -> float:
    """In the size of the type. Two figures need less between them than two words."""
    if before.text[-1].isdigit() and word.text[0].isdigit() and not before.text.isdigit():
        return TIGHT_GAP
    return WIDE_GAP


def _are_figures(before: Word, word: Word) -> bool:
    return before.text[-1].isdigit() and word.text[0].isdigit() and word.left - before.right > 0.2 * word.size


def _has_figures(line: PhraseLine) -> bool:
    """Whether the line is a row of data. Headings may be years, and seldom begin in the first column."""
    figures = [each for each in line if each.first and each.is_value and not is_year(each.text)]
    return bool(figures) and (not line[0].first or len(figures) == len(line)) and 3 * len(figures) >= len(line) - 1


def _begins(row: list[Cell], column: int) -> bool:
    return bool(row[column].blocks) and (column == 0 or row[column - 1] is not row[column])
