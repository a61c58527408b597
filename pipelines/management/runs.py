"""What the commands about runs share: their limits, a run's outcome, and the rows of their tables."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils.text import Truncator
from django.utils.timezone import localtime

from memory.errors import InvalidInput, TooLarge
from memory.jobs.job import Status
from memory.management.base import CrewkeepCommand
from memory.text import decode
from pipelines.models import Approval, Usage
from pipelines.runs.tool_statistics import ToolStatistics
from pipelines.runs.traces import CallEntry, EventEntry, Listing, Outcome, TaskEntry

MAX_FILE_BYTES = 64 * 2**20


class OutcomeCommand(CrewkeepCommand):
    def show_outcome(self, outcome: Outcome) -> None:
        if outcome.output:
            self.say(f"{outcome.output}\n")
        for artifact in outcome.artifacts:
            self.say(f"Stored {artifact.key}")
        if outcome.approval and outcome.approval.kind == Approval.Kind.QUESTION:
            self.say("The run waits for an answer to this question:", style="bold")
            self.say(f"\n{outcome.approval.draft}\n")
            self.say(f"  crewkeep runs approve {outcome.run} --comment ANSWER\n")
        elif outcome.approval:
            self.say(f"The task {outcome.approval.task} waits for approval of this draft:", style="bold")
            self.say(f"\n{outcome.approval.draft}\n")
            if outcome.approval.outcomes:
                self.say(f"Its outcomes are {', '.join(outcome.approval.outcomes)}. A comment may name one.\n")
            self.say(f"  crewkeep runs approve {outcome.run}")
            self.say(f"  crewkeep runs reject {outcome.run} --comment TEXT\n")
        self.say(f"Run {outcome.run}: {outcome.status} ({_describe_usage(outcome.usage)})", style="dim")
        if outcome.follow_up:
            self.say(f"It started the follow-up run {outcome.follow_up}.", style="dim")

    def failure(self, result: Any) -> str | None:
        return result.error if type(result) is Outcome and result.status == Status.FAILED else None


def add_limit_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--max-tokens", type=int, metavar="N", help="Stop at this many tokens. 0 is no limit.")
    parser.add_argument(
        "--deadline", type=float, metavar="SECONDS", help="Stop after running this long. 0 is no limit."
    )


def read_text(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB.")
    return decode(data).replace("\r\n", "\n").replace("\r", "\n")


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
    return [f"{entry.kind} {entry.name}", entry.task, seconds, tokens or None, excerpt(_gist(entry.result))]


def excerpt(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Truncator(" ".join(text[:500].split())).chars(100)


def _describe_usage(usage: Usage) -> str:
    return f"model calls: {usage.model_calls}, tool calls: {usage.tool_calls}, tokens: {usage.total_tokens:,}"


def _gist(result: Any) -> Any:
    match result:
        case {"tool_calls": calls}:
            return ", ".join("{name}({arguments})".format_map(call["function"]) for call in calls)
        case {"text": shown} | {"value": shown} | {"object": shown}:
            return shown
    return result
