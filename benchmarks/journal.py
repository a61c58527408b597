"""How a run's journal grows with its tool calls."""

import json
from collections.abc import Iterator
from pathlib import Path

from django.test import override_settings

from benchmarks.harness import Figure
from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.users import get_user
from pipelines.engine.registration import add_crew
from pipelines.runs.submission import submit
from tests.support.chat_server import ChatServer
from tests.support.shape_model import look_up_times, source

FEW, MANY = 20, 200


def measure(data: Path) -> Iterator[Figure]:
    with ChatServer() as model, override_settings(**model.environment):
        add_crew(name="looking", source=source("looking"))
        (few_bytes, few_seconds), (many_bytes, many_seconds) = (cost(model, calls) for calls in (FEW, MANY))
    detail = f"{many_bytes / 1e6:.3f} MB against {few_bytes / 1e6:.3f} MB"
    yield Figure(f"Bytes of {MANY} tool calls, against {FEW}", many_bytes / few_bytes, at_most=12, detail=detail)
    yield Figure("Their time", many_seconds / few_seconds, detail=f"{many_seconds:.1f} s against {few_seconds:.1f} s")


def cost(model: ChatServer, calls: int) -> tuple[int, float]:
    model.default = look_up_times(calls)
    run = wait_for(submit(crew="looking", user=get_user("benchmark"), inputs={}))
    if (run.status, run.tool_calls) != (Status.SUCCEEDED, calls):
        raise RuntimeError(run.error or f"It made {run.tool_calls} tool calls.")
    assert run.started_at
    assert run.finished_at
    size = sum(len(json.dumps(row, default=str, ensure_ascii=False).encode()) for row in run.calls.values())
    return size, (run.finished_at - run.started_at).total_seconds()
