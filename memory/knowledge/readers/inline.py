"""What the look of a few characters means, whichever format they come from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

UNREADABLE = "\ufffd"
"""Stands where a reader sees a character that cannot be told. Its clause is then named in a warning."""

# These read the same on the line: 1st, 2e, 12.30 °C, Acme®, note(a), note*.
_NEEDS_NO_SIGN = re.compile(r"(?i:st|nd|rd|th|er|re|e|o|tm|sm)\W*$|[^\w+−–-]")
_PRIVATE = re.compile("[\ue000-\uf8ff]")
# Fonts that draw signs in the place of letters, each with the codes that it has for them.
_SYMBOL_FONTS = {
    "wingdings2": dict(zip("OPQRSTU*£˜™—¡¢ê0", "✗✓☒☑☒☒⊗☐☐●○•▪■★☐", strict=True)),
    "wingdings": dict(zip("ûüýþxy¨opqrlnuv§Ÿ¡¤Øàèßçðá«()*JLw", "✗✓☒☑☒☒☐☐☐☐☐●■◆◆▪•○◉•→→←←→↑★☎✆✉☺☹◆", strict=True)),
    "webdings": dict(zip("arcgn=4", "✓✗☐■●•▸", strict=True)),
    "zapfdingbats": dict(zip("345678opqrlnuH", "✓✓✗✗✗✗☐☐☐☐●■◆★", strict=True)),
    "symbol": {
        **{character: character for character in " !#%&()+,./0123456789:;<=>?[]_{|}°±"},
        **dict(zip("abcdefghijklmnopqrstuwxyz", "αβχδεφγηιϕκλμνοπθρστυωξψζ", strict=True)),
        **dict(zip("ABCDEFGHIKLMNOPQRSTUWXYZ", "ΑΒΧΔΕΦΓΗΙΚΛΜΝΟΠΘΡΣΤΥΩΞΨΖ", strict=True)),
        **dict(zip("*-£³´¸¹º»·®¬«Þ¥Öå\xa0¢²×¾ÒÓÔâãä¨~", "*−≤≥×÷≠≡≈•→←↔⇒∞√∑€′″·—®©™®©™◆~", strict=True)),
    },
}


class Shift(Enum):
    NONE = auto()
    RAISED = auto()
    LOWERED = auto()


@dataclass(frozen=True, slots=True)
class TextRun:
    """Text that a reader sees. A format's reader makes none for what is hidden or struck out."""

    text: str
    shift: Shift = Shift.NONE
    bold: bool = False


def join_runs(runs: Iterable[TextRun]) -> str:
    """Raised text follows a ^, so that neither a footnote's mark nor an exponent turns 50 into 501."""
    groups = groupby((run for run in runs if run.text), key=lambda run: run.shift)
    parts = [(shift, "".join(run.text for run in group)) for shift, group in groups]
    written = ""
    for index, (shift, text) in enumerate(parts):
        after = parts[index + 1][1] if index + 1 < len(parts) else ""
        written += text if shift is Shift.NONE else _shifted(text, shift, before=written[-1:], after=after[:1])
    return written


def fraction(numerator: str, denominator: str) -> str:
    return f"{bracketed(numerator)}/{bracketed(denominator)}"


def bracketed(term: str) -> str:
    term = term.strip()
    return term if re.fullmatch(r"[\w.,%]*|\([^()]*\)", term) else f"({term})"


def tick_box(ticked: bool) -> str:
    return "☑" if ticked else "☐"


def in_font(text: str, font: str | None) -> str:
    """What the text looks like in a font that may draw signs for letters."""
    signs = _signs_of(font or "")
    if signs is None:
        return text
    return "".join(_sign(character, signs) for character in text)


def with_private_signs(text: str, font: str | None) -> str:
    """Like `in_font`, where only the characters of the private use area are left to be told."""
    signs = _signs_of(font or "") or {"§": "▪", "·": "•", "l": "●", "Ø": "•", "ü": "✓"}
    return _PRIVATE.sub(lambda match: _sign(match[0], signs), text)


def _signs_of(font: str) -> dict[str, str] | None:
    name = re.sub(r"^\w{6}\+|[\s,-]|regular$|mt$", "", font.lower())
    return _SYMBOL_FONTS.get(name, {} if name.startswith("wingdings") else None)


def _sign(character: str, signs: dict[str, str]) -> str:
    code = ord(character)
    if 0xF000 <= code <= 0xF0FF:
        character = bytes([code & 0xFF]).decode("cp1252", errors="replace")
    elif code > 0xFF and character not in signs and not _PRIVATE.match(character):
        return character
    return signs.get(character, character if character.isspace() else UNREADABLE)


def _shifted(text: str, shift: Shift, *, before: str, after: str) -> str:
    words = text.strip()
    if not words:
        return text
    gap = " " if words[-1].isdigit() and after.isdigit() and text[-1] == words[-1] else ""
    if shift is Shift.LOWERED:
        return f"_{text}{gap}" if before.isdigit() and text[0].isdigit() else text + gap
    if words.isdecimal() and after in ("/", "⁄"):
        return f" {text}" if before.isdigit() else text  # The top of a fraction.
    if _NEEDS_NO_SIGN.match(words) and not (before.isdigit() and words[0] in ".,"):
        return text + gap
    return text.replace(words, f"^{words}", 1) + gap
