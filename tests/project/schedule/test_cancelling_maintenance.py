import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.utils import timezone

from archive.backups.store import TOOLS
from archive.models import Segment
from memory.errors import Conflict
from memory.jobs.job import Status, cancel
from memory.jobs.lease import claim
from memory.jobs.sweeper import sweep
from memory.jobs.worker import work
from memory.storage.folder import Folder
from project.models import MaintenanceRun
from project.schedule.maintenance import run_maintenance, start_maintenance
from tests.support.archives import say, stored_keys
from tests.support.processes import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def held_in(monkeypatch):
    """Do a maintenance run on another thread, which stays in its first call of a function until the block ends."""

    @contextmanager
    def hold(name, owner, function):
        inside, release = threading.Event(), threading.Event()
        original, calls = getattr(owner, function), []

        def slow(*arguments):
            calls.append(arguments)
            inside.set()
            release.wait(60)
            return original(*arguments)

        def do_it():
            work(MaintenanceRun, run.pk)
            connection.close()

        monkeypatch.setattr(owner, function, slow)
        run = start_maintenance(name)
        run.calls = calls
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(do_it)
            assert inside.wait(60)
            try:
                yield run
            finally:
                release.set()
            working.result()

    return hold


@pytest.fixture
def three_days_of_chat(user):
    say(user, "one", "two", "three", step=timedelta(days=1))


def expire(run):
    run.row().update(lease_expires_at=timezone.now() - timedelta(seconds=1))


def test_a_cancelled_job_stops_and_the_next_does_the_rest(held_in, three_days_of_chat):
    with held_in("archive", Folder, "put") as run:
        cancel(run)

    assert (len(run.calls), Segment.objects.live().count()) == (1, 0)
    assert run.row().get().status == Status.CANCELLED
    assert run_maintenance("archive").report["archived"] == 3


def test_a_backup_that_is_cancelled_during_its_dump_stores_nothing(held_in):
    with held_in("backup", TOOLS[connection.vendor], "dump") as run:
        cancel(run)

    assert stored_keys("backups/") == []


def test_a_cancelled_check_of_the_archive_reads_no_further(held_in, three_days_of_chat):
    run_maintenance("archive")

    with held_in("verify_archive", Folder, "fetch") as run:
        cancel(run)

    assert len(run.calls) == 1


def test_a_job_whose_worker_lost_its_lease_changes_nothing_more(held_in, three_days_of_chat):
    with held_in("archive", Folder, "put") as run:
        expire(run)
        sweep()

    assert (len(run.calls), Segment.objects.live().count()) == (1, 0)


def test_no_second_job_starts_until_a_cancelled_one_has_stopped(held_in, three_days_of_chat, settings):
    settings.CREWKEEP_LEASE_SECONDS = 4

    with held_in("archive", Folder, "put") as run:
        cancel(run)
        cancelled = run.row().get()
        wait_until(lambda: run.row().get().lease_expires_at > cancelled.lease_expires_at, seconds=10)
        with pytest.raises(Conflict, match="still stopping"):
            start_maintenance("archive")
        assert MaintenanceRun.objects.count() == 1

    assert start_maintenance("archive").status == Status.QUEUED


def test_a_cancelled_job_whose_worker_died_holds_up_the_next_for_one_lease_only():
    run = claim(start_maintenance("archive")).job
    cancel(run)
    with pytest.raises(Conflict, match="still stopping"):
        start_maintenance("archive")

    expire(run)

    assert start_maintenance("archive").status == Status.QUEUED


def test_the_command_fails_when_its_job_is_cancelled(command, monkeypatch):
    monkeypatch.setattr("project.schedule.maintenance.prune", lambda: cancel(MaintenanceRun.objects.get()))

    with pytest.raises(CommandError, match="was cancelled"):
        command("maintain", "prune")
