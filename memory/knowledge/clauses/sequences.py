"""Decide which of the numbers that start a block open a clause.

`add_markers` marks them all. `drop_references` unmarks cross-references and quotations, which are out of order.
`drop_lists` unmarks bare numbers (1., 一、, (1)) that only count a list inside a clause.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import accumulate, chain, pairwise

from memory.knowledge.numbering import CHINESE
from memory.knowledge.prose import introduces, join_wrapped, width
from memory.knowledge.readers.documents import TextBlock
from memory.knowledge.readers.markers import DECIMAL, Marker, NumberRole, Style, find_marker, qualify

_BEFORE_LABEL = re.compile(rf"(?:(?<=。)|(?<=\S) )(?=第{CHINESE}[章节条](?:之{CHINESE})? )")

_GOES_ON = re.compile(
    r"[的、，。；,;)）]|规定|規定|第.{1,5}[款项項条條]|所[列称规述指]|[至和或及与到]第|中的|แห่ง|วรรค|และ|หรือ|ถึง"
)
_QUANTITY = re.compile(
    r"[年月日天个元万亿倍%％]|小时|(?:January|February|March|April|May|June|July|August|September|October|November|December)\b"
)
_STRAY_SHARE = 5
_LONGEST_QUOTATION = 3
_DEEPEST_INTERRUPTION = 4

_LONG_RUN = 20
_PARAGRAPH_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Numbered:
    """A block that starts with a number."""

    position: int
    block: TextBlock
    marker: Marker


class _Look(Enum):
    OPENING = auto()
    DOUBTFUL = auto()
    REFERENCE = auto()


def add_markers(blocks: list[TextBlock]) -> list[TextBlock]:
    latest: dict[Style, Marker] = {}
    marked = []
    for block in chain.from_iterable(map(_cut_at_labels, blocks)):
        marker = None if block.literal else find_marker(block.text)
        if marker:
            marker = latest[marker.style] = qualify(marker, latest.get(marker.style))
        marked.append(replace(block, marker=marker) if marker else block)
    return _rejoin(marked)


def drop_references(blocks: list[TextBlock]) -> list[TextBlock]:
    kept: set[int] = set()
    sequences = []
    for found in by_style(blocks).values():
        kept.update(each.position for each in found if each.marker.qualifiers and not each.block.wrapped)
        sequence = _fill_gaps([each for each in found if not each.marker.qualifiers])
        sequences.append(_without_interruptions(sequence, blocks))
    main_count = max((sum(map(_is_citable, sequence)) for sequence in sequences), default=0)
    for sequence in sequences:
        if not _is_stray(sequence, main_count):
            kept.update(each.position for each in sequence)
    return _keep_markers(blocks, kept)


def drop_lists(blocks: list[TextBlock]) -> list[TextBlock]:
    layout = _Layout(blocks)
    kept: set[int] = set()
    for style, found in by_style(blocks).items():
        for run in _rising_runs(found):
            if style.role is not NumberRole.BARE or layout.numbers_clauses(run):
                kept.update(each.position for each in run)
    return _keep_markers(blocks, kept)


def by_style(blocks: list[TextBlock]) -> dict[Style, list[Numbered]]:
    found = defaultdict(list)
    for position, block in enumerate(blocks):
        if block.marker:
            found[block.marker.style].append(Numbered(position, block, block.marker))
    return found


def _keep_markers(blocks: list[TextBlock], positions: set[int]) -> list[TextBlock]:
    return _rejoin(
        [
            replace(block, marker=None) if block.marker and position not in positions else block
            for position, block in enumerate(blocks)
        ]
    )


def _cut_at_labels(block: TextBlock) -> list[TextBlock]:
    """Copied text loses line breaks. A cut that proves to open no clause is closed again, like a wrapped line."""
    if block.literal or block.level is not None:
        return [block]
    first, *rest = _BEFORE_LABEL.split(block.text)
    return (
        [replace(block, text=first), *(replace(block, text=text, wrapped=True) for text in rest)] if rest else [block]
    )


def _rejoin(blocks: list[TextBlock]) -> list[TextBlock]:
    """Give each wrapped line that has no marker back to its paragraph."""
    paragraphs: list[list[TextBlock]] = []
    for block in blocks:
        if block.wrapped and block.marker is None and paragraphs:
            paragraphs[-1].append(block)
        else:
            paragraphs.append([block])
    return [_joined(lines) if len(lines) > 1 else lines[0] for lines in paragraphs]


def _joined(lines: list[TextBlock]) -> TextBlock:
    first, text = lines[0], join_wrapped([line.text for line in lines])
    marker = first.marker and replace(first.marker, rest=(first.marker.rest + text[len(first.text) :]).lstrip())
    bold, ocr = all(line.bold for line in lines), any(line.ocr for line in lines)
    return replace(first, text=text, marker=marker, bold=bold, ocr=ocr)


def _is_citable(each: Numbered) -> bool:
    return each.marker.style.role is NumberRole.PROVISION or len(each.marker.number) > 1


def _is_stray(sequence: list[Numbered], main_count: int) -> bool:
    """A few unrelated numbers, such as "Rule 9.2" in a document that counts in another way, are references."""
    if _STRAY_SHARE * len(sequence) > main_count or any(b.marker.follows(a.marker) for a, b in pairwise(sequence)):
        return False
    return all(each.marker.style.role is NumberRole.PROVISION and each.block.level is None for each in sequence)


def _look(each: Numbered) -> _Look:
    """What the line suggests, before its number is compared with any other."""
    block, marker = each.block, each.marker
    if block.level is not None or ("\t" in marker.separator and not block.wrapped):
        return _Look.OPENING
    if marker.style.role is NumberRole.BARE:
        return _look_of_bare_number(block, marker)
    goes_on = bool(_GOES_ON.match(marker.rest))
    if marker.rest[:1].islower() or (goes_on and block.wrapped and not marker.separator):
        return _Look.REFERENCE
    if marker.style.role is not NumberRole.PROVISION and not block.is_titled:
        return (
            _Look.DOUBTFUL if marker.separator.strip() and marker.style.role is NumberRole.DIVISION else _Look.REFERENCE
        )
    return _Look.DOUBTFUL if block.wrapped or goes_on else _Look.OPENING


def _look_of_bare_number(block: TextBlock, marker: Marker) -> _Look:
    if marker.style is DECIMAL and not marker.separator.strip():
        if len(marker.number) == 1:
            is_heading = block.is_titled and marker.rest[:1].isalpha() and not marker.rest[-1].isdigit()
            return _Look.DOUBTFUL if is_heading and not _QUANTITY.match(marker.rest) else _Look.REFERENCE
        if _QUANTITY.match(marker.rest) or marker.rest[:1].islower():
            return _Look.DOUBTFUL
    return _Look.DOUBTFUL if block.wrapped else _Look.OPENING


def _fill_gaps(found: list[Numbered]) -> list[Numbered]:
    """Every clear opening, and each doubtful one that the numbers around it leave a place for."""
    kept: list[Numbered] = []
    doubtful: list[Numbered] = []
    for each in found:
        look = _look(each)
        if look is _Look.DOUBTFUL:
            doubtful.append(each)
        elif look is _Look.OPENING:
            kept += _fitting(doubtful, kept[-1].marker if kept else None, each.marker)
            kept.append(each)
            doubtful = []
    return kept + _fitting(doubtful, kept[-1].marker if kept else None, None)


def _fitting(doubtful: list[Numbered], before: Marker | None, after: Marker | None) -> list[Numbered]:
    fitting: list[Numbered] = []
    for index, each in enumerate(doubtful):
        following = doubtful[index + 1].marker if index + 1 < len(doubtful) else after
        if _fits(each.marker, before, after, following):
            fitting.append(each)
            before = each.marker
    return fitting


def _fits(marker: Marker, before: Marker | None, after: Marker | None, following: Marker | None) -> bool:
    leads_on = following is not None and following.follows(marker)
    if before is None:
        may_start = marker.is_first or (leads_on and marker.style.role is not NumberRole.BARE)
        return may_start and (after is None or marker.number < after.number)
    if after is not None and before.number < after.number:
        return before.number < marker.number < after.number and (marker.follows(before) or leads_on)
    return marker.follows(before) or (leads_on and (marker.is_first or marker.number > before.number))


def _without_interruptions(sequence: list[Numbered], blocks: list[TextBlock]) -> list[Numbered]:
    """Drop numbers after which the earlier count resumes: they were a list or a quotation inside a clause."""
    runs: list[list[Numbered]] = []
    for each in sequence:
        resumed = _resumed_run(runs, each)
        if resumed is not None and all(
            _is_aside(run, blocks) and not _lies_between(runs[resumed][-1], run[0], each) for run in runs[resumed + 1 :]
        ):
            del runs[resumed + 1 :]
            runs[-1].append(each)
        elif runs and each.marker.follows(runs[-1][-1].marker):
            runs[-1].append(each)
        else:
            runs.append([each])
    return [each for run in runs for each in run]


def _resumed_run(runs: list[list[Numbered]], each: Numbered) -> int | None:
    """The latest run that the number continues, preferring one that is set out in the same way."""
    recent = range(len(runs) - 1, max(len(runs) - 1 - _DEEPEST_INTERRUPTION, -1), -1)
    continued = [index for index in recent if each.marker.follows(runs[index][-1].marker)]
    if len(continued) > 1 and each.marker.style is DECIMAL:
        alike = [index for index in continued if _shape(runs[index][0].block) == _shape(each.block)]
        continued = alike or continued
    return continued[0] if continued else None


def _shape(block: TextBlock) -> tuple[int | None, bool, bool]:
    return block.level, block.is_titled, block.listed


def _lies_between(before: Numbered, each: Numbered, after: Numbered) -> bool:
    """4.1.2 belongs between 4.1 and 4.2, even where there is no 4.1.1."""
    return before.marker.number < each.marker.number < after.marker.number


def _is_aside(run: list[Numbered], blocks: list[TextBlock]) -> bool:
    first = run[0]
    if first.block.level is not None:
        return False
    if introduces(blocks[first.position - 1].text):
        return True
    if first.marker.is_first:
        return first.marker.style.role is NumberRole.BARE or len(run) == 1
    return len(run) <= _LONGEST_QUOTATION


def _rising_runs(found: list[Numbered]) -> Iterator[list[Numbered]]:
    run = found[:1]
    for before, each in pairwise(found):
        if each.marker.number <= before.marker.number and not each.marker.qualifiers:
            yield run
            run = []
        run.append(each)
    yield run


class _Layout:
    """Running totals, so that judging a run costs no more than its length."""

    def __init__(self, blocks: list[TextBlock]) -> None:
        self.blocks = blocks
        self.widths = [0, *accumulate(width(block.text) for block in blocks)]
        self.headings = [0, *accumulate(block.is_plain_heading for block in blocks)]

    def numbers_clauses(self, run: list[Numbered]) -> bool:
        if any(each.block.level is not None for each in run):
            return True
        if not any(after.marker.follows(before.marker) for before, after in pairwise(run)):
            return len(run[0].marker.number) > 1 and (len(run) > 1 or run[0].marker.is_first)
        if any(len(each.marker.number) > 1 and not each.block.listed for each in run):
            return True
        first, last = run[0].position, run[-1].position
        extent = self.widths[last + 1] - self.widths[first]
        is_long = len(run) >= _LONG_RUN and extent >= _PARAGRAPH_WIDTH * len(run)
        return is_long or 2 * sum(map(self._heads_a_section, run)) > len(run) or self._is_main_text(run, extent)

    def _is_main_text(self, run: list[Numbered], extent: int) -> bool:
        first, has_headings = run[0].position, self.headings[-1] >= 2
        above = self.blocks[max(first - 1, 0)]
        if above.opens_instrument and not above.is_declared_heading:
            return True
        # A handbook's steps follow a passage under their heading, even where their count runs on to the next.
        if has_headings and self.headings[first] and not (above.is_titled or above.marker):
            return False
        if extent * 2 > self.widths[-1] and (len(run) >= 5 or not has_headings):
            return True
        return not run[0].marker.style.minor and self._stands_free(run)

    def _heads_a_section(self, each: Numbered) -> bool:
        if not each.block.is_titled or each.position + 1 == len(self.blocks):
            return False
        following = self.blocks[each.position + 1]
        if following.marker is None:
            return following.level is None
        return following.marker.style is not each.marker.style or following.marker.extends(each.marker)

    def _stands_free(self, run: list[Numbered]) -> bool:
        """Whether the numbers are paragraphs in their own right, and not the steps or items under a heading."""
        first, last = run[0].position, run[-1].position
        if self.headings[last] > self.headings[first]:
            return True
        if 2 * sum(each.block.is_titled for each in run) > len(run):
            return False
        if first and introduces(self.blocks[first - 1].text):
            return False
        above = self.blocks[first - 1].marker if first else None
        if above and above.style.role is NumberRole.BARE:
            return run[0].marker.style.name == "（一）"
        return above is not None or not self.headings[first]
