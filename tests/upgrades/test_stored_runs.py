"""Runs, notes, reminders and unfinished forgettings as the first release stored them, with no links between them."""

import uuid

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from archive.archiving import archive
from archive.cold.decision import NOTE
from archive.models import Forgetting
from memory.blocks import read_blocks
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from pipelines.models import Run
from pipelines.reminders.models import Reminder
from tests.support.archives import contents, places_with, say
from tests.support.memories import active, recalled

pytestmark = pytest.mark.django_db(transaction=True)


def old_run(user, question, answer, *, recalled="", tools=()):
    conversation = say(user, question, at=timezone.now(), run_id=(id := uuid.uuid4()))[0].conversation
    run = Run.objects.create(
        pk=id, user=user, crew="c", conversation=conversation, inputs={"question": question}, output=answer
    )
    run.calls.create(key="r", kind="recall", name="context", request={"query": question}, result={"text": recalled})
    for name, request in tools:
        run.calls.create(key=name, kind="tool", name=name, request=request, result={"value": "Done."})
    say(user, answer, role="assistant", at=timezone.now(), run_id=id)
    run.row().update(status="succeeded", finished_at=timezone.now())
    return run


def test_old_runs_get_their_links_once_and_are_then_forgotten_from_like_any_other(user):
    old_run(user, "Is Leeds far?", "Leeds is near.")
    fact = remember(user=user, text="The user lives in Leeds")
    tools = [("remember", {"text": "Probably commutes by train"}), ("append_core_note", {"text": "Northern."})]
    run = old_run(user, "Hotels?", "Near Leeds, 300.", recalled="- [2024-01-01] The user lives in Leeds", tools=tools)
    remember(user=user, text="Probably commutes by train", scope="/agent-notes")
    user.blocks.create(label="profile", version=1, text="Northern.", author="c")
    user.reminders.create(run=run, text="Book in Leeds", due_at=timezone.now(), delivered_at=timezone.now())
    say(user, "Reminder: Book in Leeds", role="assistant", name="reminder", at=timezone.now())
    old_run(user, "Thanks.", "Enjoy Leeds.", recalled="- assistant: Near Leeds, 300.")
    archive()
    assert not Run.objects.filter(links="unrecorded").exists()

    forget(user=user, id=fact.pk)

    assert contents(user) == ["Is Leeds far?", "Leeds is near.", "Hotels?", NOTE, "Thanks.", NOTE]
    assert (active(user), read_blocks(user=user), user.reminders.count()) == ([], [], 0)
    assert "Leeds is near." in recalled(user, "Leeds")


@pytest.mark.slow
def test_a_forgetting_that_had_not_reached_the_archive_is_finished_after_the_upgrade(user, settings):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_RUN_RETENTION_DAYS = 0
    (source,) = say(user, "My locker is X4417.")
    old_run(user, "Which is mine?", "Yours is X4417.", recalled="The locker is X4417")
    archive()
    executor, first = MigrationExecutor(connection), [("archive", "0001_initial"), ("reminders", "0001_initial")]
    executor.migrate(first)
    try:
        old = executor.loader.project_state(first).apps
        left = {"texts": ["The locker is X4417"], "event_ids": [str(source.event_id)], "status": "failed"}
        old.get_model("archive.Redaction").objects.create(user_id=user.pk, **left)
        for text in ("One", "Two"):
            old.get_model("reminders.Reminder").objects.create(user_id=user.pk, text=text, due_at=timezone.now())
    finally:
        call_command("migrate", verbosity=0)
    Run.objects.update(links="unrecorded")
    assert "My locker is X4417." not in contents(user)

    archive()

    assert (places_with("X4417"), contents(user)) == ([], ["Which is mine?", NOTE])
    assert not Forgetting.objects.unfinished().exists()
    assert len({reminder.event_id for reminder in Reminder.objects.all()}) == 2


@pytest.mark.slow
def test_the_runs_of_delivered_reminders_become_authors_of_the_conversations_that_got_them(user):
    run = old_run(user, "Remind me.", "Set.")
    (message,) = say(user, "Reminder: Book in Leeds", session="reminders", role="assistant", name="reminder")
    user.reminders.create(run=run, text="Book in Leeds", due_at=timezone.now(), delivered_at=timezone.now())

    try:
        call_command("migrate", "reminders", "0001", verbosity=0)
    finally:
        call_command("migrate", verbosity=0)

    assert user.conversations.get(pk=message.conversation_id).contributions.get().run_id == run.pk
