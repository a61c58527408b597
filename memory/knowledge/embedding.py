"""The pieces of a clause, and their vectors in SQL."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

from django.dispatch import Signal

from memory.batches import batches
from memory.knowledge.clauses.pieces import split_pieces
from memory.knowledge.models import Clause, Embedding, Version
from memory.knowledge.parsing.references import clause_key
from memory.search.embedders import Embedder, EmbedderError
from memory.search.vectors import Vectors, pack, unpack

# Sent with `done`, `total` and perhaps a `stage`, for a command that does a job in its own process to show.
progressed = Signal()


def wording(label: str, text: str) -> str:
    """A clause without its number, so that renumbering a document does not count as rewriting it."""
    rest = text.removeprefix(label)
    if rest != text and not rest[:1].isdigit() and clause_key(label):
        return rest.strip() or text
    return text


def pieces(label: str, text: str) -> list[str]:
    return split_pieces(wording(label, text))


def digest(piece: str) -> int:
    return int.from_bytes(blake2b(piece.encode(), digest_size=8).digest(), signed=True)


def lacking_vectors(embedder: Embedder, texts: Iterable[str]) -> list[str]:
    """Those of the texts that the embedder understands and has not embedded yet, each once."""
    wanted = {digest(text): text for text in texts if embedder.understands(text)}
    for batch in batches(list(wanted)):
        for known in Embedding.objects.filter(embedder=embedder.name, digest__in=batch).values_list("digest"):
            del wanted[known[0]]
    return list(wanted.values())


def embed(embedder: Embedder, texts: Sequence[str]) -> Iterator[int]:
    """Store a vector for each text, and say after each batch how many are done. An interruption loses one batch."""
    done = 0
    for batch in batches(texts):
        rows = [
            Embedding(embedder=embedder.name, digest=digest(text), vector=pack(vector))
            for text, vector in zip(batch, embedder.embed_documents(batch), strict=True)
        ]
        stored = Embedding.objects.filter(embedder=embedder.name).values_list("vector", flat=True).last()
        if stored is not None and len(stored) != len(rows[0].vector):
            raise EmbedderError(f"{embedder.name} now names another model than before. Run `crewkeep reindex`.")
        # Two workers may embed the same text at once, and either vector will do.
        Embedding.objects.bulk_create(rows, ignore_conflicts=True)
        done += len(batch)
        progressed.send(sender=None, done=done, total=len(texts))
        yield done


def stored_vectors(embedder_name: str, digests: Sequence[int]) -> Iterator[tuple[int, Vectors]]:
    for batch in batches(digests):
        rows = Embedding.objects.filter(embedder=embedder_name, digest__in=batch).values_list("digest", "vector")
        yield from ((found, unpack(vector)) for found, vector in rows)


def model_was_swapped(embedder: Embedder) -> bool:
    """Whether another model now answers to the embedder's name. It embeds one stored piece again to find out."""
    versions = Version.objects.filter(embedder=embedder.name)
    for label, text in (
        Clause.objects.filter(version__in=versions, superseded_by=0).values_list("label", "text").iterator()
    ):
        for piece in filter(embedder.understands, pieces(label, text)):
            for _, stored in stored_vectors(embedder.name, [digest(piece)]):
                return not embedder.reproduces(piece, stored)
    return False
