"""Blanking forgotten text wherever it was copied: into a prompt, a trace, a summary or a JSON value."""

import json
from collections.abc import Iterable
from typing import Any

import regex

from memory.chats.extracts import count_words, sentences

MARK = "[forgotten]"
# A shorter sentence, such as "Yes", says nothing about anyone, and would blank pieces of everything.
MIN_WORDS = 3
MIN_CHARS = 8
# A copy that was cut to fit a budget ends in an ellipsis, and is known by its start.
OPENING_CHARS = 40
SPACES = regex.compile(r"[^\S\n]+")


class Redactor:
    """Finds each sentence of the texts, in any case and spacing, and as JSON spells it. Codes match whole."""

    def __init__(self, texts: Iterable[str], *, codes: Iterable[str] = ()) -> None:
        pieces = {" ".join(piece.split()).rstrip(".!?。！？；") for text in texts for piece in sentences(text)}
        pieces = {piece for piece in pieces if count_words(piece) >= MIN_WORDS or len(piece) >= MIN_CHARS}
        pieces |= {json.dumps(piece, ensure_ascii=escape)[1:-1] for piece in pieces for escape in (True, False)}
        openings = {piece[:OPENING_CHARS] for piece in pieces if len(piece) > OPENING_CHARS}
        pattern = r"\L<pieces>" if pieces else "(?!)"
        if openings:
            pattern += r"|\L<openings>[^\n…]{0,2000}…"
        if codes := set(codes):
            pattern += r"|(?<![a-z0-9])\L<codes>(?![a-z0-9])"
        lists: dict[str, Any] = {"pieces": pieces, "openings": openings, "codes": codes}
        self._pattern = regex.compile(pattern, regex.IGNORECASE, ignore_unused=True, cache_pattern=False, **lists)

    def text(self, text: str) -> str:
        redacted, count = self._pattern.subn(MARK, SPACES.sub(" ", text))
        return redacted if count else text

    def value(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case dict():
                return {name: self.value(item) for name, item in value.items()}
            case list():
                return [self.value(item) for item in value]
        return value
