"""Tell the numbers that open clauses from cross-references and quotations, by their order."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from memory.knowledge.clauses.paragraphs import keep_markers
from memory.knowledge.numbering.markers import Marker
from memory.knowledge.numbering.styles import DECIMAL, Role, Style
from memory.knowledge.prose import introduces
from memory.knowledge.readers.blocks import Block

_GOES_ON = re.compile(
    r"[的、，。；,;)）]|规定|規定|第.{1,5}[款项項条條]|所[列称规述指]|[至和或及与到]第|中的|แห่ง|วรรค|และ|หรือ|ถึง"
)
_QUANTITY = re.compile(
    r"[年月日天个元万亿倍%％]|小时|(?:January|February|March|April|May|June|July|August|September|October|November|December)\b"
)
_STRAY_SHARE = 5
_LONGEST_QUOTATION = 3
_DEEPEST_INTERRUPTION = 4


@dataclass(frozen=True, slots=True)
class Numbered:
    """A block that starts with a number."""

    position: int
    block: Block
    marker: Marker


class _Look(Enum):
    OPENING = auto()
    DOUBTFUL = auto()
    REFERENCE = auto()


def by_style(blocks: list[Block]) -> dict[Style, list[Numbered]]:
    found = defaultdict(list)
    for position, block in enumerate(blocks):
        if block.marker:
            found[block.marker.style].append(Numbered(position, block, block.marker))
    return found


def drop_references(blocks: list[Block]) -> list[Block]:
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
    return keep_markers(blocks, kept)


def _is_citable(each: Numbered) -> bool:
    return each.marker.style.role is Role.PROVISION or len(each.marker.number) > 1


def _is_stray(sequence: list[Numbered], main_count: int) -> bool:
    """A few unrelated numbers, such as "Rule 9.2" in a document that counts in another way, are references."""
    if _STRAY_SHARE * len(sequence) > main_count or any(b.marker.follows(a.marker) for a, b in pairwise(sequence)):
        return False
    return all(each.marker.style.role is Role.PROVISION and each.block.level is None for each in sequence)


def _look(each: Numbered) -> _Look:
    """What the line suggests, before its number is compared with any other."""
    block, marker = each.block, each.marker
    if block.level is not None or ("\t" in marker.separator and not block.wrapped):
        return _Look.OPENING
    if marker.style.role is Role.BARE:
        return _look_of_bare_number(block, marker)
    goes_on = bool(_GOES_ON.match(marker.rest))
    if marker.rest[:1].islower() or (goes_on and block.wrapped and not marker.separator):
        return _Look.REFERENCE
    if marker.style.role is not Role.PROVISION and not block.is_titled:
        return _Look.DOUBTFUL if marker.separator.strip() and marker.style.role is Role.DIVISION else _Look.REFERENCE
    return _Look.DOUBTFUL if block.wrapped or goes_on else _Look.OPENING


def _look_of_bare_number(block: Block, marker: Marker) -> _Look:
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
        may_start = marker.is_first or (leads_on and marker.style.role is not Role.BARE)
        return may_start and (after is None or marker.number < after.number)
    if after is not None and before.number < after.number:
        return before.number < marker.number < after.number and (marker.follows(before) or leads_on)
    return marker.follows(before) or (leads_on and (marker.is_first or marker.number > before.number))


def _without_interruptions(sequence: list[Numbered], blocks: list[Block]) -> list[Numbered]:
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


def _shape(block: Block) -> tuple[int | None, bool, bool]:
    return block.level, block.is_titled, block.listed


def _lies_between(before: Numbered, each: Numbered, after: Numbered) -> bool:
    """4.1.2 belongs between 4.1 and 4.2, even where there is no 4.1.1."""
    return before.marker.number < each.marker.number < after.marker.number


def _is_aside(run: list[Numbered], blocks: list[Block]) -> bool:
    first = run[0]
    if first.block.level is not None:
        return False
    if introduces(blocks[first.position - 1].text):
        return True
    if first.marker.is_first:
        return first.marker.style.role is Role.BARE or len(run) == 1
    return len(run) <= _LONGEST_QUOTATION
