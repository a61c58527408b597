import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from memory import jobs
from memory.errors import Unavailable, Unreachable
from memory.jobs.job import Status, cancel, enqueue, leave_for_server, publish, requeue
from memory.jobs.lease import LeaseLost, claim
from memory.jobs.locks import Busy, exclusive
from memory.jobs.sweeper import sweep
from memory.jobs.worker import drain, work
from project.models import MaintenanceRun

pytestmark = pytest.mark.django_db


@pytest.fixture
def job():
    return MaintenanceRun.objects.create(name="example")


@pytest.fixture
def performer(monkeypatch):
    """Make a function the work of MaintenanceRuns."""

    def use(function):
        monkeypatch.setattr("project.schedule.maintenance.perform", function)

    return use


def stored(job):
    return job.row().get()


def expire(job):
    job.row().update(lease_expires_at=timezone.now() - timedelta(seconds=1))


def on_own_connection(function):
    def call(*arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()

    return call


@pytest.mark.django_db(transaction=True)
def test_of_workers_that_race_for_a_job_one_gets_it(job):
    copies, together = [stored(job) for _ in range(6)], threading.Barrier(6)

    def race(copy):
        together.wait()
        return claim(copy)

    with ThreadPoolExecutor(6) as pool:
        leases = list(pool.map(on_own_connection(race), copies))

    assert sum(lease is not None for lease in leases) == 1
    assert stored(job).attempt == 1


def test_a_worker_that_lost_its_lease_changes_nothing(job):
    old = claim(job)
    expire(job)
    sweep()
    new = claim(stored(job))

    with pytest.raises(LeaseLost), old.guard():
        MaintenanceRun.objects.create(name="late write")
    with pytest.raises(LeaseLost):
        old.finish(report={"by": "old"})
    new.finish(report={"by": "new"})

    assert [maintenance_run.report for maintenance_run in MaintenanceRun.objects.all()] == [{"by": "new"}]


def test_a_live_lease_is_left_alone(job):
    claim(job)

    assert sweep().stalled == 0
    assert claim(stored(job)) is None


def test_a_job_that_keeps_losing_its_worker_fails_with_the_reason(job):
    for _ in range(3):
        assert claim(stored(job))
        expire(job)
        sweep()

    assert stored(job).status == Status.FAILED
    assert "stopped 3 times" in stored(job).error


def test_handing_back_does_not_use_up_attempts(job):
    for _ in range(5):
        claim(stored(job)).hand_back()

    assert (stored(job).status, stored(job).losses) == (Status.QUEUED, 0)


def test_a_job_handed_back_with_a_delay_waits_for_it(job):
    claim(job).hand_back(delay=60)

    assert claim(stored(job)) is None


@pytest.mark.django_db(transaction=True)
def test_the_heartbeat_keeps_a_slow_job_past_its_lease(job, performer, settings):
    settings.CREWKEEP_LEASE_SECONDS = 2
    performer(lambda lease: (time.sleep(2.5), sweep()))

    work(MaintenanceRun, job.pk)

    assert (stored(job).status, stored(job).losses) == (Status.SUCCEEDED, 0)


def test_a_cancelled_job_is_not_finished_or_revived(job, performer):
    performer(lambda lease: cancel(stored(job)))

    assert work(MaintenanceRun, job.pk)
    assert not work(MaintenanceRun, job.pk)
    assert stored(job).status == Status.CANCELLED


def raising(error):
    def perform(lease):
        raise error

    return perform


def test_a_failure_is_stored_and_can_be_retried(job, performer):
    performer(raising(Unavailable("The server is down.")))
    assert jobs.wait_for(job).error == "The server is down."

    performer(lambda lease: None)
    requeue(job)

    assert drain() == []
    assert (stored(job).status, stored(job).error) == (Status.SUCCEEDED, "")


def test_a_worker_waits_for_an_unreachable_server_and_in_the_end_gives_up(job, performer, with_redis):
    performer(raising(Unreachable("S3 cannot be reached.")))

    statuses = []
    for _ in range(6):
        work(MaintenanceRun, job.pk)
        statuses.append(stored(job).status)
        assert not work(MaintenanceRun, job.pk)
        job.row().update(due_at=None)

    assert statuses == [Status.QUEUED] * 5 + [Status.FAILED]
    assert stored(job).error == "S3 cannot be reached."


def test_a_worker_waits_for_room_on_a_full_disk(job, performer, with_redis):
    performer(raising(OSError(errno.ENOSPC, "No space left on device")))

    work(MaintenanceRun, job.pk)

    assert (stored(job).status, stored(job).postponements) == (Status.QUEUED, 1)


def test_a_command_in_the_foreground_reports_an_unreachable_server_at_once(job, performer):
    performer(raising(Unreachable("S3 cannot be reached.")))

    assert (jobs.wait_for(job).status, job.attempt) == (Status.FAILED, 1)


def test_an_unexpected_error_is_logged_without_its_text(job, performer, caplog):
    private = "my locker is 4417"
    performer(raising(KeyError(private)))

    assert private in jobs.wait_for(job).error
    assert "KeyError" in caplog.text
    assert private not in caplog.text


def test_a_database_outage_leaves_the_job_to_the_sweeper(job, performer):
    performer(raising(OperationalError("connection lost")))

    with pytest.raises(OperationalError):
        work(MaintenanceRun, job.pk)

    assert stored(job).status == Status.RUNNING


def test_a_waiting_command_resumes_a_job_whose_lease_ran_out(job, performer):
    performer(lambda lease: None)
    claim(job)
    expire(job)

    assert (jobs.wait_for(job).status, job.attempt) == (Status.SUCCEEDED, 2)


@pytest.mark.django_db(transaction=True)
def test_a_command_says_why_it_waits_for_the_lease_of_a_dead_process(job, performer, settings, caplog):
    settings.CREWKEEP_LEASE_SECONDS = 1
    performer(lambda lease: None)
    claim(job)

    assert jobs.wait_for(job).status == Status.SUCCEEDED
    assert "goes on here within 1 s" in caplog.text


def test_a_job_left_for_the_server_is_not_done_by_the_command(job):
    enqueue(job)
    leave_for_server(job)
    drain()

    assert stored(job).status == Status.QUEUED


def test_a_job_whose_message_was_lost_is_published_again_once(job, with_redis):
    assert sweep().published == 0
    job.row().update(published_at=timezone.now() - timedelta(minutes=1))

    assert [sweep().published, sweep().published] == [1, 0]


def test_a_job_that_waits_in_a_backlog_is_not_published_again(job, with_redis):
    publish(job)
    job.row().update(published_at=timezone.now() - timedelta(minutes=1))

    assert sweep().published == 0


@pytest.mark.django_db(transaction=True)
def test_a_lock_shuts_out_others_until_it_is_released():
    @on_own_connection
    def try_lock(name):
        with exclusive(name):
            return True

    with ThreadPoolExecutor(1) as other:
        with exclusive("backup"):
            assert other.submit(try_lock, "prune").result()
            with pytest.raises(Busy):
                other.submit(try_lock, "backup").result()
        assert other.submit(try_lock, "backup").result()
