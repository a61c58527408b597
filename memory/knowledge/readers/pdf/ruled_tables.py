"""Finds the table in a frame of rules. The upright rules give its columns."""

from bisect import bisect
from collections.abc import Iterable
from itertools import pairwise

from memory.knowledge.readers.pdf.grids import Grid, GridBuilder, PhraseLine, column_gaps, is_axis, phrases_of
from memory.knowledge.readers.pdf.rules import TOUCH, Rules
from memory.knowledge.readers.pdf.words import Box, Word, rows_of


def ruled_grid(frame: Box, words: list[Word], rules: Rules, page: int) -> Grid | None:
    """None for a frame that holds no table, such as a chart."""
    rules = rules.within(frame)
    lines = [phrases_of(row, rules) for row in rows_of(words)]
    lines = [line for line in lines if line]
    posts = _distinct(rule.left for rule in rules.upright if frame.left + 5 < rule.left < frame.right - 5)
    if len(lines) < 2 or not posts:
        return None
    posts = _without_empty_columns(posts, lines, rules)
    edges = [*posts]
    for left, right in pairwise([frame.left, *posts, frame.right]):
        # Some tables rule off only groups of columns.
        inside = [[each for each in line if left < each.centre < right] for line in lines]
        figures = [line for line in inside if len(line) > 1 and all(each.is_value for each in line[1:])]
        if len(figures) >= max(3, 0.5 * sum(map(bool, inside))):
            edges += column_gaps(figures)
    grid = GridBuilder(lines, sorted(edges), rules, frame, page, is_ruled=True).grid()
    filled = [len({cell for cell in row if cell.blocks}) for row in grid.rows]
    columns = len(grid.rows[0])
    is_filled = sum(count > 1 for count in filled) >= 2 and sum(filled) >= 0.25 * columns * len(filled)
    return grid if is_filled and not is_axis(lines) else None


def _without_empty_columns(posts: list[float], lines: list[PhraseLine], rules: Rules) -> list[float]:
    """Of the two rules round a strip with no text in it, the shorter is only a margin."""
    centres = sorted(phrase.centre for line in lines for phrase in line)

    def length(x: float) -> float:
        return sum(rule.height for rule in rules.upright if abs(rule.left - x) <= TOUCH)

    kept: list[float] = []
    for post in posts:
        if kept and bisect(centres, kept[-1]) == bisect(centres, post):
            kept[-1] = max(kept[-1], post, key=length)
        elif centres[0] < post < centres[-1]:
            kept.append(post)
    return kept


def _distinct(positions: Iterable[float]) -> list[float]:
    found: list[float] = []
    for position in sorted(positions):
        if not found or position - found[-1] > TOUCH:
            found.append(position)
    return found
