"""Runs, tool statistics and timelines as rows of a table in the terminal."""

import json
from typing import Any

from django.utils.text import Truncator
from django.utils.timezone import localtime

from pipelines.runs.tool_statistics import ToolStatistics
from pipelines.runs.traces import CallEntry, EventEntry, Listing, TaskEntry


def run_row(run: Listing) -> list[object]:
    created = f"{localtime(run.created_at):%Y-%m-%d %H:%M}"
    return [run.run, run.crew, run.user, run.status, created, run.usage.total_tokens]


def statistics_row(row: ToolStatistics) -> list[object]:
    shares = [row.call_rate, row.valid_arguments, row.success, row.duplicates]
    return [row.crew, row.tool, row.calls, *(None if share is None else f"{share:.0%}" for share in shares)]


def timeline_row(entry: TaskEntry | CallEntry | EventEntry) -> list[object]:
    if isinstance(entry, EventEntry):
        return [entry.kind.replace("_", " "), None, None, None, entry.detail]
    seconds = f"{(entry.finished_at - entry.started_at).total_seconds():.1f}"
    if isinstance(entry, TaskEntry):
        return [f"task {entry.position} done", entry.task, seconds, None, excerpt(entry.output)]
    tokens = entry.prompt_tokens + entry.completion_tokens
    return [f"{entry.kind} {entry.name}", entry.task, seconds, tokens or None, excerpt(gist(entry.result))]


def gist(result: Any) -> Any:
    match result:
        case {"tool_calls": calls}:
            return ", ".join("{name}({arguments})".format_map(call["function"]) for call in calls)
        case {"text": shown} | {"value": shown} | {"object": shown}:
            return shown
    return result


def excerpt(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Truncator(" ".join(text[:500].split())).chars(100)
