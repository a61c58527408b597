"""Arrange blocks under the numbers and headings that govern them."""

from dataclasses import dataclass, field

from memory.knowledge.parsing.blocks import FORMATTED, GUESSED, Block
from memory.knowledge.parsing.markers import Marker
from memory.knowledge.parsing.nesting import Nesting
from memory.knowledge.parsing.styles import Role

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
        self.next_numbered: list[Block | None] = [None] * len(blocks)
        for position in reversed(range(len(blocks) - 1)):
            below = blocks[position + 1]
            self.next_numbered[position] = below if below.marker else self.next_numbered[position + 1]

    def parents_of(self, position: int, open_sections: tuple[Section, ...]) -> tuple[Section, ...] | None:
        """The sections that stay open above the block, or None if it is body text."""
        block = self.blocks[position]
        if block.marker is None and not block.is_plain_heading:
            return None
        parents = open_sections[:_DEEPEST]
        for depth, section in enumerate(parents):
            if self._closes(position, section):
                parents = parents[:depth]
                break
        if block.marker:
            above = next((section.head for section in reversed(parents) if section.head.marker), None)
            return parents if above is None or _is_split_from(block, above) else None
        return None if open_sections and self._is_subheading(position, open_sections[-1].head) else parents

    def _closes(self, position: int, section: Section) -> bool:
        block, head = self.blocks[position], section.head
        if block.marker and head.marker:
            return self._ends(block.marker, head.marker)
        if head.opens_instrument and not block.opens_instrument:
            return not block.marker and None not in (block.level, head.level) and _outranks(block, head)
        if block.level is not None and head.level is not None and (block.level < GUESSED or not head.marker):
            return _outranks(block, head)
        if block.opens_instrument:
            return True
        if block.marker:
            return _ends_plain_heading(block, block.marker, section)
        return head.marker is not None and self._heading_ends(position, head.marker)

    def _ends(self, marker: Marker, earlier: Marker) -> bool:
        if marker.style is earlier.style:
            return not marker.extends(earlier)
        return not self.nesting.holds(earlier.style, marker.style)

    def _heading_ends(self, position: int, earlier: Marker) -> bool:
        """A heading with no number ends whatever the next number will end, or stands above that number."""
        following = self.next_numbered[position]
        if following is None or following.marker is None:
            return earlier.style.role > Role.DIVISION
        if earlier.style.role <= Role.DIVISION and following is not self.blocks[position + 1]:
            return False
        return self._ends(following.marker, earlier)

    def _is_subheading(self, position: int, current: Block) -> bool:
        """Whether a heading with no number belongs to the text of the numbered clause that it interrupts."""
        block, following = self.blocks[position], self.next_numbered[position]
        if current.marker is None or current.marker.style.role <= Role.DIVISION or block.opens_instrument:
            return False
        assert block.level is not None
        if following is not None and following is self.blocks[position + 1]:
            return following.marker is not None and not _is_sibling_or_above(following, current, self.nesting)
        if block.level >= GUESSED:
            return True
        if current.level is not None:
            return block.level > current.level and current.marker.style.role is Role.PROVISION
        return block.level >= FORMATTED and following is not None and not _restarts(following, current)


def _outranks(block: Block, head: Block) -> bool:
    return (block.level or 0) <= (head.level or 0)


def _restarts(block: Block, earlier: Block) -> bool:
    assert block.marker and earlier.marker
    return block.marker.style is earlier.marker.style and block.marker.is_first


def _is_sibling_or_above(block: Block, current: Block, nesting: Nesting) -> bool:
    assert block.marker and current.marker
    return not nesting.holds(current.marker.style, block.marker.style) or _is_split_from(block, current)


def _ends_plain_heading(block: Block, marker: Marker, section: Section) -> bool:
    level = section.head.level or 0
    if marker.style.role <= Role.DIVISION:
        return level >= FORMATTED or bool(section.body)
    # "Background" and its paragraphs are over when "1. Definitions" begins.
    starts_the_text = marker.is_first and len(marker.number) == 1 and not section.has_children
    return starts_the_text and bool(section.body) and level >= FORMATTED


def _is_split_from(block: Block, above: Block) -> bool:
    """Whether a number inside another opens a clause of its own, or is one of that clause's paragraphs."""
    assert block.marker and above.marker
    inner, outer = block.marker, above.marker
    if outer.style.role <= Role.DIVISION:
        return True
    if inner.style.role is Role.PROVISION:
        return not outer.style.whole or inner.style is outer.style
    if outer.style.whole:
        return False
    if inner.extends(outer):
        return inner.style is outer.style or not block.listed
    if outer.style.role is Role.PROVISION or inner.style.minor and block.level is None and not block.is_titled:
        return False
    return above.is_titled and (block.level is not None or len(inner.number) > 1 or not outer.label[0].isdigit())
