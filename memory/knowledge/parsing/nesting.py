"""Learn from a document which numbering style lies inside which.

No fixed order will do: European acts put articles inside sections, and American contracts do the opposite.
"""

from collections import Counter, defaultdict
from itertools import pairwise

from memory.knowledge.parsing.blocks import Block
from memory.knowledge.parsing.styles import Role, Style


class Nesting:
    def __init__(self, blocks: list[Block]) -> None:
        numbered = [(position, block.marker) for position, block in enumerate(blocks) if block.marker]
        self._first_seen = {marker.style: position for position, marker in reversed(numbered)}
        self._votes: Counter[tuple[Style, Style]] = Counter()
        for (position, outer), (following, inner) in pairwise(numbered):
            # A count starts afresh inside a container, and a title with no text of its own heads what follows.
            heads = following == position + 1 and blocks[position].is_titled
            self._votes[outer.style, inner.style] += inner.is_first + heads + inner.extends(outer)
        self._inside: dict[Style, set[Style]] = defaultdict(set)
        for (outer_style, inner_style), votes in self._votes.items():
            if votes > self._votes[inner_style, outer_style]:
                self._inside[outer_style].add(inner_style)

    def holds(self, outer: Style, inner: Style) -> bool:
        if outer is inner:
            return False
        if outer.role is not inner.role and min(outer.role, inner.role) <= Role.DIVISION:
            return outer.role < inner.role
        return self._claim(outer, inner) > self._claim(inner, outer)

    def _claim(self, outer: Style, inner: Style) -> tuple[int, bool, int, int]:
        # Two styles that never meet may still be ranked by one that lies between them.
        through_another = any(inner in self._inside[middle] for middle in self._inside[outer])
        return self._votes[outer, inner], through_another, -outer.role, -self._first_seen[outer]
