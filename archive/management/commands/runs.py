import re
from argparse import ArgumentParser
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils.timezone import localtime

from archive.cold.journals import retry, whole_trace
from memory.errors import InvalidInput
from memory.jobs import wait_for
from memory.jobs.job import Status, has_workers, leave_for_server
from memory.management.base import to_json
from memory.management.options import add_actions
from memory.text import storable
from memory.times import parse_time
from memory.users import OPERATOR, Reader, find_user
from pipelines.management.runs import (
    OutcomeCommand,
    add_limit_arguments,
    excerpt,
    read_text,
    run_row,
    statistics_row,
    timeline_row,
)
from pipelines.models import Run
from pipelines.runs.approvals import approve, find_run_to_decide, reject
from pipelines.runs.control import cancel_run, fork_run
from pipelines.runs.submission import find_run, visible_runs
from pipelines.runs.tool_statistics import tool_statistics
from pipelines.runs.traces import Listing, Trace, listing_of, outcome_of

ACTIONS = {
    "list": "List runs, newest first.",
    "stats": "How each crew uses its tools.",
    "show": "A run's timeline and result.",
    "export": "A run's whole trace, as JSON.",
    "cancel": "Stop a run.",
    "retry": "Go on with a failed or cancelled run, without repeating what it has done.",
    "approve": "Accept the draft that a run waits on, or answer its question with --comment.",
    "reject": "Have the agent redo that draft.",
    "fork": "Start a new run after one of a run's finished tasks.",
}


class Command(OutcomeCommand):
    help = "Look at runs and control them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = add_actions(parser, ACTIONS)
        for name, action in actions.items():
            deciding = name in ("approve", "reject")
            action.add_argument("--user", help="Who decides." if deciding else "Look only among this user's runs.")
            if name in ("list", "stats"):
                action.add_argument("--crew", default="", type=storable)
            else:
                action.add_argument("id", metavar="RUN", help="Its id, or the start of it.")
            if name in ("retry", "approve", "reject", "fork"):
                waiting = action.add_mutually_exclusive_group()
                waiting.add_argument("--wait", action="store_true", help="Wait for a worker to do the run.")
                waiting.add_argument("--detach", action="store_true", help="In embedded mode, leave it to `serve`.")
        actions["list"].add_argument("--status", choices=Status.values)
        actions["list"].add_argument("--limit", type=int, default=20)
        actions["stats"].add_argument("--since", type=parse_time, metavar="TIME")
        add_limit_arguments(actions["retry"])
        for name in ("approve", "reject"):
            actions[name].add_argument("--comment", default="", required=name == "reject")
            actions[name].add_argument("--approval", type=int, metavar="ID", help="Decide only this draft.")
        actions["fork"].add_argument("--task", required=True, help="The last task to keep, by name or number.")
        edited = actions["fork"].add_mutually_exclusive_group()
        edited.add_argument("--output", metavar="TEXT", help="Replace that task's output.")
        edited.add_argument("--output-file", metavar="FILE", help="Replace it with this file's text.")

    def run(self, **options: Any) -> Any:
        user: Reader = find_user(options["user"]) if options["user"] else OPERATOR
        if "id" in options:
            # An approver decides other people's runs.
            is_decision = options["action"] in ("approve", "reject")
            options["id"] = whole_id(options["id"], among=visible_runs(user=OPERATOR if is_decision else user))
        match options["action"]:
            case "list":
                return list_runs(visible_runs(user=user), options)
            case "stats":
                return tool_statistics(visible_runs(user=user), crew=options["crew"], since=options["since"])
            case "show" | "export":
                return whole_trace(find_run(options["id"], user=user))
            case "cancel":
                return outcome_of(cancel_run(run=find_run(options["id"], user=user)))
        run = resume(user, options)
        if options["wait"] or not (options["detach"] or has_workers()):
            wait_for(run)
        elif not has_workers():
            leave_for_server(run)
        return outcome_of(run)

    def show(self, result: Any) -> None:
        match self.options["action"]:
            case "list":
                self.table(["Run", "Crew", "User", "Status", "Created", "Tokens"], map(run_row, result))
            case "stats":
                headings = ["Crew", "Tool", "Calls", "Call rate", "Valid arguments", "Success", "Duplicates"]
                self.table(headings, map(statistics_row, result))
            case "export":
                self.stdout.write(to_json(result))
            case "show":
                self.show_trace(result)
            case _:
                self.show_outcome(result)

    def show_trace(self, trace: Trace) -> None:
        self.say(f"{trace.crew} for {trace.user}, created {localtime(trace.created_at):%Y-%m-%d %H:%M}", style="bold")
        for name, value in trace.inputs.items():
            self.say(f"{name} = {excerpt(value)}")
        rows = [(f"{localtime(time):%H:%M:%S}", *timeline_row(entry)) for time, entry in trace.timeline]
        self.table(["Time", "Step", "Task", "Seconds", "Tokens", "Result"], rows)
        self.say()
        self.show_outcome(trace)
        if trace.error:
            self.say(trace.error, style="red")


def whole_id(text: str, *, among: QuerySet[Run]) -> str:
    """The id that starts like this. Any other text is returned as it is."""
    digits = text.strip().replace("-", "")
    if not re.fullmatch(r"[0-9a-fA-F]{4,31}", digits):
        return text
    span = (UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f")))
    ids = [str(id) for id in among.filter(pk__range=span).values_list("pk", flat=True)[:5]]
    if len(ids) > 1:
        raise InvalidInput(f"Several runs start with {text}, such as {', '.join(ids)}. Give more of the id.")
    return ids[0] if ids else text


def list_runs(runs: QuerySet[Run], options: dict[str, Any]) -> list[Listing]:
    if not 0 < options["limit"] <= 100_000:
        raise InvalidInput("--limit must be between 1 and 100,000.")
    runs = runs.filter(**{name: options[name] for name in ("crew", "status") if options[name]})
    return [listing_of(run) for run in runs.defer("inputs", "output", "data")[: options["limit"]]]


def resume(user: Reader, options: dict[str, Any]) -> Run:
    by = user if isinstance(user, User) and options["action"] in ("approve", "reject") else None
    run = find_run_to_decide(options["id"], user=by) if by else find_run(options["id"], user=user)
    match options["action"]:
        case "retry":
            return retry(run=run, max_tokens=options["max_tokens"], deadline_seconds=options["deadline"])
        case "fork":
            output = read_text(options["output_file"]) if options["output_file"] else options["output"]
            return fork_run(run=run, task=options["task"], output=output)
    decide = approve if options["action"] == "approve" else reject
    decide(run=run, by=by, comment=options["comment"], approval_id=options["approval"])
    return run
