"""Recall with 1,000 users and 200,000 memories, against the same small user in an otherwise empty installation.

Texts and questions come from the conversations that the recall benchmark reads. Each distinct text is embedded once.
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
from unittest import mock

import django
from django.conf import settings
from django.contrib.auth.models import User
from django.utils import timezone

from benchmarks.harness import Figure, Skipped, seconds
from memory.batches import batches
from memory.chats.conversations import get_conversation
from memory.chats.messages import add_message
from memory.facts.banks import get_bank, writing
from memory.facts.remembering import remember
from memory.facts.wording import fingerprint
from memory.jsonl import read_lines
from memory.models import Bank, Embedding, Fact, Message
from memory.recall import recall
from memory.search.embedders import get_embedder
from memory.search.vectors import pack
from memory.users import get_user
from project.cli import migrate_embedded

USERS, MEMORIES, HEAVY, SMALL = 1000, 200_000, 20_000, 160
QUESTIONS = 100
# The users whose recalls are timed: what each has, and how much slower than in the empty system they may be.
CASES = {"small": (f"{SMALL} facts", 1.5), "heavy": (f"{HEAVY:,} facts", 4), "talker": (f"{HEAVY:,} messages", 4)}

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
    populate(vectors)

    with tempfile.TemporaryDirectory() as home, empty_installation(home) as empty:
        empty.submit(migrate_embedded).result()
        empty.submit(add_facts, "small", SMALL, vectors).result()
        first = time_recall("heavy", questions[0])
        timings = defaultdict(list)
        for question, writes in product(questions, (False, True)):
            timings["empty", writes].append(empty.submit(time_recall, "small", question, after_write=writes).result())
            for user in CASES:
                timings[user, writes].append(time_recall(user, question, after_write=writes))

    for (user, (name, target)), writes in product(CASES.items(), (False, True)):
        crowded, alone = median(timings[user, writes]), median(timings["empty", writes])
        title = f"recall of {name}{' just after a write' * writes} / empty system"
        yield Figure(
            title, crowded / alone, at_most=target, detail=f"{1000 * crowded:.1f} ms against {1000 * alone:.1f} ms"
        )
    yield Figure(f"seconds for a process's first recall of {HEAVY:,} facts", first)


def empty_installation(home: str) -> ProcessPoolExecutor:
    """A second process, so that the two systems can take turns."""
    with mock.patch.dict(os.environ, CREWKEEP_HOME=home):
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=django.setup)
        process.submit(os.getpid).result()
    return process


def time_recall(name: str, question: str, *, after_write: bool = False) -> float:
    user = get_user(name)
    if after_write and name == "talker":
        add_message(conversation=get_conversation(user=user, session="0"), role="user", content=f"Note {next(serial)}")
    elif after_write:
        remember(user=user, text=f"The ticket number is {next(serial)}", key="ticket")
    return seconds(lambda: recall(user=user, query=question))


def populate(vectors: Vectors) -> None:
    add_facts("small", SMALL, vectors)
    add_facts("heavy", HEAVY, vectors)
    add_messages(get_user("talker"), HEAVY, vectors)
    others = USERS - 3
    for number in range(others):
        add_facts(f"user-{number}", -(-(MEMORIES - 2 * HEAVY - SMALL) // others), vectors)


def add_facts(name: str, size: int, vectors: Vectors) -> None:
    user, now = get_user(name), timezone.now()
    bank = get_bank(user=user)
    for texts in batches(random.Random(name).choices(list(vectors), k=size), 2000):
        with writing(bank):
            common = {"bank": bank, "user": user, "revision": bank.revision, "valid_from": now, "stated_at": now}
            facts = Fact.objects.bulk_create(Fact(text=text, fingerprint=fingerprint(text), **common) for text in texts)
            Embedding.objects.bulk_create(embedding(bank, vectors[fact.text], fact=fact) for fact in facts)


def add_messages(user: User, size: int, vectors: Vectors) -> None:
    bank = get_bank(user=user)
    for session, texts in enumerate(batches(random.Random(0).choices(list(vectors), k=size), 40)):
        conversation = get_conversation(user=user, session=str(session))
        with writing(bank):
            said = Message.objects.bulk_create(
                Message(conversation=conversation, user=user, role="user", content=text) for text in texts
            )
            Embedding.objects.bulk_create(embedding(bank, vectors[each.content], message=each) for each in said)


def embedding(bank: Bank, vector: bytes, **subject: Fact | Message) -> Embedding:
    return Embedding(bank=bank, revision=bank.revision, embedder=settings.CREWKEEP_EMBEDDER, vector=vector, **subject)
