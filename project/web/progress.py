"""What a run has done and is doing, in words for the person who waits. It is read from the journal."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone
from django.utils.translation import gettext as _

from memory.jobs import Status
from pipelines.assistant.reports import PLANNED, WRITTEN
from pipelines.models import Call, Run

PATIENCE = timedelta(seconds=20)


@dataclass(frozen=True)
class Progress:
    run: Run
    done: tuple[str, ...] = ()
    doing: str = ""


def progress_of(run: Run) -> Progress:
    if not run.is_active:
        return Progress(run)
    calls = list(run.calls.filter(outcome=Call.Outcome.OK, discarded=False).order_by("id").values_list("kind", "name"))
    done = dict.fromkeys(filter(None, (_step(kind, name) for kind, name in calls)))
    return Progress(run, tuple(done), _doing(run, calls))


def _step(kind: str, name: str) -> str | None:
    tools = {
        "search_policies": _("Searched again in other words"),
        "set_reminder": _("Set a reminder"),
        "write_file": _("Saved a file"),
    }
    kinds: dict[str, str] = {
        Call.Kind.RECALL: _("Recalled what I know about you"),
        Call.Kind.SEARCH: _("Searched the documents"),
        Call.Kind.TOOL: tools.get(name, _("Used your files or memory")),
    }
    return kinds.get(kind)


def _doing(run: Run, calls: list[tuple[str, str]]) -> str:
    if run.status == Status.QUEUED:
        if run.attempt:
            return _("Waiting to go on")
        if timezone.now() - run.created_at > PATIENCE:
            return _("Still waiting for a free worker. You can leave this page and come back.")
        return _("Starting")
    kinds = [kind for kind, name in calls]
    if Call.Kind.SEARCH not in kinds:
        return _("Searching the documents")
    if planned := run.calls.filter(kind=Call.Kind.VALUE, name=PLANNED).values_list("result", flat=True).first():
        number = min(calls.count((Call.Kind.VALUE, WRITTEN)) + 1, planned)
        return _("Writing section %(number)s of %(count)s") % {"number": number, "count": planned}
    if kinds[-1] == Call.Kind.MODEL:
        return _("Writing the report") if run.inputs.get("report") else _("Checking the citations")
    return _("Writing the answer")
