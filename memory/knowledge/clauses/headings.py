"""Find the headings that a file shows but does not declare."""

import re
from collections import Counter
from dataclasses import replace

from memory.knowledge.clauses.outline import Nesting
from memory.knowledge.clauses.sequences import Numbered, by_style
from memory.knowledge.numbering import NumberRole
from memory.knowledge.prose import ITEM, MAX_HEADING, close_up, ends_sentence, introduces, is_title, join_wrapped, width
from memory.knowledge.readers.documents import FORMATTED, GUESSED, TITLE, TextBlock

# MERGED memory.knowledge.clauses.headings: Find the headings that a file shows but does not declare.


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


# MERGED memory.knowledge.clauses.headings: Find a document's title, and the title of each regulation in a file that bundles several.


_INSTRUMENT = re.compile(
    r"(?:法|典|条例|條例|规定|規定|规则|規則|细则|守则|准则|解释|决定|制度|章程|规程|规范|手册|通知|意见|合同|协议)"
    r"》?(?: ?[(（].{1,20}[)）])?$"
    r"|(?i:\b(?:act|agreement|by-?laws|code|directive|handbook|law|manual|ordinance|policy|regulations?|rules)\b)"
    r"|^(?:พระราช|ระเบียบ|ข้อบังคับ|ประกาศ(?! ณ)|กฎกระทรวง)"
)
_FRONT_MATTER = 30
_LONGEST_TITLE = 3


def take_title(blocks: list[TextBlock]) -> tuple[str, list[TextBlock]]:
    """The title, or "", and the blocks without it."""
    candidates = []
    for position, block in enumerate(blocks[:_FRONT_MATTER]):
        if block.opens_instrument or (block.marker and block.marker.style.role is not NumberRole.ANNEX):
            break
        if _could_be_title(block):
            candidates.append(position)
    candidates = [position for position in candidates if _outranks_the_rest(blocks, position)]
    if not candidates or len(blocks) == 1:
        return "", blocks
    smallest = min(block.size for block in blocks[:_FRONT_MATTER])
    best = max(candidates, key=lambda position: _prominence(blocks[position], smallest))
    start, end = _extent(blocks, best)
    if end - start == len(blocks):
        return "", blocks
    # What stands above the title, such as a letterhead, heads nothing below it.
    letterhead = [replace(block, level=None) for block in blocks[:start]]
    return _joined(blocks[start:end]), letterhead + blocks[end:]


def mark_instruments(blocks: list[TextBlock]) -> list[TextBlock]:
    """Where the main numbering starts again, take the title above it for that of a new regulation."""
    styles = by_style(blocks)
    named = [found for style, found in styles.items() if style.role is NumberRole.PROVISION]
    if not styles:
        return blocks
    nesting = Nesting(blocks)
    starts = [each for each in max(named or styles.values(), key=len) if each.marker.is_first]
    titles = {title for each in starts if (title := _title_above(blocks, each, nesting)) is not None}
    if not any(title > starts[0].position for title in titles):
        return blocks
    marked: list[TextBlock | None] = [*blocks]
    for title in titles:
        start, end = _extent(blocks, title)
        merged = replace(blocks[title], text=_joined(blocks[start:end]), opens_instrument=True)
        marked[start:end] = [merged, *[None] * (end - start - 1)]
    return [block for block in marked if block]


def _title_above(blocks: list[TextBlock], first: Numbered, nesting: Nesting) -> int | None:
    candidates: list[int] = []
    inner = first.marker
    for position in range(first.position - 1, max(first.position - _FRONT_MATTER, -1), -1):
        block = blocks[position]
        if block.marker is None:
            candidates += [position] if _could_be_title(block) else []
        elif not nesting.holds(block.marker.style, inner.style) or (candidates and not block.is_titled):
            break
        elif block.marker.is_first and block.marker.style.role is not NumberRole.ANNEX:
            inner, candidates = block.marker, []
        elif block.marker.style.role is not NumberRole.ANNEX:
            return None  # Each chapter counts from one.
        else:
            break
    named = [position for position in candidates if _INSTRUMENT.search(blocks[position].text)]
    if first.marker.style.role is NumberRole.BARE:
        candidates = named
    return min(named or candidates, key=lambda position: blocks[position].level is None, default=None)


def _could_be_title(block: TextBlock) -> bool:
    text = block.text
    if block.marker or not block.is_titled or block.wrapped or text.startswith(("(", "（")) or ITEM.match(text):
        return False
    return any(map(str.isalpha, text)) and (block.level is not None or not re.match(r"\d+ ?年", text))


def _outranks_the_rest(blocks: list[TextBlock], position: int) -> bool:
    """A first heading with others like it is the title of a section only."""
    block = blocks[position]
    if block.level == TITLE:
        return True
    if block.level is None:
        is_front = not any(ends_sentence(above.text) or above.level is not None for above in blocks[:position])
        return is_front or block.size > blocks[position - 1].size
    start, end = _extent(blocks, position)
    peers = [other for other in blocks[:start] + blocks[end:] if other.level is not None and other.level <= block.level]
    if block.level >= FORMATTED:
        return not any(peer.marker is None for peer in peers) or bool(_INSTRUMENT.search(block.text) and position < 9)
    return all(peer.marker for peer in peers) and (not peers or position == 0)


def _prominence(block: TextBlock, smallest: float) -> tuple[bool, bool, bool, float, bool]:
    named = bool(_INSTRUMENT.search(block.text))
    return block.level == TITLE, block.is_declared_heading, named and block.size > smallest, block.size, named


def _extent(blocks: list[TextBlock], position: int) -> tuple[int, int]:
    """A title in large type may be broken over several paragraphs, of which the last names the instrument."""
    title, start = blocks[position], position
    if position == 0 and _has_a_subtitle(blocks):
        return 0, 2
    is_large = position + 1 < len(blocks) and title.size > blocks[position + 1].size
    while is_large and start and position - start < _LONGEST_TITLE - 1:
        above = blocks[start - 1]
        if above.size != title.size or not _could_be_title(above) or above.level != title.level:
            break
        start -= 1
    return start, position + 1


def _has_a_subtitle(blocks: list[TextBlock]) -> bool:
    """Whether the file opens with its only two top headings."""
    top = [position for position, block in enumerate(blocks) if block.level == 1]
    return top == [0, 1] and blocks[1].marker is None


def _joined(lines: list[TextBlock]) -> str:
    return close_up(join_wrapped([line.text for line in lines]))
