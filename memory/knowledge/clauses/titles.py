"""Find a document's title, and the title of each regulation in a file that bundles several."""

import re
from dataclasses import replace

from memory.knowledge.clauses.outline import Nesting
from memory.knowledge.clauses.sequences import Numbered, by_style
from memory.knowledge.prose import ITEM, close_up, ends_sentence, join_wrapped
from memory.knowledge.readers.documents import FORMATTED, TITLE, TextBlock
from memory.knowledge.readers.markers import NumberRole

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
    named = [numbered for style, numbered in styles.items() if style.role is NumberRole.PROVISION]
    if not styles:
        return blocks
    nesting = Nesting(blocks)
    starts = [each for each in max(named or styles.values(), key=len) if each.marker.is_first]
    found = (_title_above(blocks, each, nesting) for each in starts)
    titles = {title for title in found if title is not None}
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
