"""Whatever stops the archive, and wherever, history stays whole and the next run finishes the work."""

from contextlib import suppress
from datetime import timedelta
from itertools import count

import pytest
from django.utils import timezone

from archive.archiving import archive
from archive.cold.journals import whole_trace
from archive.cold.reconciliation import verify
from archive.models import Segment
from memory import storage
from memory.errors import Unavailable
from memory.models import Message
from memory.users import get_user
from pipelines.models import Call, Run
from tests.support.archives import archived_lines, say, stored_keys, whole_history
from tests.support.crashes import Killed, killed_at_write

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("no_stay")]


class Scene:
    """A new user with two objects' worth of chats and a finished run."""

    names = count()

    def __init__(self):
        self.user = get_user(f"user-{next(self.names)}")
        self.run = Run.objects.create(user=self.user, crew="c", status="succeeded", finished_at=timezone.now())
        Call.objects.create(run=self.run, kind="model", name="m", request={"b": 1, "a": 2}, result="answer")
        say(self.user, "one", "two", "three", step=timedelta(hours=10))
        self.original = self.state()

    def state(self):
        return whole_history(self.user), whole_trace(self.run)

    def check_and_finish(self):
        assert self.state() == self.original
        archive()
        assert self.state() == self.original
        assert not Message.objects.exists()
        assert not Call.objects.exists()
        assert sorted(line["content"] for line in archived_lines()) == ["one", "three", "two"]
        assert len(archived_lines("journal-archive/")) == 1
        assert verify().problems == ()
        for key in stored_keys():
            storage.delete(key)
        Segment.objects.all().delete()


@pytest.mark.slow
def test_a_crash_at_each_write_to_the_database():
    for number in count():
        scene = Scene()
        try:
            with killed_at_write(number):
                archive()
            break
        except Killed:
            scene.check_and_finish()
    assert number > 20


@pytest.mark.parametrize(
    "fault", ["damage", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in ("lose reply", "fail", "hang"))]
)
def test_a_fault_of_s3_at_each_request(faulty_s3, settings, fault):
    if fault == "hang":
        settings.CREWKEEP_S3_TIMEOUT_SECONDS = 1
        settings.STORAGES = dict(settings.STORAGES)
    for number in count():
        scene = Scene()
        hit = faulty_s3.break_from(number, fault)
        with suppress(Unavailable):
            archive()
        faulty_s3.heal()
        scene.check_and_finish()
        if not hit:
            break
    assert number > 10


@pytest.mark.slow
def test_a_write_that_hangs_times_out_with_its_cause_and_removes_nothing(faulty_s3, settings):
    settings.CREWKEEP_S3_TIMEOUT_SECONDS = 0.5
    settings.STORAGES = dict(settings.STORAGES)
    scene = Scene()
    faulty_s3.choose = lambda method, path: "hang" if method == "PUT" else None

    with pytest.raises(Unavailable, match="timed out"):
        archive()

    assert Message.objects.count() == 3
    faulty_s3.heal()
    settings.CREWKEEP_S3_TIMEOUT_SECONDS = 15
    settings.STORAGES = dict(settings.STORAGES)
    scene.check_and_finish()


@pytest.mark.parametrize("harm", [storage.delete, lambda key: storage.write(key, b"rotten")])
def test_a_copy_that_went_bad_while_sql_had_its_messages_is_written_again(settings, harm):
    scene = Scene()
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 90
    archive()
    harm(stored_keys("chat-archive/")[0])
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0

    assert archive().removed == 1
    scene.check_and_finish()


def test_a_bad_object_that_sql_cannot_replace_keeps_its_rows_and_holds_up_no_other(user, settings):
    say(user, "left long ago", "still here")
    Message.objects.filter(content="left long ago").update(stored_at=timezone.now() - timedelta(days=100))
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 90
    archive()
    storage.write(stored_keys()[0], b"rotten")
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    say(user, "sound", session="other")

    with pytest.raises(Unavailable, match="is damaged"):
        archive()

    assert Message.objects.get().content == "still here"
