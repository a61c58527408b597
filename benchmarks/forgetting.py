"""Forgetting 20,000 facts against 2,000, through the API of `serve`, while another user asks questions.

Each fact has its source message, and a run that recalled it, with a journal and a trace.
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import httpx
from django.db import transaction
from django.utils import timezone
from more_itertools import chunked

from benchmarks.databases import new_database, settle
from benchmarks.harness import Figure
from memory import provenance
from memory.chats.conversations import get_conversation
from memory.facts.encoding import encode
from memory.models import Fact, Mention, Message
from memory.models.facts import get_memory
from memory.users import get_user
from pipelines.models import Call, Reading, Run
from tests.support.installation import Installation

SMALL, LARGE = 2_000, 20_000
CONVERSATION_LENGTH = 40


@dataclass(frozen=True)
class Cost:
    seconds: float
    # How long each of the other user's questions took, and how many of them or of the probes of /livez failed.
    waits: list[float]
    failures: int


def measure(data: Path) -> Iterator[Figure]:
    # The small run goes on both sides of the large one, so that a machine which slows down does not decide the ratio.
    before, large, after = cost_of(SMALL), cost_of(LARGE), cost_of(SMALL)
    small = mean([before.seconds, after.seconds])
    detail = f"{large.seconds:.1f} s against {small:.1f} s"
    yield Figure(f"time for {LARGE:,} facts against {SMALL:,}", large.seconds / small, at_most=12, detail=detail)
    detail = f"of {len(large.waits)} questions, the slowest in {max(large.waits):.1f} s"
    yield Figure("another user's failed requests meanwhile", large.failures, at_most=0, detail=detail)


def cost_of(count: int) -> Cost:
    with (
        tempfile.TemporaryDirectory() as folder,
        new_database() as database,
        Installation(folder, **database, CREWKEEP_EMBEDDER="none") as crewkeep,
    ):
        crewkeep.python(f"from benchmarks.forgetting import fill; fill({count})")
        (crewkeep.folder / "rules.txt").write_text("Article 1 Leave\nEmployees get 20 days of annual leave.")
        crewkeep.run("ingest", "rules.txt")
        tokens = [crewkeep.json("token", "--user", name)["token"] for name in ("ann", "bob")]
        server = crewkeep.serve(CREWKEEP_REQUESTS_PER_MINUTE="0", CREWKEEP_RUNS_PER_MINUTE="0")
        ann, bob = (
            httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {token}"}, timeout=600)
            for token in tokens
        )
        done = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            asked = thread.submit(ask_until, bob, done)
            try:
                start = time.perf_counter()
                result = ann.post("/api/v1/memories/forget", json={"scope": "/"}).raise_for_status().json()
                seconds = time.perf_counter() - start
            finally:
                done.set()
        left = crewkeep.json("history", "--user", "ann", "--traces")
    if (result["facts"], left) != (count, []):
        raise RuntimeError(f"Of {count:,} facts, {result['facts']:,} went, and {len(left):,} messages are left.")
    return Cost(seconds, *asked.result())


def ask_until(client: httpx.Client, done: threading.Event) -> tuple[list[float], int]:
    waits, failures = [], 0
    while not done.wait(0.5):
        start = time.perf_counter()
        answer = client.post("/api/v1/ask?wait=30", json={"question": "How many days of annual leave do I get?"})
        waits.append(time.perf_counter() - start)
        failures += answer.status_code != 200 or answer.json()["status"] != "succeeded"
        failures += client.get("/livez", timeout=5).status_code != 200
    return waits, failures


def fill(count: int) -> None:
    user, now = get_user("ann"), timezone.now()
    memory = get_memory(user=user)
    for numbers in chunked(range(count), CONVERSATION_LENGTH):
        with transaction.atomic():
            conversation = get_conversation(user=user)
            said = {"conversation": conversation, "user": user}
            ended = {"status": "succeeded", "finished_at": now, "links": Run.Links.RECORDED}
            facts = [encode(f"The user's parcel {number} is on shelf K{number * 7}") for number in numbers]
            for fact in facts:
                fact.memory, fact.user = memory, user
            Fact.objects.bulk_create(facts)
            sources = Message.objects.bulk_create(
                Message(**said, role="user", content=fact.text.replace("The user's", "My")) for fact in facts
            )
            Mention.objects.bulk_create(
                Mention(fact=fact, at=now, event_id=source.event_id)
                for fact, source in zip(facts, sources, strict=True)
            )
            runs = Run.objects.bulk_create(
                Run(**said, **ended, crew="stores", output=f"Done: {each.text}") for each in facts
            )
            pairs = list(zip(runs, facts, strict=True))
            Reading.objects.bulk_create(Reading(run=run, sources=[provenance.fact(fact.pk)]) for run, fact in pairs)
            Call.objects.bulk_create(
                Call(run=run, kind="recall", name="context", result=fact.text) for run, fact in pairs
            )
            Message.objects.bulk_create(
                Message(**said, role="assistant", is_trace=True, run_id=run.pk, content=run.output) for run in runs
            )
    settle()
