"""The register of crews, built-in ones included, and the entries of the schedule that run them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone
from django_celery_beat.models import PeriodicTask, PeriodicTasks

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs.job import UNFINISHED
from pipelines.models import Crew, Run

# Crewkeep's own code, which is no crew and stays on the worker's thread.
ASSISTANT = "policy-assistant"


NAME = re.compile(r"\w[\w.-]{0,99}")
# The arguments of the scheduled task, in their order.
ARGUMENTS = ("crew", "user", "inputs", "session", "max_tokens", "deadline_seconds", "follow_ups")
SCHEDULED_TASK = "crewkeep.run_crew"


@dataclass(frozen=True)
class Builtin:
    source: str
    required_inputs: tuple[str, ...]


# The crews that every installation has.
BUILTINS = {
    ASSISTANT: Builtin(
        source="pipelines.assistant.answering:answer",
        required_inputs=("question",),
    ),
    "sales-analysis": Builtin(
        source="pipelines.engine.crews.sales_analysis.crew:SalesAnalysis",
        required_inputs=("figures",),
    ),
}


def find_crew(name: str) -> Crew:
    """A built-in crew comes as an unsaved row."""
    if builtin := BUILTINS.get(name):
        return Crew(name=name, source=builtin.source, required_inputs=list(builtin.required_inputs))
    crew = Crew.objects.filter(name=name).first() if NAME.fullmatch(name) else None
    if crew:
        return crew
    known = ", ".join(crew.name for crew in list_crews())
    raise NotFound(f"There is no crew named {name[:100]!r}. Register it with `crewkeep add_crew`. Known: {known}.")


def list_crews() -> list[Crew]:
    return [*map(find_crew, BUILTINS), *Crew.objects.all()]


@transaction.atomic
def remove_crew(*, name: str) -> list[str]:
    """Take a crew off the register, and return the schedules that this switched off. Its finished runs stay."""
    crew = find_crew(name)
    check_removal(name)
    crew.delete()
    schedules = schedules_of(name)
    switch_schedules(schedules, on=False)
    return [entry.name for entry in schedules]


def check_removal(name: str) -> None:
    if name in BUILTINS:
        raise Conflict(f"{name!r} is a built-in crew, so it cannot be removed.")
    if Run.objects.filter(crew=name, status__in=UNFINISHED).exists():
        raise Conflict(f"The crew {name!r} has unfinished runs. Let them finish, or cancel them.")


def schedules_of(crew: str) -> list[PeriodicTask]:
    """The schedules that are switched on and run the crew, first or as a follow-up."""

    def needs_it(arguments: dict[str, Any]) -> bool:
        follow_ups = arguments.get("follow_ups")
        return arguments.get("crew") == crew or (isinstance(follow_ups, list) and crew in follow_ups)

    entries = PeriodicTask.objects.filter(task=SCHEDULED_TASK, enabled=True).order_by("name")
    return [entry for entry in entries if needs_it(arguments_of(entry))]


def arguments_of(entry: PeriodicTask) -> dict[str, Any]:
    """A schedule's arguments by name. Empty if they cannot be read."""
    try:
        positional = dict(zip(ARGUMENTS, json.loads(entry.args or "[]"), strict=False))
        return positional | json.loads(entry.kwargs or "{}")
    except (ValueError, TypeError, RecursionError):
        return {}


def switch_schedules(entries: Iterable[PeriodicTask], *, on: bool) -> None:
    """It checks nothing, so any entry can be switched off. One that is switched on does not make up for missed runs."""
    changing = PeriodicTask.objects.filter(pk__in=[entry.pk for entry in entries], enabled=not on)
    if changing.update(enabled=on, last_run_at=None, date_changed=timezone.now()):
        PeriodicTasks.update_changed()


def missing_inputs_error(source: str, missing: list[str]) -> InvalidInput:
    flags = " ".join(f"--input {name}=..." for name in missing)
    return InvalidInput(f"The crew in {source} needs a value for {', '.join(missing)}. Give it with {flags}")
