"""Runs that beat starts."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import transaction
from django.utils import timezone

from memory.chats.conversations import get_conversation
from memory.errors import Conflict, CrewkeepError
from memory.jobs import Status
from memory.text import storable
from memory.users import get_user
from pipelines.models import Run
from pipelines.runs.submission import submit


def start_scheduled_run(
    *,
    tick: str,
    crew: str,
    user: str,
    inputs: Mapping[str, Any],
    session: str,
    max_tokens: int | None,
    deadline_seconds: float | None,
    follow_ups: Sequence[str],
) -> Run:
    """One run for each tick, however often its message arrives."""
    person, key = get_user(user), f"schedule:{tick}"
    try:
        if not person.is_active:
            raise Conflict(f"The user {person.username!r} is deactivated. Disable this schedule.")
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
        # Nobody reads a schedule's refusal, but operators do look at failed runs.
        failure = {"status": Status.FAILED, "error": storable(str(error)), "finished_at": timezone.now()}
        defaults = {"crew": storable(crew)[:100], "origin": Run.Origin.SCHEDULE, "links": Run.Links.RECORDED, **failure}
        return Run.objects.get_or_create(user=person, key=key, defaults=defaults)[0]
