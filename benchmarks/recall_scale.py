"""Recall with a million memories over 1,000 users, one of whom has 100,000.

Texts and questions come from the conversations that the recall benchmark reads. Each distinct text is embedded once,
and the rows are copied within SQL. The database takes about 2.5 GB.
"""

import multiprocessing
import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, product
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import django
import psutil
from django.conf import settings
from django.core.management.color import no_style
from django.db import connection
from django.db.models import Model
from django.utils import timezone

from benchmarks.databases import new_database, settle, using
from benchmarks.harness import Figure, Skipped, seconds
from memory.chats.conversations import add_message, get_conversation
from memory.facts.remembering import remember
from memory.jsonl import read_lines
from memory.models import Embedding, Fact, Message
from memory.models.facts import get_memory, writing
from memory.recall import recall
from memory.recall.cache import cache
from memory.search.embedders import get_embedder
from memory.search.vectors import pack
from memory.search.wording import fingerprint
from memory.users import get_user
from project.cli import migrate_embedded

USERS, MEMORIES, LARGE, SMALL = 1000, 1_000_000, 100_000, 160
# Each of the other users has this many messages. The large user has half facts and half messages.
USUAL = -(-(MEMORIES - LARGE - SMALL) // (USERS - 2))
QUESTIONS, ROUNDS = 50, 5
# Between two of the large user's recalls, enough others recall to fill the cache.
OTHERS = settings.CREWKEEP_RECALL_CACHE_ITEMS // USUAL + 10
RANDOM_UUID = {"postgresql": "gen_random_uuid()", "sqlite": "lower(hex(randomblob(16)))"}

Vectors = dict[str, bytes]
serial = count()


def measure(data: Path) -> Iterator[Figure]:
    folder = data / "conversations"
    if not folder.is_dir():
        raise Skipped(f"{folder} is absent")
    texts = list(dict.fromkeys(line.parse()["content"] for line in read_lines(folder / "messages.jsonl")))
    questions = [line.parse()["question"] for line in read_lines(folder / "questions.jsonl")]
    questions = random.Random(0).sample(questions, min(QUESTIONS, len(questions)))
    embedder = get_embedder()
    assert embedder
    vectors = dict(zip(texts, map(pack, embedder.embed_documents(texts)), strict=True))
    with new_database() as database, using(database):
        populate(vectors)
        yield Figure(f"seconds to index {LARGE:,} memories, once", time_recall("large", questions[0]))
        yield from small_user(questions, vectors)
        yield from large_user(questions)


def small_user(questions: list[str], vectors: Vectors) -> Iterator[Figure]:
    timings = defaultdict(list)
    with tempfile.TemporaryDirectory() as home, new_database() as database, new_process(home, **database) as empty:
        empty.submit(migrate_embedded).result()
        empty.submit(add_facts, "small", SMALL, vectors).result()
        for question, writes in product(questions, (False, True)):
            timings["empty", writes].append(empty.submit(time_recall, "small", question, after_write=writes).result())
            timings["full", writes].append(time_recall("small", question, after_write=writes))
    for writes in (False, True):
        title = f"a small user's recall{' just after a write' * writes} / in an empty system"
        yield ratio(title, timings["full", writes], timings["empty", writes], at_most=1.2)


def large_user(questions: list[str]) -> Iterator[Figure]:
    timings, sizes = defaultdict(list), []
    others = (f"user-{number % (USERS - 2)}" for number in count())
    for question in questions[:ROUNDS]:
        for _ in range(OTHERS):
            timings["other"].append(time_recall(next(others), question))
        timings["after others"].append(time_recall("large", question))
        sizes.append(psutil.Process().memory_info().rss / 2**20)
        with new_process(str(settings.CREWKEEP_HOME)) as process:
            # The embedder and the libraries load for any first recall, whatever the size of the memory.
            timings["start"].append(process.submit(time_recall, "small", question).result())
            timings["first"].append(process.submit(time_recall, "large", question).result())
        timings["warm"] += [time_recall("large", each) for each in questions[-10:]]
        timings["written"].append(time_recall("large", question, after_write=True))
    assert not cache.holds(user_id=get_user("user-0").pk)

    warm = timings["warm"]
    yield ratio("the large user's recall after others' / warm", timings["after others"], warm, at_most=3)
    yield ratio("a process's first recall for the large user / warm", timings["first"], warm, at_most=25)
    with_start = [sum(pair) for pair in zip(timings["start"], timings["first"], strict=True)]
    yield ratio("the same, with loading the embedder / warm", with_start, warm)
    yield ratio("the large user's recall just after a write / warm", timings["written"], warm)
    yield Figure(f"seconds for a process's first recall of {USUAL} messages", median(timings["other"]))
    detail = f"{sizes[-1]:.0f} MB against {sizes[0]:.0f} MB"
    title = f"memory after {ROUNDS * OTHERS} users' recalls / after {OTHERS}"
    yield Figure(title, sizes[-1] / sizes[0], at_most=1.1, detail=detail)


def ratio(title: str, timings: list[float], baseline: list[float], *, at_most: float | None = None) -> Figure:
    ours, base = median(timings), median(baseline)
    return Figure(title, ours / base, at_most=at_most, detail=f"{1000 * ours:.1f} ms against {1000 * base:.1f} ms")


def new_process(home: str, **variables: str) -> ProcessPoolExecutor:
    with mock.patch.dict(os.environ, variables, CREWKEEP_HOME=home):
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=django.setup)
        process.submit(os.getpid).result()
    return process


def time_recall(name: str, question: str, *, after_write: bool = False) -> float:
    user = get_user(name)
    if after_write:
        add_message(conversation=get_conversation(user=user, session="0"), role="user", content=f"Note {next(serial)}")
        remember(user=user, text=f"The ticket number is {next(serial)}", key="ticket")
    return seconds(lambda: recall(user=user, query=question))


def populate(vectors: Vectors) -> None:
    add_facts("small", SMALL, vectors)
    add_facts("large", LARGE // 2, vectors)
    pool = add_pool(vectors)
    for session in range(LARGE // 2 // 100):
        copy_messages(pool, 100, name="large", session=session)
    for number in range(USERS - 2):
        copy_messages(pool, USUAL, name=f"user-{number}", session=0)
    get_user("pool").delete()
    # The copies were given their ids, which PostgreSQL's sequence has not seen.
    connection.ops.execute_sql_flush(connection.ops.sequence_reset_sql(no_style(), [Message]))
    settle()


def add_facts(name: str, size: int, vectors: Vectors) -> None:
    user, now = get_user(name), timezone.now()
    with writing(memory := get_memory(user=user)):
        common = {"memory": memory, "revision": memory.revision}
        facts = Fact.objects.bulk_create(
            Fact(text=text, fingerprint=fingerprint(text), user=user, valid_from=now, stated_at=now, **common)
            for text in random.Random(name).choices(list(vectors), k=size)
        )
        Embedding.objects.bulk_create(embedding(vectors[fact.text], fact=fact, **common) for fact in facts)


def add_pool(vectors: Vectors) -> range:
    """The ids of one message for each text, which the other messages are copies of."""
    user = get_user("pool")
    conversation = get_conversation(user=user, session="pool")
    with writing(memory := get_memory(user=user)):
        said = Message.objects.bulk_create(
            Message(conversation=conversation, user=user, role="user", content=text) for text in vectors
        )
        Embedding.objects.bulk_create(
            embedding(vectors[each.content], message=each, memory=memory, revision=1) for each in said
        )
    return range(said[0].pk, said[-1].pk + 1)


def embedding(vector: bytes, **fields: Any) -> Embedding:
    embedder = get_embedder()
    assert embedder
    return Embedding(embedder=embedder.name, vector=vector, **fields)


def copy_messages(pool: range, size: int, *, name: str, session: int) -> None:
    user = get_user(name)
    conversation = get_conversation(user=user, session=str(session))
    first = random.Random(f"{name} {session}").choice(pool[:-size])
    span = f"BETWEEN {first} AND {first + size - 1}"
    with writing(memory := get_memory(user=user)):
        shift = Message.objects.latest("pk").pk + 1 - first
        event_id = RANDOM_UUID[connection.vendor]
        owner = {"user_id": user.pk, "conversation_id": conversation.pk}
        copy_rows(Message, f"id {span}", id=f"id + {shift}", event_id=event_id, **owner)
        stamp = {"memory_id": f"'{memory.pk.hex}'", "revision": memory.revision}
        copy_rows(Embedding, f"message_id {span}", id=None, message_id=f"message_id + {shift}", **stamp)


def copy_rows(model: type[Model], condition: str, **changes: object) -> None:
    """Each change is an expression in SQL. A column whose change is None is left to the database."""
    table = model._meta.db_table
    columns = [
        str(field.column) for field in model._meta.concrete_fields if changes.get(str(field.column), "") is not None
    ]
    values = ", ".join(str(changes.get(column, column)) for column in columns)
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {table} WHERE {condition}")
