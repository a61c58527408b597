"""Parse HTML, and tell what a browser would show of an element."""

import re
from typing import TypeAlias

from lxml import etree

from memory.knowledge.parsing.limits import MAX_NESTING, check_nesting

Element: TypeAlias = etree._Element

_UNSEEN = {"head", "script", "style", "template", "noscript", "nav", "svg", "select", "iframe", "del", "rt"}
_FURNITURE = {"navigation", "banner", "contentinfo", "search", "doc-toc"}
_HIDDEN = re.compile(r"display\s*:\s*none")


def load_html(text: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.replace("\0", "").encode(errors="replace") or b" ", parser)
    if any("depth" in error.message.lower() for error in parser.error_log.filter_from_fatals()):
        check_nesting(MAX_NESTING + 1)  # The parser has given up, and left out the rest.
    if root is None:
        return etree.Element("html")
    # Old pages open these again and again without closing them.
    etree.strip_tags(root, "font", "i", "u")
    return root


def is_shown(element: Element) -> bool:
    if element.tag in _UNSEEN or element.get("role") in _FURNITURE:
        return False
    if element.tag == "footer" and element.getparent().tag == "body":
        return False
    if element.tag == "a" and element.get("href", "").startswith("#") and element.text in ("¶", "#"):
        return False
    return not _HIDDEN.search(element.get("style", ""))


def integer(element: Element, attribute: str, default: int) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() and len(value) < 6 else default
