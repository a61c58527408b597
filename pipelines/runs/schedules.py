"""Runs that beat starts."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from memory.chats.conversations import get_conversation
from memory.errors import Conflict, CrewkeepError, InvalidInput
from memory.jobs.job import Status
from memory.models.chats import clean_label
from memory.text import storable
from memory.users import DEFAULT_USER, find_user, get_user
from pipelines.models import Run
from pipelines.runs.crews import ARGUMENTS, find_crew, list_crews, schedules_of, switch_schedules
from pipelines.runs.submission import check_crews, clean_budget, clean_inputs, clean_time_limit, submit

logger = logging.getLogger(__name__)


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Raise what a tick with these arguments would be refused for."""
    if not {"crew"} <= arguments.keys() <= set(ARGUMENTS):
        raise InvalidInput("Its arguments cannot be read. Open it, choose a crew and save it.")
    crew, inputs = find_crew(str(arguments["crew"])), clean_inputs(arguments.get("inputs") or {})
    if missing := [name for name in crew.required_inputs if name not in inputs]:
        raise InvalidInput(f"The crew needs these inputs: {', '.join(missing)}.")
    check_crews(crew.name, arguments.get("follow_ups") or [], given=set(inputs))
    name = arguments.get("user", DEFAULT_USER)
    if name != DEFAULT_USER:
        _require_active(_find_person(name))
    clean_label(str(arguments.get("session", "")), "session")
    clean_budget(arguments.get("max_tokens"))
    clean_time_limit(arguments.get("deadline_seconds"))


def start_scheduled_run(
    *,
    tick: str,
    crew: str,
    user: object,
    inputs: Mapping[str, Any],
    session: str,
    max_tokens: int | None,
    deadline_seconds: float | None,
    follow_ups: Sequence[str],
) -> Run | None:
    """One run for each tick, however often its message arrives."""
    try:
        person = _find_person(user)
    except CrewkeepError:
        logger.warning("A schedule of %s names no known user, so it starts no run. `crewkeep health` names it.", crew)
        return None
    key = f"schedule:{tick}"
    try:
        _require_active(person)
        with transaction.atomic():
            return submit(
                crew=crew,
                user=person,
                inputs=inputs,
                conversation=get_conversation(user=person, session=session) if session else None,
                key=key,
                max_tokens=max_tokens,
                deadline_seconds=deadline_seconds,
                follow_ups=follow_ups,
                origin=Run.Origin.SCHEDULE,
            )
    except CrewkeepError as error:
        for name in {crew, *map(str, follow_ups)} - {each.name for each in list_crews()}:
            switch_schedules(schedules_of(name), on=False)
        # Nobody reads a schedule's refusal, but operators do look at failed runs.
        failure = {"status": Status.FAILED, "error": storable(str(error)), "finished_at": timezone.now()}
        defaults = {"crew": storable(crew)[:100], "origin": Run.Origin.SCHEDULE, "links": Run.Links.RECORDED, **failure}
        with transaction.atomic():
            run, is_new = Run.objects.get_or_create(user=person, key=key, defaults=defaults)
            if is_new:
                run.note("failed", run.error)
        return run


def _find_person(name: object) -> User:
    """Only the default user is made on first use. Any other unknown name is a mistake."""
    # A name such as an employee's number may be stored as a JSON number.
    if not isinstance(name, str | int):
        raise InvalidInput("It names no user.")
    return get_user(DEFAULT_USER) if name == DEFAULT_USER else find_user(str(name))


def _require_active(person: User) -> None:
    if not person.is_active:
        raise Conflict(f"The user {person.username!r} is deactivated. Disable this schedule.")
