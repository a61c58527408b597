"""The memory of an embedded `serve` after 200 questions to a crew, with the English rulebooks loaded."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.clause_sets import rows
from benchmarks.harness import Figure, seconds
from tests.support.chat_server import ChatServer
from tests.support.installation import Installation

QUESTIONS = 200
USERS = 10
# One reply that serves as an answer which cites nothing, and as a learning step which finds nothing.
REPLY = 'Not covered. {"facts": []}'


def measure(data: Path) -> Iterator[Figure]:
    questions = rows(data / "rulebooks-en" / "questions.jsonl")[:QUESTIONS]
    with ChatServer() as model, tempfile.TemporaryDirectory() as folder, Installation(folder) as crewkeep:
        model.default = REPLY
        crewkeep.run("ingest", data / "rulebooks-en" / "clauses.jsonl")
        tokens = [crewkeep.json("token", "--user", f"user-{number}")["token"] for number in range(USERS)]
        server = crewkeep.serve(**model.environment)
        client = httpx.Client(base_url=server.url, timeout=120)

        def ask(number: int) -> None:
            headers = {"Authorization": f"Bearer {tokens[number % USERS]}"}
            body = {"question": questions[number]["question"], "session": "benchmark"}
            answer = client.post("/api/v1/ask?wait=30", json=body, headers=headers).json()
            if answer.get("status") != "succeeded":
                raise RuntimeError(answer)

        waits = [seconds(partial(ask, number)) for number in range(len(questions))]
        megabytes = psutil.Process(server.pid).memory_info().rss / 1e6
    detail = f"{len(model.requests)} model calls, and {median(waits) * 1000:.0f} ms a question"
    yield Figure(f"MB after {len(questions)} questions", megabytes, at_most=600, detail=detail)
