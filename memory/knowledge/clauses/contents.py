"""Drop contents lists. A line is dropped only among lines that the text goes on to repeat."""

import re

from memory.knowledge.prose import MAX_HEADING, ends_sentence, is_title
from memory.knowledge.readers.documents import TextBlock
from memory.knowledge.readers.markers import NumberRole

_HEADING = re.compile(
    r"(?:tableof)?contents?|index|arrangementof(?:sections|regulations|rules|articles|clauses)|[总總]?目[录錄次]|สารบัญ"
)
_PAGE_NUMBER = re.compile(r"(?:[.…·_．]{2} ?|\. \. |…|\t|\| |\s)[(（]?(?:\d{1,4}|[ivx]{1,5})[)）]?$")
_LEADER = re.compile(r"(?:[.…·_．] ?){3}\s?[(（]?\w{1,4}[)）]?$|\t\d{1,4}$")
_SHORTEST_UNNAMED = 3
_LONGEST_GAP = 4


def drop_contents(blocks: list[TextBlock]) -> list[TextBlock]:
    echoes = _find_echoes(blocks)
    kept: list[TextBlock] = []
    position, in_front = 0, True
    while position < len(blocks):
        block = blocks[position]
        end = position
        if len(block.text) < 40 and _HEADING.fullmatch(_key(block.text)):
            end = _end_of_named_list(blocks, echoes, position)
        elif position in echoes and (_has_leader(block) or _could_open_a_list(block, in_front=in_front)):
            end = _end_of_unnamed_list(blocks, echoes, position)
        if end == position:
            kept.append(block)
            in_front = in_front and not block.marker
        position = max(end, position + 1)
    return kept


def _could_open_a_list(block: TextBlock, *, in_front: bool) -> bool:
    """Past the front matter, bare numbers that recur are the same steps or items under two headings."""
    return block.marker is not None and (in_front or block.marker.style.role is not NumberRole.BARE)


def _end_of_named_list(blocks: list[TextBlock], echoes: dict[int, int], heading: int) -> int:
    end = _end_of_list(blocks, echoes, heading + 1, strays=len(blocks))
    # With no entries, either a reader has dropped them already or this heads a passage about contents.
    heads_a_passage = end == heading + 1 < len(blocks) and not (blocks[end].is_titled or blocks[end].marker)
    return heading if heads_a_passage else end


def _end_of_unnamed_list(blocks: list[TextBlock], echoes: dict[int, int], start: int) -> int:
    """Without page numbers, only two numbers of one rank tell a list from a stack of headings."""
    end = _end_of_list(blocks, echoes, start, strays=_LONGEST_GAP if _has_leader(blocks[start]) else 1)
    entries = [blocks[position] for position in range(start, end) if position in echoes]
    ranks = [(entry.marker.style, len(entry.marker.number)) for entry in entries if entry.marker]
    is_list = _has_leader(blocks[start]) or len(set(ranks)) < len(ranks)
    return end if is_list and len(entries) >= _SHORTEST_UNNAMED else start


def _end_of_list(blocks: list[TextBlock], echoes: dict[int, int], start: int, *, strays: int) -> int:
    """The position after the last entry. Up to `strays` short lines, a few in a row, may have no echo."""
    end, body = start, len(blocks)
    for position in range(start, len(blocks)):
        block = blocks[position]
        if position >= body or len(block.text) > 2 * MAX_HEADING:
            break
        if ends_sentence(block.text) and not is_title(block.text) and position not in echoes:
            break
        if position in echoes or _has_leader(block):
            if end == start:
                body = echoes.get(position, body)
            end = position + 1
        elif position - end >= _LONGEST_GAP or not strays:
            break
        else:
            strays -= 1
    return end


def _find_echoes(blocks: list[TextBlock]) -> dict[int, int]:
    """For each line that could be an entry, the position of the next line that repeats it."""
    echoes: dict[int, int] = {}
    next_text: dict[str, int] = {}
    next_label: dict[str, int] = {}
    for position in reversed(range(len(blocks))):
        block = blocks[position]
        is_cut_short = position + 1 < len(blocks) and blocks[position + 1].wrapped and not block.text[-1].isdigit()
        if len(block.text) <= 2 * MAX_HEADING and not is_cut_short:
            entry = _PAGE_NUMBER.sub("", block.text).rstrip(" .…·_．\t|")
            key = _key(entry) if is_title(entry, longest=MAX_HEADING) else ""
            if key:
                echo = next_text.get(_key(block.text)) or (next_text.get(key) if entry != _label(block) else None)
                numbered = next_label.get(_key(_label(block)))
                if echo or (numbered and _opening(blocks, numbered).startswith(key) and len(key) > len(_label(block))):
                    echoes[position] = echo or numbered or 0
            next_text[_key(block.text)] = position
        if block.marker:
            next_label[_key(block.marker.label)] = position
            next_text[_key(block.marker.rest[:MAX_HEADING])] = position
    return echoes


def _opening(blocks: list[TextBlock], position: int) -> str:
    """The start of a clause, whose title may run into its text or stand on the next line."""
    return _key("".join(block.text[:MAX_HEADING] for block in blocks[position : position + 2]))


def _label(block: TextBlock) -> str:
    return block.marker.label if block.marker else ""


def _has_leader(block: TextBlock) -> bool:
    return bool(_LEADER.search(block.text[-16:]))


def _key(text: str) -> str:
    return re.sub(r"[\s.,:：、．|§—–-]+", "", text).casefold()
