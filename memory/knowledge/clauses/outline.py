"""Arrange blocks under the numbers and headings that govern them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from memory.knowledge.readers.documents import GUESSED, TextBlock
from memory.knowledge.readers.markers import Marker, NumberRole, Style

_DEEPEST = 16


@dataclass(eq=False, slots=True)
class Section:
    head: TextBlock
    parents: tuple["Section", ...]
    body: list[TextBlock] = field(default_factory=list)
    has_children: bool = False


def build_outline(blocks: list[TextBlock]) -> tuple[list[TextBlock], list[Section]]:
    """What comes before the first heading, and the sections in reading order. Each block is placed once."""
    outline = _Outline(blocks)
    front: list[TextBlock] = []
    sections: list[Section] = []
    for position, block in enumerate(blocks):
        parents = outline.parents_of(position, (*sections[-1].parents, sections[-1]) if sections else ())
        if parents is None:
            (sections[-1].body if sections else front).append(block)
            continue
        if parents:
            parents[-1].has_children = True
        sections.append(Section(block, parents))
    return front, sections


class Nesting:
    """Which numbering style lies inside which, as learned from one document.

    No fixed order will do: European acts put articles inside sections, and American contracts do the opposite.
    """

    def __init__(self, blocks: list[TextBlock]) -> None:
        numbered = [(position, block.marker) for position, block in enumerate(blocks) if block.marker]
        self._first_seen = {marker.style: position for position, marker in reversed(numbered)}
        self._votes: Counter[tuple[Style, Style]] = Counter()
        for (position, outer), (following, inner) in pairwise(numbered):
            # A count starts afresh inside a container, and a title with no text of its own heads what follows.
            heads = following == position + 1 and blocks[position].is_titled
            self._votes[outer.style, inner.style] += inner.is_first + heads + inner.extends(outer)
        self._restarts = _restarts([marker for _, marker in numbered])
        self._inside: dict[Style, set[Style]] = defaultdict(set)
        for (outer_style, inner_style), votes in self._votes.items():
            if votes > self._votes[inner_style, outer_style]:
                self._inside[outer_style].add(inner_style)

    def holds(self, outer: Style, inner: Style) -> bool:
        if outer is inner:
            return False
        if self._restarts[outer, inner] > 0 >= self._restarts[inner, outer]:
            return True
        if self._restarts[inner, outer] > 0 >= self._restarts[outer, inner]:
            return False
        if outer.role is not inner.role and min(outer.role, inner.role) <= NumberRole.DIVISION:
            return outer.role < inner.role
        return self._claim(outer, inner) > self._claim(inner, outer)

    def _claim(self, outer: Style, inner: Style) -> tuple[int, bool, int, int]:
        # Two styles that never meet may still be ranked by one that lies between them.
        through_another = any(inner in self._inside[middle] for middle in self._inside[outer])
        return self._votes[outer, inner], through_another, -outer.role, -self._first_seen[outer]


class _Outline:
    def __init__(self, blocks: list[TextBlock]) -> None:
        self.blocks = blocks
        self.nesting = Nesting(blocks)
        self.next_marker: list[Marker | None] = [None] * len(blocks)
        for position in reversed(range(len(blocks) - 1)):
            self.next_marker[position] = blocks[position + 1].marker or self.next_marker[position + 1]

    def parents_of(self, position: int, open_sections: tuple[Section, ...]) -> tuple[Section, ...] | None:
        """The sections that stay open above the block, or None if it is body text."""
        block = self.blocks[position]
        if block.marker is None and not block.is_plain_heading:
            return None
        parents = tuple(takewhile(lambda section: not self._closes(position, section), open_sections[:_DEEPEST]))
        if block.marker:
            above = next((section.head for section in reversed(parents) if section.head.marker), None)
            return parents if above is None or _is_split_from(block, above) else None
        return None if open_sections and self._is_subheading(position, open_sections[-1].head) else parents

    def _closes(self, position: int, section: Section) -> bool:
        block, head = self.blocks[position], section.head
        if block.marker and head.marker:
            return self._ends(block.marker, head.marker)
        rank = _compare_levels(block, head)
        if block.opens_instrument:
            return head.opens_instrument or rank is None or rank >= 0
        if head.opens_instrument:
            return block.marker is None and rank is not None and rank >= 0
        if rank is not None and (rank or block.is_declared_heading):
            return rank >= 0
        if head.marker:
            return self._heading_ends(position, head.marker)
        if block.marker and rank is None:
            return _ends_plain_heading(block.marker, section)
        # Type cannot rank these two, but a heading with nothing under it yet must head this one.
        return head is not self.blocks[position - 1]

    def _ends(self, marker: Marker, earlier: Marker) -> bool:
        if marker.style is earlier.style:
            return not marker.extends(earlier)
        return not self.nesting.holds(earlier.style, marker.style)

    def _heading_ends(self, position: int, earlier: Marker) -> bool:
        """A heading with no number ends whatever the next number will end."""
        following = self.next_marker[position]
        if earlier.style.role <= NumberRole.DIVISION and not self._is_above_a_number(position):
            return False
        return following is None or self._ends(following, earlier)

    def _is_above_a_number(self, position: int) -> bool:
        return position + 1 < len(self.blocks) and self.blocks[position + 1].marker is not None

    def _is_subheading(self, position: int, current: TextBlock) -> bool:
        """Whether a heading with no number belongs to the text of the numbered clause that it interrupts."""
        block, following, marker = self.blocks[position], self.next_marker[position], current.marker
        if marker is None or marker.style.role <= NumberRole.DIVISION or block.opens_instrument:
            return False
        if following and self._is_above_a_number(position):
            is_inside = self.nesting.holds(marker.style, following.style)
            return is_inside and not _is_split_from(self.blocks[position + 1], current)
        if block.level is not None and block.level >= GUESSED:
            return True
        rank = _compare_levels(block, current)
        if rank is not None and (rank or block.is_declared_heading):
            return rank < 0 and marker.style.role is NumberRole.PROVISION
        count_goes_on = following is not None and not (following.style is marker.style and following.is_first)
        return count_goes_on and not block.is_declared_heading


def _restarts(markers: list[Marker]) -> Counter[tuple[Style, Style]]:
    """For each outer and inner style: how much more often the inner count starts again after an outer number than not.

    A count that starts again lies inside one that runs on. Where both start again, as in a second regulation in the
    same file, neither says anything about the other.
    """
    tally: Counter[tuple[Style, Style]] = Counter()
    totals = Counter(marker.style for marker in markers)
    latest: dict[Style, Marker] = {}
    # For each style, how many numbers each other one has had since its latest.
    since: dict[Style, Counter[Style]] = defaultdict(Counter)
    running_on: Style | None = None
    for marker in markers:
        style, earlier = marker.style, latest.get(marker.style)
        starts_again = earlier is not None and marker.is_first and marker.number <= earlier.number
        for other, count in since.pop(style, Counter()).items():
            tally[other, style] += other is running_on if starts_again else -1
            # The whole of the other count lies between two of these numbers.
            tally[style, other] += not starts_again and count == totals[other] > 1 and other.role is NumberRole.DIVISION
        for other in latest.keys() - {style}:
            since[other][style] += 1
        latest[style] = marker
        running_on = style if earlier and not starts_again else None
    return tally


def _compare_levels(block: TextBlock, head: TextBlock) -> int | None:
    """How far the block's level is above the head's, or None if they cannot be compared."""
    if block.level is None or head.level is None or (head.marker and block.level >= GUESSED):
        return None
    return head.level - block.level


def _ends_plain_heading(marker: Marker, section: Section) -> bool:
    is_inferred = not section.head.is_declared_heading
    if marker.style.role <= NumberRole.DIVISION:
        return is_inferred or bool(section.body)
    # "Background" and its paragraphs are over when "1. Definitions" begins.
    starts_the_text = marker.is_first and len(marker.number) == 1 and not section.has_children
    return starts_the_text and is_inferred and bool(section.body)


def _is_split_from(block: TextBlock, above: TextBlock) -> bool:
    """Whether a number inside another opens a clause of its own, or is one of that clause's paragraphs."""
    inner, outer = block.marker, above.marker
    if inner is None or outer is None or min(outer.style.role, inner.style.role) <= NumberRole.DIVISION:
        return True
    if outer.style.whole or inner.style.role is NumberRole.PROVISION:
        return not outer.style.whole or inner.style is outer.style
    if inner.extends(outer):
        return inner.style is outer.style or not block.listed
    is_heading = block.level is not None
    if outer.style.role is NumberRole.PROVISION or (inner.style.minor and not is_heading and not block.is_titled):
        return False
    return above.is_titled and (is_heading or len(inner.number) > 1 or not outer.label[0].isdigit())
