"""Parse HTML, and tell what a browser would show of an element."""

import re
from contextlib import suppress

import css_inline
from lxml import etree

from memory.knowledge.readers.equations import formula_text
from memory.knowledge.readers.inline import Shift, tick_box
from memory.knowledge.readers.limits import MAX_NESTING, check_nesting
from memory.knowledge.readers.office import Element

_UNSEEN = {"head", "script", "style", "template", "noscript", "nav", "svg", "iframe", "rt", "rp", "datalist"}
_STRUCK = {"del", "s", "strike"}
_FURNITURE = {"navigation", "banner", "contentinfo", "search", "doc-toc"}
# Style sheets on other servers are never fetched, but these classes mean the same in nearly all of them.
_HIDING_CLASSES = {"hidden", "d-none", "sr-only", "visually-hidden", "govuk-visually-hidden", "line-through"}
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:d-(?:sm|md|lg|xl)-|(?:sm|md|lg|xl):)(?:block|flex|inline|table|grid)")
_HIDING_STYLES = {
    "display": re.compile("none"),
    "visibility": re.compile("hidden|collapse"),
    "opacity": re.compile(r"0*\.?0+$"),
    "font-size": re.compile("0[a-z%]*$"),
    "mso-hide": re.compile("all"),
    "text-decoration": re.compile(".*line-through"),
    "text-decoration-line": re.compile(".*line-through"),
    "left": re.compile(r"-\d{4,}"),
}
_SHIFTS = {"sup": Shift.RAISED, "super": Shift.RAISED, "sub": Shift.LOWERED}
_LONGEST_SIGN = 20
"""Characters. A picture that is described in no more, such as "Yes", stands for those words."""


def load_html(text: str) -> Element:
    root = _parse(text)
    if root.find(".//style") is not None:
        # The first parse has shown that the page is not nested too deeply for this.
        with suppress(css_inline.InlineError):  # A browser also passes over a style sheet that it cannot read.
            root = _parse(css_inline.inline(_without_links(root), load_remote_stylesheets=False))
    # Old pages open these again and again without closing them.
    for element in root.iter("font", "i", "u"):
        if element.get("style") or element.get("class"):
            element.tag = "span"
    etree.strip_tags(root, "font", "i", "u")
    return root


def _parse(text: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.replace("\0", "").encode(errors="replace") or b" ", parser)
    if any("depth" in error.message.lower() for error in parser.error_log.filter_from_fatals()):
        check_nesting(MAX_NESTING + 1)  # The parser has given up, and left out the rest.
    return etree.Element("html") if root is None else root


def _without_links(root: Element) -> str:
    """The page with only the style sheets that it holds itself, and that apply to a screen."""
    for element in root.xpath("//link | //style[@media = 'print']"):
        element.clear(keep_tail=True)
    return etree.tostring(root, method="html", encoding="unicode")


def style_of(element: Element) -> dict[str, str]:
    declarations = (declaration.partition(":") for declaration in element.get("style", "").lower().split(";"))
    return {name.strip(): value.replace("!important", "").strip() for name, _, value in declarations if value}


def is_shown(element: Element) -> bool:
    if element.tag in _UNSEEN or element.tag in _STRUCK:
        return False
    if element.tag == "footer" and element.getparent().tag == "body":
        return False
    if not element.attrib:
        return True
    if element.get("role") in _FURNITURE or element.get("hidden") not in (None, "until-found"):
        return False
    if element.tag == "a" and element.get("href", "").startswith("#") and element.text in ("¶", "#"):
        return False
    classes, style = element.get("class", ""), style_of(element)
    if not _HIDING_CLASSES.isdisjoint(classes.split()) and not _SHOWN_WHEN_WIDE.search(classes):
        return False
    if style.get("font-size", "").startswith("0") and len(element):
        del style["font-size"]  # A trick to close the gaps between children, which set their own.
    return not any(hiding.match(style.get(name, "")) for name, hiding in _HIDING_STYLES.items())


def takes_up_room(cell: Element) -> bool:
    if cell.tag not in ("td", "th"):
        return is_shown(cell)
    style = style_of(cell)
    is_blanked = style.get("visibility") == "hidden" or "line-through" in f"{style} {cell.get('class')}"
    return is_blanked or is_shown(cell)


def shift_of(element: Element) -> Shift | None:
    return _SHIFTS.get(element.tag) or _SHIFTS.get(style_of(element).get("vertical-align", ""))


def drawn_text(element: Element) -> str | None:
    """What a control, a formula or a picture of a sign shows. None for an element that shows its content."""
    match element.tag:
        case "input" if element.get("type", "").lower() in ("checkbox", "radio"):
            return f"{tick_box(element.get('checked') is not None)} "
        case "input":
            is_filled_in = element.get("type", "").lower() not in ("hidden", "password", "submit", "button", "reset")
            return f" {element.get('value', '')} " if is_filled_in else ""
        case "select":
            options = element.xpath(".//option[@selected]") or element.xpath(".//option")[:1]
            return f" {', '.join(''.join(option.itertext()).strip() for option in options)} "
        case "img":
            words = element.get("alt", "").strip()
            in_cell = next(element.iterancestors("td", "th"), None) is not None
            is_sign = len(words) <= _LONGEST_SIGN and (in_cell or not any(map(str.isalpha, words)))
            return f" {words} " if is_sign and words else ""
        case "math":
            return f" {formula_text(element)} "
    return None


def integer(element: Element, attribute: str, default: int) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() and len(value) < 6 else default
