"""Cut a long clause into the pieces that are searched."""

import re

PIECE_SIZE = 500
OVERLAP = 50

_SENTENCE_END = re.compile(r"[。！？；][”’）]?|[.!?;][\"”’)]?\s")
_WORD_END = re.compile(r"[\s，、]")


def split_pieces(text: str, *, size: int = PIECE_SIZE) -> list[str]:
    """Pieces of at most `size` characters, each of which occurs in the text as it stands.

    A cut falls between lines if it can, then between sentences, and only then inside a sentence, where the two
    pieces overlap. A table row is a line that carries its own column headings, so it keeps them in any piece.
    """
    text = text.strip()
    pieces, start = [], 0
    while len(text) - start > size:
        end, following = _cut(text, start, size)
        pieces.append(text[start:end].strip())
        start = following
    pieces.append(text[start:].strip())
    return [piece for piece in pieces if piece]


def _cut(text: str, start: int, size: int) -> tuple[int, int]:
    """Where the piece from `start` ends, and where the next begins."""
    # The margins keep a heading with its text, and leave no scrap for the last piece.
    earliest, latest = start + size // 5, min(start + size, len(text) - size // 10)
    if (line_end := text.rfind("\n", earliest, latest)) >= 0:
        return line_end, line_end + 1
    if ends := [match.end() for match in _SENTENCE_END.finditer(text, earliest, latest)]:
        return ends[-1], ends[-1]
    end = max((match.end() for match in _WORD_END.finditer(text, start + size // 2, latest)), default=latest)
    back = end - min(OVERLAP, size // 4)
    word = _WORD_END.search(text, back, end - 1)
    return end, word.end() if word else back
