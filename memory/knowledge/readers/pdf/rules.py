"""The lines that are drawn across and down a page, and the frames that they make."""

from collections.abc import Iterable
from dataclasses import dataclass

from memory.knowledge.readers.pdf.words import Box

TOUCH = 3
"""Points. Rules that come this close meet."""
_MOST_RULES = 600
"""A page with more is a drawing."""


@dataclass
class Rules:
    flat: list[Box]
    upright: list[Box]

    @classmethod
    def of(cls, strokes: list[Box], tints: list[Box]) -> "Rules":
        """The edges of shaded areas count as rules, unless the area only lies behind the text in a ruled cell."""
        drawn = cls._joined(strokes)
        frames = drawn.frames() if tints else []
        edges: list[Box] = []
        for area in tints:
            is_in_frame = any(_meet(area, frame) for frame in frames)
            if not is_in_frame or any(
                abs(post.left - x) < 2 for post in drawn.upright for x in (area.left, area.right)
            ):
                edges += [area._replace(left=area.right), area._replace(right=area.left)]
                edges += [area._replace(top=area.bottom), area._replace(bottom=area.top)]
        return cls._joined(strokes + edges) if edges else drawn

    @classmethod
    def _joined(cls, strokes: list[Box]) -> "Rules":
        """Strokes that continue one another become one rule."""
        flat = _joined(stroke for stroke in strokes if stroke.width >= stroke.height)
        upright = _joined(_flipped(stroke) for stroke in strokes if stroke.width <= stroke.height)
        return cls(flat, list(map(_flipped, upright))) if len(flat) + len(upright) <= _MOST_RULES else cls([], [])

    def frames(self) -> list[Box]:
        """The outline of each set of rules that meet and divide an area into columns."""
        groups: list[list[Box]] = [[rule] for rule in self.flat]
        for post in self.upright:
            met = [group for group in groups if any(_meet(post, rule) for rule in group)]
            groups = [group for group in groups if not any(group is other for other in met)]
            groups.append([post, *(rule for group in met for rule in group)])
        frames = []
        for group in groups:
            lefts, tops, rights, bottoms = zip(*group, strict=True)
            frame = Box(min(lefts), min(tops), max(rights), max(bottoms))
            has_columns = any(not rule.width and frame.left + 5 < rule.left < frame.right - 5 for rule in group)
            if has_columns and len(group) > 2:
                frames.append(frame)
        return sorted(frames, key=lambda frame: frame.width * frame.height)

    def within(self, frame: Box) -> "Rules":
        flat = [rule for rule in self.flat if _meet(rule, frame)]
        upright = [rule for rule in self.upright if _meet(rule, frame)]
        return Rules(flat, upright)

    def parts_columns(self, left: float, right: float, y: float) -> bool:
        return any(left - 1 <= rule.left <= right + 1 and rule.top <= y <= rule.bottom for rule in self.upright)

    def parts_rows(self, top: float, bottom: float, x: float) -> bool:
        return any(top < rule.top < bottom and rule.left <= x <= rule.right for rule in self.flat)


def _meet(one: Box, other: Box) -> bool:
    across = one.left - TOUCH <= other.right and other.left - TOUCH <= one.right
    return across and one.top - TOUCH <= other.bottom and other.top - TOUCH <= one.bottom


def _flipped(box: Box) -> Box:
    return Box(box.top, box.left, box.bottom, box.right)


def _joined(strokes: Iterable[Box]) -> list[Box]:
    levels: list[list[Box]] = []
    for stroke in sorted(strokes, key=lambda stroke: stroke.top + stroke.bottom):
        if not levels or stroke.top + stroke.bottom - levels[-1][0].top - levels[-1][0].bottom > TOUCH:
            levels.append([])
        levels[-1].append(stroke)
    rules: list[Box] = []
    for level in levels:
        y = (level[0].top + level[0].bottom) / 2
        for stroke in sorted(level):
            if rules and rules[-1].top == y and stroke.left <= rules[-1].right + TOUCH:
                rules[-1] = rules[-1]._replace(right=max(rules[-1].right, stroke.right))
            else:
                rules.append(Box(stroke.left, y, stroke.right, y))
    return [rule for rule in rules if rule.width > 2 * TOUCH]
