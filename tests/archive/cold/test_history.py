from datetime import UTC, date, datetime, timedelta

import pytest
from django.core.management import CommandError
from django.db import transaction
from django.test import override_settings
from hypothesis import HealthCheck, example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from archive.archiving import archive
from archive.cold.messages import restore
from archive.models import Segment
from memory import storage
from memory.models import Conversation, Message, Summary
from memory.recall import recall
from tests.support.archives import MARCH, archived_lines, contents, say, stored_keys, whole_history

DAY = timedelta(days=1)


@pytest.mark.parametrize("filters", [[], ["--session", "trip"], ["--date", "2024-03-02"], ["--date", "2024/3/9"]])
def test_history_is_the_same_before_and_after_archiving(command, user, other_user, no_stay, filters):
    say(user, "a", "b", "c", session="trip", step=DAY)
    say(user, "d", "e", session="pay", at=MARCH + DAY)
    say(other_user, "not hers", session="trip")
    before = command("history", "--user", "alice", *filters)

    archive()

    assert command("history", "--user", "alice", *filters) == before
    assert "not hers" not in str(before)


def test_a_day_is_one_of_the_installation_s_time_zone(user, settings, no_stay):
    settings.TIME_ZONE = "Asia/Shanghai"
    say(user, "late on the 1st", "early on the 2nd", at=MARCH.replace(hour=15), step=timedelta(hours=2))
    archive()

    assert contents(user, day=date(2024, 3, 2)) == ["early on the 2nd"]
    assert restore(first=date(2024, 3, 2), last=date(2024, 3, 2)).restored == 1


@pytest.mark.slow
def test_history_needs_no_storage_while_sql_has_it_all(user, faulty_s3):
    say(user, "recent")
    archive()
    faulty_s3.break_from(0, "fail")

    assert contents(user) == ["recent"]


def test_history_names_a_damaged_object_and_does_not_pass_over_it(command, user, no_stay):
    say(user, "one")
    archive()
    (key,) = stored_keys()
    storage.write(key, b"damaged")

    with pytest.raises(CommandError, match=f"{key} is damaged"):
        command("history", "--user", "alice")


def test_text_stays_text_on_the_terminal(command, user, no_stay):
    say(user, "[bold]x[/bold]\x1b[2J")
    archive()

    assert "user: [bold]x[/bold][2J" in command("history", "--user", "alice", json=False)


def test_restore_brings_back_a_range_for_a_full_stay_and_is_safe_to_repeat(command, user, other_user):
    say(user, "before", "the locker code", "after", step=DAY)
    say(other_user, "his", at=MARCH + DAY)
    with override_settings(CREWKEEP_CHAT_RETENTION_DAYS=0):
        archive()
    before, keys = whole_history(user), stored_keys()
    arguments = ("restore", "--from", "2024-03-02", "--to", "2024-03-02", "--user", "alice")

    assert command(*arguments) == {"restored": 1, "unchanged": 0}
    assert command(*arguments) == {"restored": 0, "unchanged": 1}

    assert [hit.text for hit in recall(user=user, query="locker", kinds=["message"])].count("the locker code") == 1
    assert (archive().archived, Message.objects.count()) == (0, 1)
    assert (whole_history(user), stored_keys()) == (before, keys)


def test_restored_messages_are_not_folded_into_their_summary_again(user, no_stay):
    say(user, "I am moving to Chengdu in April.")
    archive()
    summary = Summary.objects.get()

    restore(first=MARCH.date(), last=MARCH.date())

    assert Conversation.objects.get().summary_due_at is None
    assert archive().removed == 1
    assert Summary.objects.get() == summary


def test_a_range_that_ends_before_it_starts_is_refused(command):
    with pytest.raises(CommandError, match="Swap the dates"):
        command("restore", "--from", "2024-03-02", "--to", "2024-03-01")


times = st.sampled_from([MARCH, MARCH.replace(hour=0), MARCH - timedelta(hours=9, microseconds=1)]) | st.datetimes(
    datetime(900, 1, 1),  # noqa: DTZ001
    datetime(9000, 1, 1),  # noqa: DTZ001
    timezones=st.just(UTC),
)
texts = st.text(max_size=12) | st.sampled_from(["a\nb\r\u2028\x85", "\x00\ud800", '"}\\'])
messages = st.tuples(st.integers(0, 1), st.sampled_from(["s", "会话/..", "S"]), texts, times, st.booleans())
steps = st.lists(st.lists(messages, max_size=6) | st.sampled_from(["copy", "move", "restore", "adopt"]), max_size=7)


@pytest.mark.slow
@hypothesis_settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(steps=steps, batch=st.integers(1, 4))
@example(
    steps=[[(0, "s", "first", MARCH, False)], "move", [(0, "s", "tied", MARCH, False)], "restore", "adopt"], batch=1
)
def test_any_mix_of_chats_archiving_and_restoring_keeps_each_message_once(user, other_user, settings, steps, batch):
    settings.CREWKEEP_ARCHIVE_BATCH_SIZE = batch
    users, said = [user, other_user], []
    with transaction.atomic():
        for step in [*steps, "move"]:
            if isinstance(step, list):
                for who, session, text, at, is_trace in step:
                    said += say(users[who], text, session=session, at=at, is_trace=is_trace)
            else:
                take(step)
            expected = sorted(said, key=lambda message: (message.user_id, message.created_at))
            assert [(row[2], row[6], row[7]) for row in whole_history(*users)] == [
                (message.event_id, message.content, message.created_at) for message in expected
            ]
        assert not Message.objects.exists()
        assert len(archived_lines("")) == len(said)
        transaction.set_rollback(True)
    for key in stored_keys():
        storage.delete(key)


def take(step):
    if step == "restore":
        restore(first=date.min, last=date.max)
        return
    if step == "adopt":
        Segment.objects.all().delete()
    days = 0 if step == "move" else 90
    with override_settings(CREWKEEP_CHAT_RETENTION_DAYS=days, CREWKEEP_RUN_RETENTION_DAYS=days):
        archive()
