"""Arrange blocks under the numbers and headings that govern them."""

from dataclasses import dataclass, field
from itertools import takewhile

from memory.knowledge.clauses.nesting import Nesting
from memory.knowledge.numbering.markers import Marker
from memory.knowledge.numbering.styles import Role
from memory.knowledge.readers.blocks import GUESSED, Block

_DEEPEST = 16


@dataclass(eq=False, slots=True)
class Section:
    head: Block
    parents: tuple["Section", ...]
    body: list[Block] = field(default_factory=list)
    has_children: bool = False


def build_outline(blocks: list[Block]) -> tuple[list[Block], list[Section]]:
    """What comes before the first heading, and the sections in reading order. Each block is placed once."""
    outline = _Outline(blocks)
    front: list[Block] = []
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


class _Outline:
    def __init__(self, blocks: list[Block]) -> None:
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
        if earlier.style.role <= Role.DIVISION and not self._is_above_a_number(position):
            return False
        return following is None or self._ends(following, earlier)

    def _is_above_a_number(self, position: int) -> bool:
        return position + 1 < len(self.blocks) and self.blocks[position + 1].marker is not None

    def _is_subheading(self, position: int, current: Block) -> bool:
        """Whether a heading with no number belongs to the text of the numbered clause that it interrupts."""
        block, following, marker = self.blocks[position], self.next_marker[position], current.marker
        if marker is None or marker.style.role <= Role.DIVISION or block.opens_instrument:
            return False
        if following and self._is_above_a_number(position):
            is_inside = self.nesting.holds(marker.style, following.style)
            return is_inside and not _is_split_from(self.blocks[position + 1], current)
        if block.level is not None and block.level >= GUESSED:
            return True
        rank = _compare_levels(block, current)
        if rank is not None and (rank or block.is_declared_heading):
            return rank < 0 and marker.style.role is Role.PROVISION
        count_goes_on = following is not None and not (following.style is marker.style and following.is_first)
        return count_goes_on and not block.is_declared_heading


def _compare_levels(block: Block, head: Block) -> int | None:
    """How far the block's level is above the head's, or None if they cannot be compared."""
    if block.level is None or head.level is None or (head.marker and block.level >= GUESSED):
        return None
    return head.level - block.level


def _ends_plain_heading(marker: Marker, section: Section) -> bool:
    is_inferred = not section.head.is_declared_heading
    if marker.style.role <= Role.DIVISION:
        return is_inferred or bool(section.body)
    # "Background" and its paragraphs are over when "1. Definitions" begins.
    starts_the_text = marker.is_first and len(marker.number) == 1 and not section.has_children
    return starts_the_text and is_inferred and bool(section.body)


def _is_split_from(block: Block, above: Block) -> bool:
    """Whether a number inside another opens a clause of its own, or is one of that clause's paragraphs."""
    inner, outer = block.marker, above.marker
    if inner is None or outer is None or min(outer.style.role, inner.style.role) <= Role.DIVISION:
        return True
    if outer.style.whole or inner.style.role is Role.PROVISION:
        return not outer.style.whole or inner.style is outer.style
    if inner.extends(outer):
        return inner.style is outer.style or not block.listed
    is_heading = block.level is not None
    if outer.style.role is Role.PROVISION or (inner.style.minor and not is_heading and not block.is_titled):
        return False
    return above.is_titled and (is_heading or len(inner.number) > 1 or not outer.label[0].isdigit())
