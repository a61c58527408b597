"""What is forgotten stays forgotten through a crash, an outage and the restore of an older backup."""

import gzip
from datetime import timedelta

import pytest
from django.utils import timezone

from archive.archiving import archive
from archive.backups.recovery import restore_backup
from archive.backups.store import backup
from archive.cold.decision import NOTE
from archive.cold.messages import restore
from archive.forgetting import steps
from archive.models import Forgetting
from archive.pruning import prune
from memory import storage
from memory.blocks import append_block, read_blocks
from memory.errors import NotFound, Unavailable
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.job import kept
from memory.jobs.worker import drain
from memory.users import find_user, get_user
from pipelines.reminders.delivery import deliver_reminders
from pipelines.reminders.schedule import cancel_reminder, set_reminder
from tests.support.archives import contents, places_with, say, stored_keys
from tests.support.assistant import HOTEL, LEAVE
from tests.support.chat_server import ToolCall
from tests.support.crashes import Killed
from tests.support.memories import active, recalled

pytestmark = pytest.mark.django_db(transaction=True)


def outside_backups(marker):
    return [place for place in places_with(marker) if "backups/" not in place]


@pytest.mark.slow
@pytest.mark.parametrize("finished", [True, False], ids=["after its job", "before its job"])
@pytest.mark.parametrize("days", [90, 0], ids=["copied", "moved"])
def test_a_restore_forgets_again(assistant, user, pregnant, settings, days, finished):
    append_block(user=user, label="profile", text="Vegetarian. The user is pregnant.")
    assistant.ask(user, "Leave?", ("As you are pregnant, 20 days.", LEAVE), report="md")
    assistant.ask(user, "Hotels?", ("Up to 300 dollars.", HOTEL))
    settings.CREWKEEP_CHAT_RETENTION_DAYS = settings.CREWKEEP_RUN_RETENTION_DAYS = days
    archive()
    key = backup().key
    forget(user=user, id=pregnant.pk)
    drain() if finished else kept.clear()

    restore_backup(key=key)
    restore(first=timezone.localdate(), last=timezone.localdate())

    assert outside_backups("pregnant") == []
    assert contents(user) == ["Leave?", NOTE, "Hotels?", "Up to 300 dollars [1]."]
    assert [block.text for block in read_blocks(user=user)] == ["Vegetarian."]
    assert "Up to 300" not in assistant.everything_a_model_gets(user, "hotels 300 dollars")


def test_the_ledger_holds_no_words_and_spares_what_is_said_again_later(user):
    append_block(user=user, label="zebra", text="I keep a zebra.")
    forget(user=user, id=remember(user=user, text="I keep a zebra").pk)
    drain()
    assert not any(b"zebra" in gzip.decompress(storage.read(key)) for key in stored_keys("forgettings/"))

    remember(user=user, text="I keep a zebra")
    restore_backup(key=backup().key)
    assert active(user) == ["I keep a zebra"]


@pytest.mark.slow
def test_a_forget_made_while_storage_was_down_outlives_a_restore(user, faulty_s3):
    fact = remember(user=user, text="I keep a zebra")
    key = backup().key
    faulty_s3.break_from(0, "fail")
    forget(user=user, id=fact.pk)
    kept.clear()
    faulty_s3.heal()

    restore_backup(key=key)

    assert active(user) == []


def test_nothing_is_forgotten_by_halves_when_the_archive_is_needed_and_down(user, faulty_s3, no_stay):
    say(user, "I keep a zebra.")
    archive()
    fact = remember(user=user, text="I keep a zebra")
    faulty_s3.break_from(0, "fail")

    with pytest.raises(Unavailable):
        forget(user=user, id=fact.pk)
    assert active(user) == ["I keep a zebra"]


def test_a_damaged_object_keeps_nobody_from_forgetting_and_fails_the_job(user, no_stay):
    say(user, "Something old.")
    archive()
    storage.write(stored_keys("chat-archive/")[0], b"damaged")

    forget(user=user, id=remember(user=user, text="I keep a zebra").pk)

    assert active(user) == []
    assert "damaged" in drain()[0].error


def test_a_forget_that_was_killed_halfway_is_finished_by_the_next(user, monkeypatch):
    def die(user, decision):
        raise Killed

    say(user, "I keep a zebra.")
    fact = remember(user=user, text="I keep a zebra")
    with monkeypatch.context() as patch:
        patch.setattr(steps, "remove_reminders", die)  # The step after the facts have gone.
        with pytest.raises(Killed):
            forget(user=user, id=fact.pk)
    assert (active(user), contents(user)) == ([], ["I keep a zebra."])

    with pytest.raises(NotFound):
        forget(user=user, id=fact.pk)

    assert (contents(user), Forgetting.objects.get().applied) == ([], True)


@pytest.mark.slow
def test_a_later_file_goes_back_to_its_owner_who_can_forget_what_it_says(assistant, user, pregnant):
    key = backup().key
    report = assistant.ask(user, "Leave?", ("As you are pregnant, 20 days.", LEAVE), report="md").artifacts.get()

    assert restore_backup(key=key).returned_files == 1

    assert user.artifacts.get().key == report.key
    assert "As you are" not in assistant.everything_a_model_gets(user, "leave")
    forget(user=user, id=pregnant.pk)
    drain()
    assert outside_backups("pregnant") == []


@pytest.mark.slow
def test_an_archived_answer_whose_run_was_lost_in_a_restore_is_still_reached(assistant, user, pregnant):
    key = backup().key
    assistant.ask(user, "Leave?", ("As you are pregnant, 20 days.", LEAVE))
    archive()
    restore_backup(key=key)

    forget(user=user, id=pregnant.pk)

    assert (contents(user), recalled(user, "pregnant")) == (["Leave?", NOTE], [])


@pytest.mark.slow
def test_a_later_file_with_no_owner_is_deleted_once_no_backup_needs_it(assistant, settings):
    def later_files():
        return len(stored_keys("reports/")), len(stored_keys("policy-source/")) - 1

    first = backup()
    assistant.load("Article 1 Trains\nBook second class.", "trains.txt")
    assistant.ask(get_user("carol"), "Leave?", ("20 days.", LEAVE), report="md")
    second = backup()

    assert restore_backup(key=first.key).stray_files == 2
    restore_backup(key=second.key)
    assert storage.read(find_user("carol").artifacts.get().key)

    restore_backup(key=first.key)
    assert (prune().stray_files, later_files()) == (0, (1, 1))
    storage.delete(second.key)
    assert (prune().stray_files, later_files()) == (2, (0, 0))


@pytest.mark.slow
def test_a_delivered_reminder_whose_row_was_lost_in_a_restore_is_still_reached(assistant, user, pregnant):
    key = backup().key
    reminder = ToolCall("set_reminder", {"text": "Book the pregnancy scan", "in_minutes": 5})
    assistant.ask(user, "Remind me.", reminder, "Set.")
    user.reminders.update(due_at=timezone.now())
    deliver_reminders()
    archive()
    restore_backup(key=key)

    forget(user=user, id=pregnant.pk)
    drain()

    assert outside_backups("pregnancy") == []


@pytest.mark.slow
def test_a_reminder_that_was_cancelled_before_the_forgetting_does_not_come_back_with_a_backup(user):
    tomorrow = timezone.now() + timedelta(days=1)
    cancelled, _ = (set_reminder(user=user, text=text, due_at=tomorrow) for text in ("I keep a zebra.", "Buy milk."))
    key = backup().key
    cancel_reminder(user=user, reminder_id=cancelled.pk)
    forget(user=user, id=remember(user=user, text="I keep a zebra").pk)

    restore_backup(key=key)

    assert [reminder.text for reminder in user.reminders.all()] == ["Buy milk."]
