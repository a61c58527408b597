"""The properties that a Word paragraph has, whether set on it or inherited from its style."""

import re

from docx.oxml.ns import qn

from memory.knowledge.readers.documents import TITLE
from memory.knowledge.readers.inline import Shift
from memory.knowledge.readers.office import Element

W = qn("w:p").removesuffix("p")
"""The namespace of Word's elements, ready to go before a name."""

_LONGEST_INHERITANCE = 20
_SHIFTS = {"superscript": Shift.RAISED, "subscript": Shift.LOWERED}
_OFF = ("0", "false", "off")


def value_of(element: Element | None, path: str) -> str | None:
    """The value at a path such as "pPr/numPr/numId". An element with no value is a switch that is on."""
    for name in path.split("/"):
        if element is None:
            return None
        element = next(element.iterchildren(W + name), None)
    return None if element is None else element.get(W + "val", "on")


def font_of(element: Element) -> str | None:
    fonts = element.find(f"{W}rPr/{W}rFonts")
    return None if fonts is None else fonts.get(W + "ascii")


def is_on(value: str | None) -> bool:
    return value is not None and value not in _OFF


class Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get(W + "styleId"): style for style in root.iterchildren(W + "style")}
        defaults = (
            key
            for key, style in self._styles.items()
            if style.get(W + "type") == "paragraph" and is_on(style.get(W + "default"))
        )
        self._default = next(defaults, "")
        self._base_size = value_of(root, "docDefaults/rPrDefault/rPr/sz")
        self._known: dict[tuple[str, str], str | None] = {}

    def style_of(self, paragraph: Element) -> str:
        return value_of(paragraph, "pPr/pStyle") or self._default

    def inherited(self, style: str, path: str) -> str | None:
        if (style, path) not in self._known:
            element, value = self._styles.get(style), None
            for _ in range(_LONGEST_INHERITANCE):
                value = value_of(element, path)
                if element is None or value is not None:
                    break
                element = self._styles.get(value_of(element, "basedOn"))
            self._known[style, path] = value
        return self._known[style, path]

    def name(self, style: str) -> str:
        return (value_of(self._styles.get(style), "name") or "").lower()

    def level(self, paragraph: Element, style: str) -> int | None:
        name = self.name(style)
        if name == "title":
            return TITLE
        if heading := re.fullmatch(r"heading ([1-9])", name):
            return int(heading[1])
        outline = value_of(paragraph, "pPr/outlineLvl") or self.inherited(style, "pPr/outlineLvl")
        return int(outline) + 1 if outline and re.fullmatch("[0-8]", outline) else None

    def size(self, run: Element, style: str) -> float:
        half_points = value_of(run, "rPr/sz") or self.inherited(style, "rPr/sz") or self._base_size or ""
        return int(half_points) / 2 if half_points.isdecimal() else 10

    def of_run(self, run: Element, style: str, name: str) -> str | None:
        """A property that is set on the run, or else by its own style, or else by its paragraph's."""
        path = f"rPr/{name}"
        own = value_of(run, path) or self.inherited(value_of(run, "rPr/rStyle") or "", path)
        return own or self.inherited(style, path)

    def is_bold(self, run: Element, style: str) -> bool:
        return is_on(self.of_run(run, style, "b"))

    def is_shown(self, run: Element, style: str) -> bool:
        return not any(is_on(self.of_run(run, style, name)) for name in ("vanish", "strike", "dstrike"))

    def shift(self, run: Element, style: str) -> Shift:
        if alignment := _SHIFTS.get(self.of_run(run, style, "vertAlign") or ""):
            return alignment
        # Text may also be lifted by hand, in half points.
        lift = self.of_run(run, style, "position") or ""
        return Shift.RAISED if lift.isdecimal() and int(lift) >= 0.5 * self.size(run, style) else Shift.NONE
