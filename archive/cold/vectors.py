"""The vectors of messages that have left SQL: one file beside each object, which goes when the object does.

The file is NumPy's .npz, with the embedder's name, the event ids and a row of bytes for each. It can be made again
from its object, so one that is missing, damaged or from another embedder counts as empty.
"""

import io
import logging
from collections.abc import Iterable, Mapping, Sequence
from uuid import UUID

import numpy as np
from django.db import transaction
from django.utils import timezone

from archive.cold import objects
from archive.cold.objects import Record
from archive.models import Segment
from memory import storage
from memory.errors import NotFound
from memory.models import Embedding
from memory.recall.cache import note_archive_change
from memory.search.embedders import Embedder, get_embedder
from memory.search.vectors import Codes, compress_all
from memory.storage.arrays import DamagedArrays, read_arrays

logger = logging.getLogger(__name__)


def version_of(embedder: Embedder) -> str:
    """The default shares its name with its English model, and reads more."""
    return f"{embedder.kind} {embedder.name}"


def recallable(records: Iterable[Record]) -> dict[UUID, str]:
    return {UUID(record["event_id"]): record["content"] for record in records if not record.get("withheld")}


def read_vectors(segment: Segment, embedder: Embedder) -> dict[UUID, Codes]:
    key = objects.vectors_key(segment.key)
    try:
        arrays = read_arrays(key)
        if str(arrays["embedder"]) == embedder.name:
            return dict(zip((UUID(bytes=id.tobytes()) for id in arrays["ids"]), arrays["vectors"], strict=True))
    except (NotFound, DamagedArrays, KeyError):
        if segment.embedder:
            logger.warning("%s is missing or damaged. `crewkeep archive --adopt` makes it again.", key)
    return {}


def write_vectors(segment: Segment, embedder: Embedder, vectors: Mapping[UUID, Codes], *, is_complete: bool) -> None:
    """Call it under the archive lock."""
    file = io.BytesIO()
    ids = np.frombuffer(b"".join(id.bytes for id in vectors), "V16")
    np.savez(file, embedder=embedder.name, ids=ids, vectors=np.array(list(vectors.values()), np.int8))
    storage.write(objects.vectors_key(segment.key), file)
    with transaction.atomic():
        segment.embedder = version_of(embedder) if is_complete else ""
        segment.embedded_at = timezone.now()
        segment.save(update_fields=["embedder", "embedded_at"])
        note_archive_change(segment.user)


def take_from_sql(segment: Segment) -> None:
    """Before its messages leave SQL, and their vectors with them."""
    embedder = get_embedder()
    if embedder is None or segment.embedder == version_of(embedder):
        return
    stored = Embedding.objects.filter(message__copy__segment=segment, embedder=embedder.name).exclude(vector=b"")
    packed = dict(stored.values_list("message__event_id", "vector"))
    if packed:
        vectors = read_vectors(segment, embedder) | dict(zip(packed, compress_all(packed.values()), strict=True))
        _keep(segment, objects.read(segment.key), embedder, vectors)


def carry_over(olds: Sequence[Segment], new: Segment, records: Sequence[Record]) -> None:
    """To a segment that replaces others, for those of their messages that it still holds."""
    embedder = get_embedder() if new.is_cold else None
    if embedder:
        vectors = {id: vector for old in olds for id, vector in read_vectors(old, embedder).items()}
        _keep(new, records, embedder, vectors)


def _keep(segment: Segment, records: Sequence[Record], embedder: Embedder, vectors: Mapping[UUID, Codes]) -> None:
    wanted = recallable(records)
    kept = {id: vector for id, vector in vectors.items() if id in wanted}
    write_vectors(segment, embedder, kept, is_complete=len(kept) == len(wanted))
