"""A check says nothing that is not so."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils import timezone

from memory.jobs.job import Status
from memory.jobs.locks import file_lock
from memory.jobs.processes import running
from project.health.report import check_health
from project.models import MaintenanceRun

# The checks run on threads, which see only what is committed.
pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def patience(settings):
    """On a busy machine, a slow check must not become a finding."""
    settings.CREWKEEP_HEALTH_TIMEOUT_SECONDS = 120


def findings():
    return {check.name: check.detail for check in check_health().checks if not check.ok}


def test_a_failed_check_of_the_archive_is_named_until_one_succeeds_with_or_without_a_server():
    def record(status):
        MaintenanceRun.objects.create(
            name="verify_archive", status=status, error="It broke.", finished_at=timezone.now()
        )

    record(Status.FAILED), record(Status.CANCELLED)
    assert findings() == {"scheduled_jobs": "The job verify_archive failed: It broke."}
    with file_lock("serve"):
        assert list(findings()) == ["scheduled_jobs"]

    record(Status.SUCCEEDED)
    assert findings() == {}


def test_probes_at_the_same_moment_do_not_take_each_other_for_a_server():
    with ThreadPoolExecutor(4) as probes:
        assert set(probes.map(lambda _: running(), range(400))) == {frozenset()}


def test_a_nearly_full_disk_is_named(monkeypatch):
    monkeypatch.setattr("project.health.probes.LEAST_FREE_MB", 10**12)

    assert "MB free" in findings()["disk"]


def test_when_nothing_can_be_written_the_command_still_names_the_failing_checks(crewkeep):
    # Like a full disk, this limit lets a file be made and refuses its first byte.
    command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *crewkeep.program, "health", "--json"]
    env = crewkeep.env | {"CREWKEEP_HEALTH_TIMEOUT_SECONDS": "120"}

    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 1
    assert {"disk", "storage"} <= {check["name"] for check in json.loads(done.stdout)["checks"] if not check["ok"]}
