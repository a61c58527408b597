import errno
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.db import OperationalError
from django.utils import timezone
from django_celery_beat.models import PeriodicTask
from prometheus_client.parser import text_string_to_metric_families

from memory.jobs.job import Status
from memory.jobs.locks import file_lock
from memory.models import Embedding
from pipelines.models import CrewUsage, Event, Run
from project.accounts import issue_token, revoke_tokens
from project.health.alerts import Watchdog, scheduled_round
from project.health.report import check_health, recent_report
from project.models import HealthSample, MaintenanceRun, Token
from project.schedule.routines import install_defaults
from tests.support.processes import free_port
from tests.support.webhook import Webhook

# The checks run on threads, which see only what is committed.
pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def no_shared_report():
    recent_report.report = None


@pytest.fixture
def webhook(settings):
    with Webhook() as hook:
        settings.CREWKEEP_ALERT_WEBHOOK_URL = hook.url
        yield hook


@pytest.fixture
def old_run(user):
    return Run.objects.create(user=user, crew="example", created_at=timezone.now() - timedelta(hours=1))


def findings():
    return {check.name: check.detail for check in check_health().checks if not check.ok}


def test_a_new_embedded_installation_is_healthy(command):
    report = command("health")

    assert report["ok"]
    assert {"database", "storage", "workers", "beat", "migrations"} <= {check["name"] for check in report["checks"]}


def test_a_run_that_waits_too_long_is_found_but_not_one_just_approved(old_run):
    assert list(findings()) == ["queued_runs"]

    old_run.note("approved")

    assert findings() == {}


def test_a_hung_server_is_named_when_its_check_times_out(with_s3, settings):
    settings.CREWKEEP_HEALTH_TIMEOUT_SECONDS = 1
    with_s3.freeze()

    assert findings()["storage"] == "No answer within 1 s."
    with_s3.start()


def test_redis_being_down_is_one_finding(with_redis):
    with_redis.stop()

    assert list(findings()) == ["redis"]


def test_overdue_and_failed_jobs_are_named_while_a_server_runs():
    install_defaults()
    with file_lock("serve"):
        assert findings() == {}
        PeriodicTask.objects.filter(task="crewkeep.backup").update(date_changed=timezone.now() - timedelta(days=2))
        MaintenanceRun.objects.create(name="prune", status=Status.FAILED, error="No space.", finished_at=timezone.now())

        finding = findings()["scheduled_jobs"]

    assert "backup is overdue" in finding
    assert "prune failed: No space." in finding


@pytest.mark.slow
def test_memories_embedded_by_another_model_are_named_until_the_schedule_embeds_them(command, user, with_embedder):
    command("remember", "Sits by the window", "--user", "alice")
    Embedding.objects.update(embedder="onnx:older")
    assert "changed from onnx:older" in findings()["embedder"]

    command("maintain", "embed_memories")

    assert findings() == {}


@pytest.mark.slow
def test_a_failed_backup_is_named_while_chroma_is_down(settings):
    settings.CREWKEEP_CHROMA_URL = f"http://127.0.0.1:{free_port()}"
    install_defaults()
    for name in ("backup", "check_index"):
        MaintenanceRun.objects.create(name=name, status=Status.FAILED, error="It broke.", finished_at=timezone.now())

    with file_lock("serve"):
        found = findings()

    assert list(found) == ["chroma", "scheduled_jobs"]
    assert found["scheduled_jobs"] == "The job backup failed: It broke."


def test_each_change_is_one_alert_by_mail_and_webhook(old_run, webhook, settings, mailoutbox):
    settings.CREWKEEP_ALERT_EMAILS = ["ops@example.org"]

    scheduled_round(), scheduled_round()
    old_run.delete()
    scheduled_round(), scheduled_round()

    assert webhook.alerts == [("queued_runs", "failing"), ("queued_runs", "recovered")]
    assert [mail.subject for mail in mailoutbox] == [
        "Crewkeep: queued_runs is failing",
        "Crewkeep: queued_runs has recovered",
    ]


def test_a_fault_that_is_gone_at_a_second_look_raises_no_alert(webhook, monkeypatch):
    problems = iter(["The database stopped in mid-round.", None])
    monkeypatch.setattr("project.health.probes.index_problem", lambda: next(problems))

    assert scheduled_round().ok
    assert webhook.alerts == []


def test_an_alert_that_reached_nobody_is_sent_again(old_run, webhook):
    webhook.status = 500
    scheduled_round()
    webhook.status = 200
    scheduled_round()

    assert webhook.alerts == [("queued_runs", "failing")]


@pytest.mark.slow
def test_a_full_disk_is_one_alert_although_no_sample_can_be_stored(webhook, monkeypatch, settings):
    settings.CREWKEEP_HEALTH_TIMEOUT_SECONDS = 120
    scheduled_round()
    with monkeypatch.context() as full:
        full.setattr("project.health.probes.LEAST_FREE_MB", 10**12)
        full.setattr(HealthSample, "save", Mock(side_effect=OperationalError("database or disk is full")))
        for _ in range(3):
            with pytest.raises(OperationalError):
                scheduled_round()

    scheduled_round(), scheduled_round()

    assert webhook.alerts == [("disk", "failing"), ("disk", "recovered")]


def test_the_watchdog_alerts_once_on_a_full_disk_and_saves_that_when_it_can(webhook, with_redis, monkeypatch, settings):
    settings.CREWKEEP_HEALTH_TIMEOUT_SECONDS = 120
    watchdog, no_space = Watchdog(), Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    with_redis.stop()
    with monkeypatch.context() as full:
        full.setattr("pathlib.Path.write_text", no_space)
        full.setattr("project.health.alerts.FileLock", no_space)
        watchdog.look(), watchdog.look()
    assert webhook.alerts == [("redis", "failing")]

    watchdog.look()
    restarted = Watchdog()
    restarted.look()

    assert webhook.alerts == [("redis", "failing")]


def test_a_recovered_run_is_told_once(user, webhook):
    run = Run.objects.create(user=user, crew="example")
    Event.objects.create(run=run, kind="recovered", attempt=1, created_at=timezone.now() - timedelta(seconds=5))

    scheduled_round(), scheduled_round()

    assert webhook.alerts == [("runs", "resumed")]
    assert str(run.pk) in webhook.received[0]["detail"]


def test_healthz_gives_detail_only_to_operators(client, old_run, user, admin_user):
    def get(**options):
        response = client.get("/healthz", **options)
        return response.status_code, list(response.json())

    assert get() == (503, ["ok"])
    assert get(headers={"Authorization": f"Bearer {issue_token(user=user)}"}) == (503, ["ok"])
    client.force_login(admin_user)
    assert get() == (503, ["ok", "checks"])


def test_metrics_need_a_valid_token(client, user, command):
    CrewUsage.add('a "crew"', {"prompt_tokens": 120})
    secret = command("token", "--user", "alice")["token"]
    headers = {"Authorization": f"Bearer {secret}"}

    families = text_string_to_metric_families(client.get("/metrics", headers=headers).text)
    samples = [(sample.name, sample.labels, sample.value) for family in families for sample in family.samples]

    assert ("crewkeep_prompt_tokens_total", {"crew": 'a "crew"'}, 120) in samples
    assert ("crewkeep_check_ok", {"check": "database"}, 1) in samples
    assert secret not in str(Token.objects.values().get())
    assert client.get("/metrics").status_code == 401
    revoke_tokens(Token.objects.all())
    assert client.get("/metrics", headers=headers).status_code == 401
