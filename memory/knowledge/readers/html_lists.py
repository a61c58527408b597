"""Restore the numbers that a browser draws beside the items of a list."""

import re
from collections.abc import Callable
from dataclasses import replace

from memory.knowledge.numbering.markers import find_marker
from memory.knowledge.numbering.numerals import write_letters, write_roman
from memory.knowledge.prose import clean
from memory.knowledge.readers.blocks import Block
from memory.knowledge.readers.html_elements import integer, is_shown
from memory.knowledge.readers.office import Element

_LIST_STYLE = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_LIST_TYPES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "none": ""}
_LIST_TYPES |= {"lower-roman": "i", "upper-roman": "I"}


def list_blocks(element: Element, *, outer: str, read: Callable[[Element, str], list[Block]]) -> list[Block]:
    """A list inside item 5 has `outer` "5.", and counts 5.1, 5.2. `read` takes an element and its own number."""
    if _is_contents(element):
        return []
    kind, count = _list_type(element), integer(element, "start", 1) - 1
    blocks = [Block(clean(element.text or ""))]
    number = outer
    for item in element:
        if item.tag == "li" and is_shown(item):
            count = integer(item, "value", count + 1)
            number = f"{outer}{count}." if kind == "1" else ""
            blocks += _item(_bullet(kind, count, number), read(item, number))
        elif item.tag == "li" and "line-through" in item.get("style", ""):
            count += 1  # Unlike a hidden item, it keeps its number.
        elif is_shown(item):
            blocks += read(item, number)  # Editors often put an inner list beside its item, not inside it.
        blocks.append(Block(clean(item.tail or "")))
    return [block for block in blocks if block.text]


def _item(bullet: str, blocks: list[Block]) -> list[Block]:
    if not blocks or not bullet:
        return blocks
    first, *rest = blocks
    # Authors who type their own numbers hide the list's.
    own = None if first.literal or first.listed else find_marker(first.text)
    if own and (len(own.number) > 1 or not own.label.isdecimal() or own.separator.strip()):
        return blocks
    if first.listed or first.literal:
        return blocks if bullet == "-" else [Block(bullet, listed=True), *blocks]
    return [replace(first, text=f"{bullet} {first.text}", listed=True), *rest]


def _list_type(element: Element) -> str:
    if element.tag == "ul":
        return "-"
    styled = _LIST_STYLE.search(element.get("style", ""))
    return _LIST_TYPES.get(styled[1], "1") if styled else element.get("type", "1")


def _bullet(kind: str, count: int, number: str) -> str:
    if kind == "1":
        return number if number.count(".") == 1 else number.rstrip(".")
    if kind.lower() not in ("a", "i") or not 0 < count < 4000:
        return kind and "-"
    letters = write_letters(count) if kind.lower() == "a" else write_roman(count)
    return f"({letters.lower()})" if kind.islower() else f"{letters.upper()}."


def _is_contents(element: Element) -> bool:
    """Whether a list holds nothing but links to places on the same page."""
    links = 0
    for node in element.iter():
        is_link = node.tag == "a" and node.get("href", "").startswith("#")
        in_link = is_link or next(node.iterancestors("a"), None) is not None
        if (not in_link and (node.text or "").strip()) or (node is not element and (node.tail or "").strip()):
            return False
        links += is_link
    return links > 1
