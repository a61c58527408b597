from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from archive.archiving import archive
from archive.cold.history import history
from archive.cold.journals import retry, whole_trace
from archive.cold.objects import CALL_FIELDS, EVENT_FIELDS
from archive.models import MovedJournal, Segment
from memory.errors import Conflict
from memory.jobs import wait_for
from memory.jobs.job import cancel
from pipelines.assistant.questions import ask
from pipelines.models import Call, Event, Run
from tests.support import shape_model
from tests.support.chat_server import Failure


def run_with_journal(user, *, status="succeeded", days=7):
    finished_at = timezone.now() - timedelta(days=days)
    run = Run.objects.create(user=user, crew="sales-analysis", status=status, finished_at=finished_at)
    Call.objects.create(run=run, kind="tool", name="t", request={"z": 1, "a": [None, "字"]}, result="r")
    run.note("started")
    return run


def test_only_the_journals_of_runs_that_finished_seven_days_ago_move(user):
    old = run_with_journal(user)
    run_with_journal(user, days=6)
    run_with_journal(user, status="waiting")
    trace = whole_trace(old)

    assert archive().journals == 1

    assert (Call.objects.count(), Event.objects.count()) == (2, 2)
    assert repr(whole_trace(old)) == repr(trace)
    assert archive().journals == 0


@pytest.mark.parametrize(("model", "archived"), [(Call, CALL_FIELDS), (Event, EVENT_FIELDS)])
def test_no_column_of_a_journal_is_left_out_of_the_archive(model, archived):
    assert {field.name for field in model._meta.fields} == {"id", "run", *archived}


def test_many_runs_move_in_bounded_objects(user, other_user, settings, monkeypatch):
    settings.CREWKEEP_ARCHIVE_BATCH_SIZE = 2
    monkeypatch.setattr("archive.cold.journals.WINDOW", 3)
    for owner in (user, other_user) * 3:
        run_with_journal(owner)

    assert archive().journals == 6
    assert sorted(Segment.objects.values_list("count", flat=True)) == [1, 1, 2, 2]


def test_journals_that_moved_at_different_times_are_joined_and_each_is_its_runs_latest(user):
    runs = [run_with_journal(user, status="failed") for _ in range(2)]
    Run.objects.update(created_at=timezone.now() - timedelta(days=8))
    archive()
    retry(run=runs[0])
    runs[0].row().update(status="failed", attempt=2, finished_at=timezone.now() - timedelta(days=7))
    traces = [repr(whole_trace(run)) for run in runs]

    assert archive().compacted == 1

    assert (Segment.objects.get().count, Call.objects.count()) == (3, 0)
    assert [repr(whole_trace(run)) for run in runs] == traces


def test_a_run_that_is_retried_while_its_journal_is_written_keeps_it_in_sql(user, monkeypatch):
    run = run_with_journal(user, status="failed")
    monkeypatch.setattr("archive.cold.catalogue.objects.write", lambda *_: retry(run=run))

    assert archive().journals == 0
    assert run.calls.count() == 1


def test_a_refused_retry_leaves_the_journal_in_the_archive(user):
    run = run_with_journal(user)
    archive()

    with pytest.raises(Conflict):
        retry(run=run)

    assert not Call.objects.exists()


def test_the_retry_of_a_question_that_has_left_sql_does_not_ask_it_twice(user, no_stay):
    run = ask(user=user, question="How long is leave?")
    cancel(run)
    assert archive().removed == 1

    wait_for(retry(run=run))

    assert [message.role for message in history(user=user)] == ["user", "assistant"]
    assert archive().archived == 1


def test_adoption_takes_the_latest_journal_of_a_run_that_was_archived_twice(user, no_stay):
    run = run_with_journal(user, status="failed")
    archive()
    cancel(retry(run=run))
    archive()
    trace = whole_trace(run)
    Segment.objects.all().delete()

    archive()

    assert [event.kind for event in trace.events] == ["started", "retried", "cancelled"]
    assert whole_trace(run) == trace


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_a_real_run_is_shown_forked_and_retried_from_the_archive(command, chat_model, monkeypatch, no_stay):
    monkeypatch.setenv("SCRIPTED_URL", chat_model.url)
    command("add_crew", "plain", shape_model.source("plain"))
    chat_model.default = lambda request: (
        Failure(400) if shape_model.task_of(request) == "Write" else shape_model.reply(request)
    )
    with pytest.raises(CommandError):
        command("run", "plain", "--input", "topic=sheep")
    run = Run.objects.get()
    exported = command("runs", "export", run.pk)

    archive()

    assert not Call.objects.exists()
    assert command("runs", "export", run.pk) == exported
    assert "tool tally" in command("runs", "show", run.pk, json=False)
    chat_model.default, effects = shape_model.reply, shape_model.effects(chat_model)
    assert command("runs", "fork", run.pk, "--task", "count")["status"] == "succeeded"
    assert command("runs", "retry", run.pk)["status"] == "succeeded"
    assert shape_model.effects(chat_model) == effects != {}
    assert command("runs", "export", run.pk)["calls"][: len(exported["calls"])] == exported["calls"]
    assert not MovedJournal.objects.exists()
