"""Archiving 1,000,000 messages against 100,000: copying, verifying and removing them all.

The conversations have their summaries already, as they do on a server long before their messages are due.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

from django.db import transaction

from benchmarks.databases import new_database, settle
from benchmarks.harness import Figure
from memory.chats.conversations import get_conversation, store_messages
from memory.models import Message, Summary
from memory.users import get_user
from tests.support.installation import Installation

SMALL, LARGE = 100_000, 1_000_000
USERS, CONVERSATION_LENGTH, MESSAGES_A_DAY = 50, 40, 10_000
WORDS = (
    "leave travel expense approval manager policy days claim receipt contract salary office remote training "
    "budget invoice hotel flight holiday overtime please check how many when can the my for with before after"
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    megabytes: float


def measure(data: Path) -> Iterator[Figure]:
    # The small run goes on both sides of the large one, so that a machine which slows down does not decide the ratio.
    before, large, after = cost_of(SMALL), cost_of(LARGE), cost_of(SMALL)
    for name, field, unit, limit in (
        ("time", "seconds", "s", 12),
        ("processor time", "processor_seconds", "s", None),
        ("peak memory", "megabytes", "MB", 1.5),
    ):
        big, small = getattr(large, field), mean([getattr(before, field), getattr(after, field)])
        detail = f"{big:,.0f} {unit} against {small:,.0f} {unit}"
        yield Figure(f"{name} for {LARGE:,} messages against {SMALL:,}", big / small, at_most=limit, detail=detail)


def cost_of(count: int) -> Cost:
    """Of one `crewkeep archive`, in a process of its own, on a new installation."""
    with tempfile.TemporaryDirectory() as folder, new_database() as database:
        crewkeep = Installation(
            folder, **database, CREWKEEP_CHAT_RETENTION_DAYS="0", CREWKEEP_EMBEDDER="none", CREWKEEP_LLM_MODEL=""
        )
        crewkeep.python(f"from benchmarks.archiving import fill; fill({count})")
        start = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, crewkeep.program), "archive", "--json"], env=crewkeep.env, stdout=subprocess.PIPE
        )
        result = json.loads(process.stdout.read() if process.stdout else "")
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
    if (result["archived"], result["removed"]) != (count, count):
        raise RuntimeError(f"Of {count:,} messages, the archive reports {result}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def fill(count: int) -> None:
    """The users take turns, so a larger archive covers more days of the same traffic."""
    rng, start = random.Random(count), datetime(2024, 1, 1, tzinfo=UTC)
    words = WORDS.split()
    users = [get_user(f"user-{number}") for number in range(USERS)]
    for first in range(0, count, USERS * CONVERSATION_LENGTH):
        with transaction.atomic():
            conversations = [get_conversation(user=user) for user in users]
            store_messages(
                [
                    Message(
                        conversation=conversations[number % USERS],
                        user=users[number % USERS],
                        role="assistant" if number // USERS % 2 else "user",
                        content=" ".join(rng.choices(words, k=rng.randint(5, 40))).capitalize() + ".",
                        created_at=start + timedelta(days=number / MESSAGES_A_DAY),
                    )
                    for number in range(first, min(count, first + USERS * CONVERSATION_LENGTH))
                ]
            )
            newest = Message.objects.latest("pk").pk
            Summary.objects.bulk_create(
                Summary(conversation=each, user=each.user, text=WORDS, last_message_id=newest) for each in conversations
            )
    settle()
