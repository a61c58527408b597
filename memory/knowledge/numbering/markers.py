"""Find the number that opens a line, and compare numbers."""

import re
from dataclasses import dataclass, replace

from memory.knowledge.numbering.numerals import ROMAN, read_insertion, read_letters, read_number
from memory.knowledge.numbering.styles import STYLES, Role, Style
from memory.knowledge.prose import HAN, is_title

Number = tuple[tuple[int, int], ...]
"""Each part with its insertion: 4.5A is ((4, 0), (5, 1))."""

_SEPARATOR = re.compile(
    r"\.?[ \t]?[—–][ \t]?|[.:]?[ \t]-[ \t]|[.:\]](?:[ \t]|$|(?=[A-Z(])|(?=[^\x00-\x7f]))"
    r"|[．、：] ?|[ \t]|$"
)
# A label that is set in a column of its own may go on past its number, as 4.5.1.(2) and 4.5.Guidance.1 do.
_QUALIFIERS = re.compile(
    r"(?:\.?\(\w{1,4}\)[\w().]{0,20} ?|\.[A-Za-z][\w ().-]{0,70})\t"
    r"|\.(?:\(\w{1,4}\)|[A-Z][a-z]{1,20}\.\d{1,3})\.?(?: |$)"
)
_HAN = re.compile(f"[{HAN}]")


@dataclass(frozen=True, slots=True)
class Marker:
    """A number at the start of a line. Whether it opens a clause is decided later."""

    style: Style
    label: str
    number: Number
    qualifiers: tuple[str, ...]
    separator: str
    rest: str

    @property
    def is_first(self) -> bool:
        return _starts_a_count(self.number)

    def follows(self, earlier: "Marker") -> bool:
        """Whether this could be the very next number: 4.5.2, 4.5.1A, 4.5.1.1, 4.6 or 5.1 after 4.5.1."""
        for depth, ((old, old_insertion), (new, insertion)) in enumerate(
            zip(earlier.number, self.number, strict=False)
        ):
            if (old, old_insertion) != (new, insertion):
                steps = (new, insertion) in {(old + 1, 0), (old, old_insertion + 1)}
                return steps and _starts_a_count(self.number[depth + 1 :])
        return len(self.number) > len(earlier.number) and _starts_a_count(self.number[len(earlier.number) :])

    def extends(self, parent: "Marker") -> bool:
        """Whether this number is a subdivision of the other, as 4.5.1 is of 4.5."""
        mine, theirs = (*self.number, *self.qualifiers), (*parent.number, *parent.qualifiers)
        return len(mine) > len(theirs) and mine[: len(theirs)] == theirs


def find_marker(text: str) -> Marker | None:
    for style in STYLES:
        if (match := style.pattern.match(text)) and (marker := _read_marker(style, match)):
            return marker
    return None


def qualify(marker: Marker, previous: Marker | None) -> Marker:
    """After 4.5, "4.5.Guidance" is one label. After 4.4, it is 4.5 with its title."""
    repeats = previous is not None and previous.number == marker.number
    if not (repeats and marker.separator == "." and marker.rest and is_title(marker.rest)):
        return marker
    return replace(marker, label=f"{marker.label}.{marker.rest}", qualifiers=(marker.rest,), rest="")


def _read_marker(style: Style, match: re.Match[str]) -> Marker | None:
    text, end = match.string, match.end()
    label, qualifiers = match[0].strip("【】[]"), ""
    if style.spaced and (qualified := _QUALIFIERS.match(text, end)):
        qualifiers, separator, end = qualified[0].strip(" .\t"), "\t", qualified.end()
        label += qualified[0].rstrip(" .\t")
    elif separated := _SEPARATOR.match(text, end):
        separator, end = separated[0], separated.end()
    elif not style.spaced or (style.role is Role.BARE and _HAN.match(text, end)):
        separator = ""
    else:
        return None
    if _HAN.search(label):
        label = label.replace(" ", "")
    parts = tuple(part.strip() for part in re.findall(r"[^.()]+", qualifiers))
    return Marker(style, label, _read_parts(style, match), parts, separator, text[end:].lstrip())


def _read_parts(style: Style, match: re.Match[str]) -> Number:
    groups = match.groupdict()
    written = re.findall(r"\d+[A-Za-z]*|[^\d.．-]+", groups.get("number") or "1")
    parts = [_read_part(part, style) for part in written]
    if inserted := groups.get("inserted"):
        parts[-1] = (parts[-1][0], read_insertion(inserted))
    return tuple(parts)


def _read_part(part: str, style: Style) -> tuple[int, int]:
    if digits := re.match(r"\d+", part):
        return int(digits[0]), read_letters(part[digits.end() :])
    # A lone C or L is far more often the third or twelfth letter than a Roman hundred or fifty.
    is_roman = re.fullmatch(ROMAN, part) and part not in "CL" and not style.name.startswith("A.")
    if part.isascii() and len(part) == 1 and not is_roman:
        return read_letters(part), 0
    return read_number(part), 0


def _starts_a_count(number: Number) -> bool:
    return all(value <= 1 and not insertion for value, insertion in number)
