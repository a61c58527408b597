from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from memory import storage
from memory.jobs.job import Status
from memory.jobs.locks import exclusive
from memory.jobs.worker import drain
from project.models import HealthSample, MaintenanceRun
from project.schedule.maintenance import prune
from project.schedule.routines import ROUTINES, find_routine, install_defaults
from project.tasks import fire
from tests.support.archives import say, stored_keys

pytestmark = pytest.mark.django_db


def test_every_default_is_scheduled_and_its_stale_ticks_expire():
    install_defaults()

    assert {entry.task for entry in PeriodicTask.objects.all()} == {
        routine.task for routine in ROUTINES if routine.when
    }
    assert not PeriodicTask.objects.filter(expire_seconds=None).exists()


def test_defaults_never_overwrite_an_operators_edit():
    install_defaults()
    PeriodicTask.objects.filter(task="crewkeep.backup").update(name="Nightly", enabled=False)
    PeriodicTask.objects.filter(task="crewkeep.distill").delete()

    install_defaults()

    assert list(PeriodicTask.objects.filter(task="crewkeep.backup").values_list("name", "enabled")) == [
        ("Nightly", False)
    ]
    assert not PeriodicTask.objects.filter(task="crewkeep.distill").exists()


def test_a_long_job_does_not_overlap_itself_and_leaves_a_record():
    for _ in range(2):
        fire(find_routine("summarise"))
    drain()

    assert list(MaintenanceRun.objects.values_list("status", "report")) == [
        (Status.SUCCEEDED, {"summarised": 0, "remaining": 0})
    ]


@pytest.mark.django_db(transaction=True)
def test_a_tick_is_dropped_while_the_last_one_runs():
    def tick():
        fire(find_routine("check_health"))
        connection.close()

    with ThreadPoolExecutor(1) as worker:
        with exclusive("check_health"):
            worker.submit(tick).result()
        assert HealthSample.objects.count() == 0
        worker.submit(tick).result()
        assert HealthSample.objects.count() == 1


def test_the_command_runs_a_job_and_lists_its_record(command):
    (ran,) = command("maintain", "summarise")

    assert ran["status"] == "succeeded"
    assert ran in command("maintain")


@pytest.mark.parametrize("status", [Status.QUEUED, Status.RUNNING])
def test_the_command_takes_over_a_job_that_nobody_is_working_on(command, status):
    MaintenanceRun.objects.create(
        name="summarise", status=status, lease_expires_at=timezone.now() - timedelta(minutes=1)
    )

    command("maintain", "summarise")

    assert MaintenanceRun.objects.get().status == Status.SUCCEEDED


def test_verifying_fails_as_a_job_when_an_object_is_missing(command, user):
    say(user, "hello")
    command("maintain", "archive")
    storage.delete(stored_keys()[0])

    with pytest.raises(CommandError, match="with a problem: 1"):
        command("maintain", "verify_archive")


@pytest.mark.django_db(transaction=True)
def test_pruning_keeps_recent_samples_and_each_jobs_last_record():
    old = timezone.now() - timedelta(days=31)
    HealthSample.objects.bulk_create(HealthSample(ok=True, checks=[], created_at=at) for at in (old, timezone.now()))
    _, latest = [
        MaintenanceRun.objects.create(name="backup", status=Status.SUCCEEDED, created_at=at, finished_at=at)
        for at in (old - timedelta(days=1), old)
    ]

    report = prune()

    assert (report["health_samples"], HealthSample.objects.count()) == (1, 1)
    assert list(MaintenanceRun.objects.all()) == [latest]
