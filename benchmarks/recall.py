"""Recall of past messages beside CrewAI's own memory, with the same embedder.

It reads conversations/messages.jsonl, in the form that `import_chats` takes, and conversations/questions.jsonl,
whose rows have a `user`, a `question` and the ids of the `relevant` messages.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import mean, median
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.models import User

from archive.archiving import archive
from benchmarks.harness import Figure, Skipped, interleaved_medians
from memory.chats.imports import import_chats
from memory.jsonl import read_lines
from memory.models import Message
from memory.recall import recall
from memory.recall.embeddings import reindex_memories
from memory.recall.recollections import Kind
from memory.search.embedders import get_embedder
from memory.users import get_user

Question = dict[str, Any]
Search = Callable[[Question], list[str | None]]

DEPTH = 10
# The same questions are asked before and after all the others, to see whether use slows recall down.
PROBES = 100


def measure(data: Path) -> Iterator[Figure]:
    folder = data / "conversations"
    if not folder.is_dir():
        raise Skipped(f"{folder} is absent")
    import_chats(read_lines(folder / "messages.jsonl"))
    reindex_memories()
    questions = [line.parse() for line in read_lines(folder / "questions.jsonl")]
    ours = crewkeep_search(questions)
    # As it comes, CrewAI keeps all users in one store. It is at its fastest with a store for each.
    theirs, split = crewai_search(store_per_user=False), crewai_search(store_per_user=True)
    probes = questions[:: max(1, len(questions) // PROBES)]

    fresh = cost_in_embeddings(ours, probes)
    found: dict[Search, list[float]] = defaultdict(list)
    taken: dict[Search, list[float]] = defaultdict(list)
    for question in questions:
        for search in (ours, theirs, split):
            ids, milliseconds = timed(search, question)
            found[search].append(share_found(question, ids))
            taken[search].append(milliseconds)
    used = cost_in_embeddings(ours, probes)

    yield Figure("Recall@10", mean(found[ours]), at_least=0.865, detail=f"CrewAI: {mean(found[theirs]):.3f}")
    our_time, their_time = median(taken[ours]), median(taken[theirs])
    detail = f"{our_time:.1f} ms against {their_time:.1f} ms"
    yield Figure("recall time / CrewAI's", our_time / their_time, at_most=0.15, detail=detail)
    detail = f"{our_time:.1f} ms against {median(taken[split]):.1f} ms"
    yield Figure("recall time / CrewAI's with a store for each user", our_time / median(taken[split]), detail=detail)
    detail = f"{fresh:.2f}, then {used:.2f} times as long as embedding the query"
    yield Figure(f"recall time after {len(questions)} recalls / before", used / fresh, at_most=1.1, detail=detail)

    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    archive()
    assert not Message.objects.exists()
    archived = mean(share_found(question, ours(question)) for question in questions)
    yield Figure("Recall@10 once the messages are archived", archived, at_least=mean(found[ours]) - 0.02)
    our_time, their_time = interleaved_medians(probes, ours, theirs)
    detail = f"{1000 * our_time:.1f} ms against {1000 * their_time:.1f} ms"
    yield Figure("recall time from the archive / CrewAI's", our_time / their_time, detail=detail)


def share_found(question: Question, ids: list[str | None]) -> float:
    return len(set(question["relevant"]) & set(ids)) / len(set(question["relevant"]))


def timed(action: Callable[[Question], Any], question: Question) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(question), 1000 * (time.perf_counter() - start)


def cost_in_embeddings(search: Search, questions: list[Question]) -> float:
    """Two moments are compared through a task that does not change, so that the machine's load cancels out."""
    embedder = get_embedder()
    assert embedder
    return median(
        timed(search, question)[1] / timed(lambda row: embedder.embed_query(row["question"]), question)[1]
        for question in questions
    )


def crewkeep_search(questions: list[Question]) -> Search:
    users = {name: get_user(name) for name in {question["user"] for question in questions}}

    def search(question: Question) -> list[str | None]:
        hits = recall(user=users[question["user"]], query=question["question"], kinds=[Kind.MESSAGE], limit=DEPTH)
        return [hit.source_id for hit in hits]

    return search


def crewai_search(*, store_per_user: bool) -> Search:
    """CrewAI's shallow recall, which asks no model, over messages that were saved in one write for each user."""
    from crewai.memory.storage.lancedb_storage import LanceDBStorage
    from crewai.memory.types import MemoryRecord
    from crewai.memory.unified_memory import Memory

    embedder = get_embedder()
    assert embedder

    @cache
    def memory_of(store: str) -> Memory:
        storage = LanceDBStorage(tempfile.mkdtemp(dir=settings.CREWKEEP_HOME))
        return Memory(storage=storage, embedder=lambda texts: list(embedder.embed_documents(texts)))

    places = {}
    for user in User.objects.all():
        memory, scope = places[user.username] = memory_of(user.username if store_per_user else ""), f"/{user.pk:09}"
        messages = list(user.messages.order_by("pk"))
        texts = [f"{message.speaker}: {message.content}" for message in messages]
        cast(LanceDBStorage, memory.storage).save(
            [
                MemoryRecord(content=text, scope=scope, embedding=vector.tolist(), metadata={"id": said.source_id})
                for said, text, vector in zip(messages, texts, embedder.embed_documents(texts), strict=True)
            ]
        )

    def search(question: Question) -> list[str | None]:
        memory, scope = places[question["user"]]
        matches = memory.recall(question["question"], scope=scope, limit=DEPTH, depth="shallow")
        return [match.record.metadata["id"] for match in matches]

    return search
