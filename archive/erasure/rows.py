"""A user's rows. Whatever has a cascading key to the user goes with them, whichever app it belongs to."""

import json
from collections.abc import Iterator
from contextlib import suppress

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import IntegrityError, transaction
from django_celery_beat.models import PeriodicTask

from archive.pruning import delete_in_batches
from memory.errors import Conflict, InvalidInput
from memory.jobs import cancel
from memory.jobs.job import UNFINISHED
from memory.knowledge.models import Ingestion
from memory.knowledge.originals import discard_if_unused
from memory.models import Block
from memory.users import DEFAULT_USER, clean_name
from pipelines.tasks import run_crew

# The large tables are emptied in batches first. The names are those of the user's relations, and of the receipt.
RELATIONS = ("messages", "summaries", "facts", "blocks", "recalls", "reminders", "runs", "conversations")
ATTEMPTS = 3


def stop_work(user: User) -> Iterator[tuple[str, int]]:
    """Shut the user out, and stop whatever would write in their name."""
    User.objects.filter(pk=user.pk).update(is_active=False)
    schedules = [task for task in PeriodicTask.objects.filter(task=run_crew.name) if _runs_for(task) == user.username]
    for task in schedules:
        task.delete()
    yield "schedules", len(schedules)
    yield "runs_stopped", sum(cancel(run) for run in user.runs.filter(status__in=UNFINISHED))
    for learning in user.learnings.filter(status__in=UNFINISHED):
        cancel(learning)
    for upload in Ingestion.objects.filter(user=user, status__in=UNFINISHED):
        cancel(upload)


def erase_rows(user: User) -> Iterator[tuple[str, int]]:
    yield "sessions", _erase_sessions(user)
    yield "uploads", _erase_uploads(user)
    Block.objects.filter(author=user.username).exclude(user=user).update(author="")
    for name in RELATIONS:
        yield name, delete_in_batches(getattr(user, name).all())
    yield "other_rows", _delete_user(user)


def _runs_for(task: PeriodicTask) -> str | None:
    with suppress(ValueError, TypeError, AttributeError, InvalidInput):
        positional = json.loads(task.args or "[]")[1:2] or [DEFAULT_USER]
        return clean_name(str(json.loads(task.kwargs or "{}").get("user", positional[0])))
    return None


def _erase_sessions(user: User) -> int:
    keys = [each.pk for each in Session.objects.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    return Session.objects.filter(pk__in=keys).delete()[0]


def _erase_uploads(user: User) -> int:
    """The documents are the organisation's, and stay."""
    uploads = Ingestion.objects.filter(user=user)
    for upload in uploads:
        discard_if_unused(upload)
    return delete_in_batches(uploads)


def _delete_user(user: User) -> int:
    for _ in range(ATTEMPTS):
        # A row that another process adds for the user at this moment fails the commit.
        with suppress(IntegrityError), transaction.atomic():
            return User.objects.filter(pk=user.pk).delete()[0] - 1
    raise Conflict("Something keeps writing in this user's name. Stop it, and erase again.")
