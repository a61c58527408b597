import hashlib
import json
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from archive.archiving import archive
from archive.cold.catalogue import archive_lock
from archive.cold.history import find_message
from archive.cold.tiers import tier_sizes
from archive.models import Copy, Segment
from memory import storage
from memory.errors import NotFound, Unavailable
from memory.facts.remembering import remember
from memory.jobs.locks import Busy
from memory.models import Message, Summary
from pipelines.learning.models import Learning
from pipelines.models import Run
from tests.support.archives import MARCH, archived_lines, contents, say, stored_keys, whole_history

DAY = timedelta(days=1)


def age(days):
    Message.objects.update(stored_at=timezone.now() - days * DAY)


def counts(result):
    return result["archived"], result["removed"]


def test_messages_are_copied_at_once_and_leave_ninety_days_after_they_were_stored(command, user):
    say(user, "one", "two")

    assert counts(command("archive")) == (2, 0)
    age(89)
    assert counts(command("archive")) == (0, 0)
    age(90)
    assert counts(command("archive")) == (0, 2)

    assert not Message.objects.exists()
    assert not Copy.objects.exists()
    assert contents(user) == ["one", "two"]


def test_a_dry_run_counts_what_the_real_one_does_and_changes_nothing(command, user, no_stay):
    say(user, "one", "two", "three", step=DAY)

    planned = command("archive", "--dry-run")

    assert (Message.objects.count(), stored_keys()) == (3, [])
    assert planned == command("archive")
    assert counts(planned) == (3, 3)


def test_an_object_holds_one_day_of_one_user_and_its_key_describes_it(user, other_user):
    say(user, "早上好", "second", name="Alice", source_id="7")
    say(user, "next day", at=MARCH + DAY)
    say(other_user, "another person")

    archive()

    keys = stored_keys()
    assert [key[:24] for key in keys] == ["chat-archive/2024/03/01/"] * 2 + ["chat-archive/2024/03/02/"]
    for key in keys:
        lines = [
            line for line in archived_lines(key[:24]) if hashlib.sha256(line["user"].encode()).hexdigest()[:32] in key
        ]
        assert key.endswith(f"-v1-{len(lines)}-{hashlib.sha256(storage.read(key)).hexdigest()}.jsonl.gz")
    first = Message.objects.earliest("pk")
    assert {
        "user": "alice",
        "session": "s",
        "source_id": "7",
        "role": "user",
        "name": "Alice",
        "created_at": "2024-03-01T09:00:00Z",
        "content": "早上好",
        "event_id": str(first.event_id),
        "run_id": None,
        "position": first.pk,
    } in archived_lines()


def test_an_object_is_bounded_in_messages_and_in_size(user, settings, monkeypatch):
    settings.CREWKEEP_ARCHIVE_BATCH_SIZE = 3
    monkeypatch.setattr("archive.cold.catalogue.MAX_CHARS", 100)
    say(user, "a", "b", "c", "d" * 60, "e" * 60, "f")

    archive()

    assert list(Segment.objects.order_by("pk").values_list("count", flat=True)) == [3, 2, 1]


def test_a_message_that_arrives_late_for_an_archived_day_is_archived_too(user, no_stay):
    say(user, "first", "third", step=timedelta(hours=2))
    archive()
    say(user, "second", at=MARCH + timedelta(hours=1))

    assert archive().removed == 1
    assert contents(user) == ["first", "second", "third"]


def test_a_conversation_is_summarised_before_its_messages_leave(user, no_stay):
    say(user, "I am moving to the Chengdu office in April.")

    archive()

    assert "Chengdu" in Summary.objects.get().text


def test_a_summary_that_is_made_anew_waits_for_the_archived_messages_and_covers_them(user, other_user, no_stay):
    say(user, "I am moving to the Chengdu office in April.")
    archive()
    Summary.objects.all().delete()
    (key,) = stored_keys()
    content = storage.read(key)
    storage.write(key, b"rotten")
    say(user, "My new desk is by the window.", at=MARCH + DAY)
    say(other_user, "Another person's remark.")

    with pytest.raises(Unavailable, match="is damaged"):
        archive()
    assert Message.objects.get().user == user

    storage.write(key, content)
    assert archive().removed == 1
    assert "Chengdu" in user.summaries.get().text


def test_a_message_stays_while_its_summary_cannot_be_made(user, no_stay, monkeypatch):
    say(user, "one")
    monkeypatch.setattr("archive.cold.messages.summarise", lambda conversation: None)

    assert archive().removed == 0


def test_messages_stay_while_their_run_or_the_learning_from_it_is_unfinished(user, no_stay):
    waiting = Run.objects.create(user=user, crew="c", status="waiting")
    done = Run.objects.create(user=user, crew="c", status="succeeded")
    say(user, "waiting", run_id=waiting.pk)
    say(user, "being learnt", run_id=done.pk)
    say(user, "free")
    Learning.objects.create(user=user, run_id=done.pk, question=Message.objects.get(run_id=done.pk))

    archive()

    assert sorted(Message.objects.values_list("content", flat=True)) == ["being learnt", "waiting"]


def test_traces_move_after_seven_days_and_apart_from_the_chats(command, user):
    say(user, "question")
    say(user, "thinking", role="assistant", is_trace=True)
    age(7)

    result = archive()

    assert (result.archived, result.removed, result.traces) == (1, 0, 1)
    assert [line["content"] for line in archived_lines("trace-archive/")] == ["thinking"]
    assert contents(user) == ["question"]
    assert [line["content"] for line in command("history", "--user", "alice", "--traces")] == ["question", "thinking"]


def test_the_source_of_a_fact_resolves_after_it_has_left_sql_and_only_for_its_user(user, other_user, no_stay):
    say(user, "My desk is on the third floor.")
    fact = remember(user=user, text="Sits on the third floor", source=Message.objects.get())

    archive()

    link = fact.mentions.get().event_id
    assert find_message(user=user, event_id=link).content == "My desk is on the third floor."
    with pytest.raises(NotFound):
        find_message(user=other_user, event_id=link)


def test_importing_a_file_again_adds_nothing_though_its_messages_have_left_sql(command, tmp_path, no_stay):
    rows = [
        {"user": "ann", "session": "s", "id": number, "role": "user", "created_at": "2024-03-01", "content": "same"}
        for number in (2, 1, 3)
    ]
    file = tmp_path / "chats.jsonl"
    file.write_text("\n".join(map(json.dumps, rows)))
    command("import_chats", file)
    archive()

    assert command("import_chats", file)["unchanged"] == 3
    assert counts(command("archive")) == (0, 0)
    assert [line["source_id"] for line in command("history", "--user", "ann")] == ["2", "1", "3"]


def test_a_log_entry_that_is_sent_again_after_it_was_archived_is_kept_once(user, no_stay):
    (message,) = say(user, "once")
    archive()
    say(user, "once", event_id=message.event_id)

    assert contents(user) == ["once"]
    assert archive().removed == 1
    assert len(archived_lines()) == 1


def test_the_archive_expires_at_its_age_but_not_while_sql_would_refill_it(user, settings):
    settings.CREWKEEP_ARCHIVE_RETENTION_DAYS = 30
    say(user, "old", at=timezone.now() - 32 * DAY)
    say(user, "young", at=timezone.now() - 29 * DAY)

    assert archive().expired == 0
    age(90)
    assert archive().expired == 1
    assert contents(user) == [line["content"] for line in archived_lines()] == ["young"]
    assert Summary.objects.exists()


def test_a_huge_age_means_never(user, settings):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_ARCHIVE_RETENTION_DAYS = 10**12
    say(user, "kept")

    assert (archive().removed, contents(user)) == (0, ["kept"])


def test_a_shutdown_stops_the_work_after_one_object(user, no_stay, monkeypatch):
    say(user, "one", "two", step=DAY)
    before = whole_history(user)
    monkeypatch.setattr("archive.cold.messages.stop_requested", lambda: True)

    assert archive().archived == 1
    assert whole_history(user) == before


def test_the_size_of_each_tier_is_known(user, no_stay):
    say(user, "one", "two")
    archive()
    say(user, "three")

    hot, warm, cold = tier_sizes()

    assert (hot.messages, warm.messages, cold.messages) == (0, 1, 2)
    assert cold.bytes == sum(stored.size for stored in storage.walk(""))
    assert warm.bytes > 0


@pytest.mark.django_db(transaction=True)
def test_archiving_and_erasure_do_not_overlap(command, user, settings, elsewhere):
    settings.CREWKEEP_ARCHIVE_WAIT_SECONDS = 0.3

    with elsewhere(archive_lock):
        with pytest.raises(Busy):
            archive()
        with pytest.raises(CommandError, match="Another `archive` is running"):
            command("erase_user", "alice", "--yes")
