"""Decide whether bare numbers (1., 一、, (1)) count a document's clauses or only a list inside one."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from memory.knowledge.clauses.paragraphs import keep_markers
from memory.knowledge.clauses.sequences import Numbered, by_style
from memory.knowledge.numbering.styles import Role
from memory.knowledge.prose import introduces, width
from memory.knowledge.readers.blocks import Block

_LONG_RUN = 20
_PARAGRAPH_WIDTH = 100


def drop_lists(blocks: list[Block]) -> list[Block]:
    layout = _Layout(blocks)
    kept: set[int] = set()
    for style, found in by_style(blocks).items():
        for run in _rising_runs(found):
            if style.role is not Role.BARE or layout.numbers_clauses(run):
                kept.update(each.position for each in run)
    return keep_markers(blocks, kept)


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

    def __init__(self, blocks: list[Block]) -> None:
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
        if above and above.style.role is Role.BARE:
            return run[0].marker.style.name == "（一）"
        return above is not None or not self.headings[first]
