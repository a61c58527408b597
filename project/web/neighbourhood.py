"""Lays out the small picture of an entity: what acts on it stands on the left, and what it acts on to the right."""

from collections.abc import Callable
from dataclasses import dataclass

from django.utils.text import Truncator

from memory.entities import EntityProfile
from memory.models import Entity
from memory.text import HAN

WIDTH, BOX_WIDTH, BOX_HEIGHT, ROW = 720, 140, 32, 52
MAX_ROWS = 6
LABEL_COLUMNS = 18


@dataclass(frozen=True)
class EntityBox:
    name: str
    url: str
    x: int
    y: int

    @property
    def label(self) -> str:
        return shortened(self.name)


@dataclass(frozen=True)
class EntityArrow:
    path: str
    label: str
    x: int
    y: int


@dataclass(frozen=True)
class Picture:
    # The entity itself is the first.
    boxes: list[EntityBox]
    arrows: list[EntityArrow]
    height: int
    left_out: int
    width: int = WIDTH


def draw(portrait: EntityProfile, *, owner: str, url_of: Callable[[Entity], str]) -> Picture:
    """`owner` is what the owner of the memory is called."""
    left = [each for each in portrait.neighbours if each.is_subject][:MAX_ROWS]
    right = [each for each in portrait.neighbours if not each.is_subject][:MAX_ROWS]
    height = ROW * max(len(left), len(right), 1)
    centre = EntityBox(portrait.entity.name, "", (WIDTH - BOX_WIDTH) // 2, (height - BOX_HEIGHT) // 2)
    boxes, arrows = [centre], []
    for side, x in ((left, 1), (right, WIDTH - BOX_WIDTH - 1)):
        top = (height - ROW * len(side) + ROW - BOX_HEIGHT) // 2
        for row, neighbour in enumerate(side):
            entity = neighbour.entity
            box = EntityBox(entity.name if entity else owner, url_of(entity) if entity else "", x, top + row * ROW)
            start, end = (box, centre) if neighbour.is_subject else (centre, box)
            boxes.append(box)
            arrows.append(arrow(start, end, neighbour.predicate, level_with=box))
    return Picture(boxes, arrows, height, left_out=len(portrait.neighbours) - len(arrows))


def arrow(start: EntityBox, end: EntityBox, label: str, *, level_with: EntityBox) -> EntityArrow:
    """It runs level with the neighbour, so that its label has room, and bends at the centre's end."""
    x1, y1, x2, y2 = start.x + BOX_WIDTH, start.y + BOX_HEIGHT // 2, end.x - 2, end.y + BOX_HEIGHT // 2
    level = level_with.y + BOX_HEIGHT // 2
    bend = x2 - 20 if level_with is start else x1 + 20
    middle = (x1 + bend) // 2 if level_with is start else (bend + x2) // 2
    return EntityArrow(f"M{x1} {y1}H{bend}V{y2}H{x2}", shortened(label), middle, level - 6)


def shortened(text: str) -> str:
    """A Chinese character is twice as wide."""
    return Truncator(text).chars(LABEL_COLUMNS // 2 if HAN.search(text) else LABEL_COLUMNS)
