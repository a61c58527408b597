"""Learn from a document which numbering style lies inside which.

No fixed order will do: European acts put articles inside sections, and American contracts do the opposite.
"""

from collections import Counter, defaultdict
from itertools import pairwise

from memory.knowledge.numbering.markers import Marker
from memory.knowledge.numbering.styles import Role, Style
from memory.knowledge.readers.blocks import Block


class Nesting:
    def __init__(self, blocks: list[Block]) -> None:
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
        if outer.role is not inner.role and min(outer.role, inner.role) <= Role.DIVISION:
            return outer.role < inner.role
        return self._claim(outer, inner) > self._claim(inner, outer)

    def _claim(self, outer: Style, inner: Style) -> tuple[int, bool, int, int]:
        # Two styles that never meet may still be ranked by one that lies between them.
        through_another = any(inner in self._inside[middle] for middle in self._inside[outer])
        return self._votes[outer, inner], through_another, -outer.role, -self._first_seen[outer]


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
            tally[style, other] += not starts_again and count == totals[other] > 1 and other.role is Role.DIVISION
        for other in latest.keys() - {style}:
            since[other][style] += 1
        latest[style] = marker
        running_on = style if earlier and not starts_again else None
    return tally
