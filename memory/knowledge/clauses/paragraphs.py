"""Put markers on the blocks that start with a number, and take off those that open no clause."""

import re
from dataclasses import replace
from itertools import chain

from memory.knowledge.numbering.markers import Marker, find_marker, qualify
from memory.knowledge.numbering.numerals import CHINESE
from memory.knowledge.numbering.styles import Style
from memory.knowledge.prose import join_wrapped
from memory.knowledge.readers.blocks import Block

_BEFORE_LABEL = re.compile(rf"(?:(?<=。)|(?<=\S) )(?=第{CHINESE}[章节条](?:之{CHINESE})? )")


def add_markers(blocks: list[Block]) -> list[Block]:
    latest: dict[Style, Marker] = {}
    marked = []
    for block in chain.from_iterable(map(_cut_at_labels, blocks)):
        if marker := None if block.literal else find_marker(block.text):
            marker = latest[marker.style] = qualify(marker, latest.get(marker.style))
        marked.append(replace(block, marker=marker) if marker else block)
    return _rejoin(marked)


def keep_markers(blocks: list[Block], positions: set[int]) -> list[Block]:
    return _rejoin(
        [
            replace(block, marker=None) if block.marker and position not in positions else block
            for position, block in enumerate(blocks)
        ]
    )


def _cut_at_labels(block: Block) -> list[Block]:
    """Copied text loses line breaks. A cut that proves to open no clause is closed again, like a wrapped line."""
    if block.literal or block.level is not None:
        return [block]
    first, *rest = _BEFORE_LABEL.split(block.text)
    return (
        [replace(block, text=first), *(replace(block, text=text, wrapped=True) for text in rest)] if rest else [block]
    )


def _rejoin(blocks: list[Block]) -> list[Block]:
    """Give each wrapped line that has no marker back to its paragraph."""
    paragraphs: list[list[Block]] = []
    for block in blocks:
        if block.wrapped and block.marker is None and paragraphs:
            paragraphs[-1].append(block)
        else:
            paragraphs.append([block])
    return [_joined(lines) if len(lines) > 1 else lines[0] for lines in paragraphs]


def _joined(lines: list[Block]) -> Block:
    first, text = lines[0], join_wrapped([line.text for line in lines])
    marker = first.marker and replace(first.marker, rest=(first.marker.rest + text[len(first.text) :]).lstrip())
    bold, ocr = all(line.bold for line in lines), any(line.ocr for line in lines)
    return replace(first, text=text, marker=marker, bold=bold, ocr=ocr)
