"""What 1,000 open streams cost an embedded `serve`, and how soon a slow model's first sentence is shown."""

import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.harness import Figure, interleaved_medians
from project.processes.web import allow_many_connections
from tests.support.assistant import Assistant
from tests.support.chat_server import ChatServer, Pieces
from tests.support.installation import Installation
from tests.support.live import stream_of

STREAMS = 1000
PROBES = 300
QUESTIONS = 7
WORD_SECONDS = 0.15
QUESTION = "How many days of paid annual leave do employees get?"
SENTENCES = [
    "Employees get 25 days of paid annual leave each calendar year.",
    "Five unused days carry over to the next year.",
    "A manager approves each request for leave in writing.",
    "Leave is booked in the portal two weeks ahead.",
    "Public holidays do not count as annual leave.",
]
# Each stream has a run of its own that has yet to start, which is the kind that is looked at most often.
QUEUE_RUNS = f"""
from datetime import timedelta
from django.utils import timezone
from memory.users import get_user
from pipelines.models import Run
later = dict(user=get_user("alice"), crew="sales-analysis", due_at=timezone.now() + timedelta(days=1))
print(*(run.pk for run in Run.objects.bulk_create(Run(**later) for _ in range({STREAMS}))))
"""


def measure(data: Path) -> Iterator[Figure]:
    allow_many_connections()
    with ChatServer() as model, tempfile.TemporaryDirectory() as folder, Installation(folder) as crewkeep:
        Path(folder, "handbook.md").write_text(f"# Handbook\n\n## 1 Annual leave\n\n{' '.join(SENTENCES)}\n")
        crewkeep.run("ingest", "handbook.md")
        token, runs = crewkeep.json("token", "--user", "alice")["token"], crewkeep.python(QUEUE_RUNS).split()
        server = crewkeep.serve(**model.environment, CREWKEEP_REQUESTS_PER_MINUTE="0")
        client = httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {token}"}, timeout=120)
        process, assistant = psutil.Process(server.pid), Assistant(model)

        # The first question loads the embedder.
        first_sentence(client, assistant)
        yield sentence_figure("First sentence shown, over the model's time for it", client, assistant, at_most=1.2)
        yield sentence_figure("The same, with no time between questions", client, assistant, reading_seconds=0)
        before = process.memory_info().rss
        with ExitStack() as streams:
            # A twin that has no streams takes turns with it, so that a busy machine slows both alike.
            other = streams.enter_context(Installation(Path(folder, "twin")))
            other.run("migrate")
            twin = httpx.Client(base_url=other.serve().url)
            for run in runs:
                streams.enter_context(open_stream(client, run))
            busy, idle = interleaved_medians(probes(), partial(livez, client), partial(livez, twin))
            growth = (process.memory_info().rss - before) / 1e6
            detail = f"{busy * 1000:.2f} ms against {idle * 1000:.2f} ms"
            yield Figure(f"/livez with {STREAMS:,} open streams, over idle", busy / idle, at_most=3, detail=detail)
            yield Figure(f"MB more with {STREAMS:,} open streams", growth, at_most=150)
            yield sentence_figure(f"First sentence, beside {STREAMS:,} open streams", client, assistant)


def probes() -> Iterator[str]:
    """Spread over some seconds, so that they meet the server's periodic work."""
    for _ in range(PROBES):
        time.sleep(0.01)
        yield "/livez"


def livez(client: httpx.Client, path: str) -> None:
    client.get(path).raise_for_status()


def open_stream(client: httpx.Client, run: str) -> socket.socket:
    connection = socket.create_connection((client.base_url.host, client.base_url.port or 80), timeout=60)
    headers = f"Host: localhost\r\nAuthorization: {client.headers['Authorization']}"
    connection.sendall(f"GET /api/v1/runs/{run}/stream HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    if not (opening := connection.recv(4096)).startswith(b"HTTP/1.1 200"):
        raise RuntimeError(opening)
    return connection


def sentence_figure(
    name: str, client: httpx.Client, assistant: Assistant, at_most: float | None = None, reading_seconds: float = 3
) -> Figure:
    """Without time to read an answer, the next question meets the learning and indexing that follow it."""
    timings = []
    for _ in range(QUESTIONS):
        time.sleep(reading_seconds)
        timings.append(first_sentence(client, assistant))
    shown, needed = map(median, zip(*timings, strict=True))
    return Figure(name, shown / needed, at_most=at_most, detail=f"{shown:.2f} s against {needed:.2f} s")


def first_sentence(client: httpx.Client, assistant: Assistant) -> tuple[float, float]:
    """The seconds from the question to its first sentence, and those that the model took for that sentence."""
    times: list[float] = []

    def clock() -> None:
        times.append(time.perf_counter())

    pause = partial(time.sleep, WORD_SECONDS)
    first, *others = ([step for word in each.split() for step in (pause, f" {word}")] for each in SENTENCES)
    assistant.replies.append(Pieces(clock, *first, clock, *(step for other in others for step in other)))
    asked_at = time.perf_counter()
    run = client.post("/api/v1/ask", json={"question": QUESTION}).json()["run"]
    with stream_of(client, run) as stream:
        stream.until("sentence")
        shown = time.perf_counter() - asked_at
        stream.until("end")
    if len(stream.all("sentence")) != len(SENTENCES):
        raise RuntimeError(stream.events)
    return shown, times[1] - times[0]
