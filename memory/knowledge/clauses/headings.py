"""Find the headings that a file shows but does not declare."""

import re
from collections import Counter
from dataclasses import replace

from memory.knowledge.prose import ITEM, MAX_HEADING, ends_sentence, introduces, is_title, width
from memory.knowledge.readers.documents import FORMATTED, GUESSED, TITLE, TextBlock
from memory.knowledge.readers.markers import NumberRole

_LARGER = 1.1
_NOT_A_HEADING = re.compile(r"^[(（\[“\"/<]|[:：=＝\t|@，]|^[\d\W]+$")
_DATE_OR_CODE = re.compile(r"\d{4}\W{1,2}\d|\d{4} ?年 ?\d|\d(?:st|nd|rd|th)?,? (?:\w+ )?\d{4}|\d ?号$")
_LONGEST_GUESS = 70


def infer_headings(blocks: list[TextBlock]) -> list[TextBlock]:
    """Trust the best evidence that the file has: declared headings, then type, then words."""
    blocks = [_without_false_level(block) for block in blocks]
    return blocks if _count_headings(blocks) >= 2 else _from_type(blocks)


def guess_headings(blocks: list[TextBlock]) -> list[TextBlock]:
    """In text with no formatting, a short line between two passages is a heading. Capitals rank higher."""
    if _count_headings(blocks) >= 2:
        return blocks
    found: set[int] = set()
    for position in range(len(blocks) - 1):
        if _stands_alone(blocks, position, after_heading=position - 1 in found):
            found.add(position)
    if len(found) < 2:
        return blocks
    return [
        replace(block, level=GUESSED + (not block.text.isupper())) if position in found else block
        for position, block in enumerate(blocks)
    ]


def join_captions(blocks: list[TextBlock]) -> list[TextBlock]:
    """Join a label that stands alone, such as "Article 33", with the title on the line below."""
    joined: list[TextBlock] = []
    for block in blocks:
        above = joined[-1] if joined else None
        if above and above.marker and not above.marker.rest and _is_caption(block, above):
            marker = replace(above.marker, rest=block.text, separator=above.marker.separator or " ")
            level = block.level if above.level is None else above.level
            joined[-1] = replace(above, text=f"{above.text} {block.text}", marker=marker, level=level)
        else:
            joined.append(block)
    return joined


def _is_caption(block: TextBlock, label: TextBlock) -> bool:
    assert label.marker
    if block.marker and not (block.marker.style.name == "附则" and label.marker.style.role is NumberRole.DIVISION):
        return False
    if block.literal or ITEM.match(block.text) or label.marker.qualifiers or label.marker.style.name == "附则":
        return False
    if label.marker.style.role is NumberRole.BARE and label.text.isdecimal():
        return False
    return is_title(block.text, longest=MAX_HEADING)


def _without_false_level(block: TextBlock) -> TextBlock:
    """Authors also use heading styles for whole paragraphs."""
    if block.level is None or block.marker:
        return block
    is_paragraph = len(block.text) > MAX_HEADING or block.text.endswith(("。", "；"))
    return replace(block, level=None) if is_paragraph else block


def _count_headings(blocks: list[TextBlock]) -> int:
    return sum(block.level is not None and block.level != TITLE for block in blocks)


def _from_type(blocks: list[TextBlock]) -> list[TextBlock]:
    usage: Counter[tuple[float, bool]] = Counter()
    for block in blocks:
        usage[block.size, block.bold] += 0 if block.is_titled else len(block.text)
    if not usage.total():
        return blocks
    body_size, body_bold = usage.most_common(1)[0][0]

    def stands_out(block: TextBlock) -> bool:
        larger = block.size > body_size * _LARGER
        bolder = block.bold and not body_bold and block.size >= body_size
        return (larger or bolder) and block.level is None and block.is_titled and not block.wrapped

    # Type that is used on the cover alone marks a title or a subtitle, and heads no section.
    body = next((position for position, block in enumerate(blocks) if not block.is_titled), 0)
    used = {_type(block) for block in blocks[max(body - 1, 1) :] if stands_out(block)}
    levels = {kind: min(FORMATTED + rank, GUESSED - 1) for rank, kind in enumerate(sorted(used, reverse=True))}
    return [
        replace(block, level=levels.get(_type(block))) if stands_out(block) and _may_head(block) else block
        for block in blocks
    ]


def _may_head(block: TextBlock) -> bool:
    if block.marker:
        return bool(block.marker.rest) or block.marker.style.role is not NumberRole.BARE
    text = block.text
    return any(map(str.isalpha, text)) and not (text[0] in "(（" or ITEM.match(text) or _DATE_OR_CODE.search(text))


def _type(block: TextBlock) -> tuple[float, bool, bool]:
    return block.size, block.bold, block.text.isupper() and block.text.isascii()


def _stands_alone(blocks: list[TextBlock], position: int, *, after_heading: bool) -> bool:
    block, below = blocks[position], blocks[position + 1]
    if not _could_head(block):
        return False
    above = blocks[position - 1] if position else None
    if above and introduces(above.text):
        return False
    after_passage = above is None or ends_sentence(above.text)
    if below.marker:
        return above is not None and (after_passage or _is_division(above))
    if above and not (after_passage or after_heading or position == 1 or _closes_a_passage(above)):
        return False
    if _could_head(below):
        return position + 2 < len(blocks) and not blocks[position + 2].is_titled
    return not below.is_titled or bool(ITEM.match(below.text))


def _is_division(block: TextBlock) -> bool:
    return block.marker is not None and block.marker.style.role is NumberRole.DIVISION


def _closes_a_passage(block: TextBlock) -> bool:
    return block.literal or not _could_head(block)


def _could_head(block: TextBlock) -> bool:
    text = block.text
    if block.marker or block.wrapped or block.level is not None or not block.is_titled or text.endswith("."):
        return False
    if text.endswith(("?", "？")):
        return _may_head(block)
    return width(text) <= _LONGEST_GUESS and _may_head(block) and not _NOT_A_HEADING.search(text)
