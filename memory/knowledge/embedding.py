"""The pieces of a clause, and their vectors in SQL.

A long clause is searched in pieces. Each vector is stored under the digest of its piece, so a text that another
version or document repeats is embedded only once.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

from more_itertools import chunked

from memory.database import BATCH_SIZE
from memory.knowledge import progress
from memory.knowledge.models import Clause, PieceEmbedding, Version
from memory.knowledge.numbering import wording
from memory.search.embedders import Embedder, EmbedderError
from memory.search.vectors import Vectors, pack, unpack

PIECE_SIZE = 500
OVERLAP = 50

_SENTENCE_END = re.compile(r"[。！？；][”’）]?|[.!?;][\"”’)]?\s")
_WORD_END = re.compile(r"[\s，、]")


def pieces(label: str, text: str) -> list[str]:
    return split_pieces(wording(label, text))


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
    line_end = text.rfind("\n", earliest, latest)
    if line_end >= 0:
        return line_end, line_end + 1
    sentence_ends = [match.end() for match in _SENTENCE_END.finditer(text, earliest, latest)]
    if sentence_ends:
        return sentence_ends[-1], sentence_ends[-1]
    end = max((match.end() for match in _WORD_END.finditer(text, start + size // 2, latest)), default=latest)
    back = end - min(OVERLAP, size // 4)
    word = _WORD_END.search(text, back, end - 1)
    return end, word.end() if word else back


def digest(piece: str) -> int:
    return int.from_bytes(blake2b(piece.encode(), digest_size=8).digest(), signed=True)


def embed_clauses(embedder: Embedder, clauses: Iterable[tuple[str, str]]) -> None:
    """Store a vector for each piece that lacks one. A clause is given as its label and its text.

    Progress is reported after each batch, so an interruption loses at most one batch.
    """
    texts = _lacking_vectors(embedder, (piece for label, text in clauses for piece in pieces(label, text)))
    done = 0
    for batch in chunked(texts, BATCH_SIZE):
        rows = [
            PieceEmbedding(embedder=embedder.name, digest=digest(text), vector=pack(vector))
            for text, vector in zip(batch, embedder.embed_documents(batch), strict=True)
        ]
        stored = PieceEmbedding.objects.filter(embedder=embedder.name).values_list("vector", flat=True).last()
        if stored is not None and len(stored) != len(rows[0].vector):
            raise EmbedderError(f"{embedder.name} now names another model than before. Run `crewkeep reindex`.")
        # Two workers may embed the same text at once, and either vector will do.
        PieceEmbedding.objects.bulk_create(rows, ignore_conflicts=True)
        done += len(batch)
        progress.report(progress.EMBEDDING, done, len(texts))


def _lacking_vectors(embedder: Embedder, texts: Iterable[str]) -> list[str]:
    """Those of the texts that the embedder understands and has not embedded yet, each once."""
    wanted = {digest(text): text for text in texts if embedder.understands(text)}
    for batch in chunked(list(wanted), BATCH_SIZE):
        stored = PieceEmbedding.objects.filter(embedder=embedder.name, digest__in=batch)
        for known in stored.values_list("digest", flat=True):
            del wanted[known]
    return list(wanted.values())


def stored_vectors(embedder_name: str, digests: Sequence[int]) -> Iterator[tuple[int, Vectors]]:
    for batch in chunked(digests, BATCH_SIZE):
        rows = PieceEmbedding.objects.filter(embedder=embedder_name, digest__in=batch).values_list("digest", "vector")
        yield from ((found, unpack(vector)) for found, vector in rows)


def model_was_swapped(embedder: Embedder) -> bool:
    """Whether another model now answers to the embedder's name. It embeds one stored piece again to find out."""
    versions = Version.objects.filter(embedder=embedder.name)
    clauses = Clause.objects.filter(version__in=versions, superseded_by=0)
    for label, text in clauses.values_list("label", "text").iterator():
        for piece in filter(embedder.understands, pieces(label, text)):
            for _, stored in stored_vectors(embedder.name, [digest(piece)]):
                return not embedder.reproduces(piece, stored)
    return False
