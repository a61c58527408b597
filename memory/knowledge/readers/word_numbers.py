"""Restore the numbers that Word draws beside paragraphs but does not store in their text."""

import re
from collections.abc import Callable

from memory.knowledge.numbering import write_chinese, write_letters, write_roman, write_word
from memory.knowledge.readers.inline import in_font
from memory.knowledge.readers.office import Element
from memory.knowledge.readers.word_styles import Styles, W, font_of, is_on, value_of

_THAI_DIGITS = str.maketrans("0123456789", "๐๑๒๓๔๕๖๗๘๙")


def _from(symbols: str) -> Callable[[int], str]:
    return lambda number: symbols[(number - 1) % len(symbols)]


_FORMATS: dict[str, Callable[[int], str]] = {
    "none": lambda number: "",
    "decimalZero": "{:02}".format,
    "upperRoman": write_roman,
    "lowerRoman": lambda number: write_roman(number).lower(),
    "lowerLetter": write_letters,
    "upperLetter": lambda number: write_letters(number).upper(),
    "cardinalText": write_word,
    "decimalEnclosedCircle": _from("①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"),
    "decimalEnclosedCircleChinese": _from("①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"),
    "decimalEnclosedParen": "({})".format,
    "ideographTraditional": _from("甲乙丙丁戊己庚辛壬癸"),
    "thaiNumbers": lambda number: str(number).translate(_THAI_DIGITS),
    "thaiLetters": _from("กขคงจฉชซฌญฎฏฐฑฒณดตถทธนบปผฝพฟภมยรลวศษสหฬอฮ"),
    **dict.fromkeys(
        (
            *("chineseCounting", "chineseCountingThousand", "chineseLegalSimplified", "ideographDigital"),
            *("japaneseCounting", "taiwaneseCounting", "taiwaneseCountingThousand"),
        ),
        write_chinese,
    ),
}
_LEVELS = range(9)


class Numbering:
    def __init__(self, root: Element | None, styles: Styles) -> None:
        self._styles = styles
        children = [] if root is None else list(root)
        self._lists = {each.get(W + "numId"): each for each in children if each.tag == W + "num"}
        self._schemes = {each.get(W + "abstractNumId"): each for each in children if each.tag == W + "abstractNum"}
        links = {value_of(scheme, "styleLink"): key for key, scheme in self._schemes.items()}
        self._linked = {link: key for link, key in links.items() if link}
        self._levels: dict[str, dict[int, Element]] = {}
        # Lists that share a scheme share its count, unless one says where to start again.
        self._counts: dict[str | None, dict[int, int]] = {}
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Element, style: str) -> str:
        """The paragraph's number with the space after it, or "". Paragraphs must come in reading order."""
        list_id = value_of(paragraph, "pPr/numPr/numId") or self._styles.inherited(style, "pPr/numPr/numId")
        if list_id is None or list_id not in self._lists:
            return ""
        levels = self._levels_of(list_id)
        depth = self._depth(paragraph, style, levels)
        if depth not in levels:
            return ""
        counts = self._advance(list_id, depth, levels)
        if value_of(levels[depth], "numFmt") == "bullet":
            sign = in_font(value_of(levels[depth], "lvlText") or "", font_of(levels[depth]))
            return f"{sign} " if sign and sign in "✓✗☐☑☒" else "- "
        is_legal = is_on(value_of(levels[depth], "isLgl"))

        def written(placeholder: re.Match[str]) -> str:
            index = int(placeholder[1]) - 1
            kind = value_of(levels.get(index), "numFmt") or ""
            return _write(counts.get(index, 1), "" if is_legal and kind != "decimalZero" else kind)

        label = re.sub(r"%([1-9])", written, (value_of(levels[depth], "lvlText") or "")[:60])
        return f"{label}\t" if label else ""

    def _scheme_id(self, list_id: str) -> str | None:
        own = value_of(self._lists[list_id], "abstractNumId")
        return self._linked.get(value_of(self._schemes.get(own), "numStyleLink") or "", own)

    def _levels_of(self, list_id: str) -> dict[int, Element]:
        if list_id not in self._levels:
            sources = (self._schemes.get(self._scheme_id(list_id)), self._lists[list_id])
            found = (level for source in sources if source is not None for level in source.iter(W + "lvl"))
            self._levels[list_id] = {int(level.get(W + "ilvl", "0")): level for level in found}
        return self._levels[list_id]

    def _depth(self, paragraph: Element, style: str, levels: dict[int, Element]) -> int:
        stated = value_of(paragraph, "pPr/numPr/ilvl") or self._styles.inherited(style, "pPr/numPr/ilvl")
        if stated:
            return int(stated)
        return next((depth for depth in _LEVELS if value_of(levels.get(depth), "pStyle") == style), 0)

    def _advance(self, list_id: str, depth: int, levels: dict[int, Element]) -> dict[int, int]:
        counts = self._counts.setdefault(self._scheme_id(list_id), {})
        restart = self._restart(list_id, depth)
        if restart is not None and (list_id, depth) not in self._begun:
            counts.pop(depth, None)
        self._begun.add((list_id, depth))
        start = int(restart or value_of(levels[depth], "start") or 0)
        counts[depth] = counts.get(depth, start - 1) + 1
        for other in _LEVELS:
            if other < depth:
                counts.setdefault(other, int(value_of(levels.get(other), "start") or 1))
            elif other > depth and depth < int(value_of(levels.get(other), "lvlRestart") or other):
                counts.pop(other, None)
        return counts

    def _restart(self, list_id: str, depth: int) -> str | None:
        overrides = self._lists[list_id].iterchildren(W + "lvlOverride")
        return next((value_of(each, "startOverride") for each in overrides if each.get(W + "ilvl") == str(depth)), None)


def _write(number: int, kind: str) -> str:
    return _FORMATS.get(kind, str)(number) if 0 < number < 10_000 else str(number)
