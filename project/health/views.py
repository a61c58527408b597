"""The addresses that load balancers and Prometheus call."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

from django.contrib.auth.models import User
from django.db import Error
from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from memory.chats.entries import backlog
from memory.database import OUTAGES
from memory.jobs.job import Status, job_models
from pipelines.models import CrewUsage
from project.accounts import authenticate
from project.health.probes import oldest_queued_run
from project.health.report import recent_report
from project.models import MaintenanceRun, Token


@require_safe
@never_cache
def livez(request: HttpRequest) -> HttpResponse:
    """For a load balancer, which should not drop this process because another server is down."""
    return JsonResponse({"ok": True})


@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    report = recent_report()
    body = {"ok": report.ok}
    # While the database is down, nobody can prove who they are.
    with suppress(Error):
        token = _bearer_token(request)
        if (token and token.is_service) or _is_operator(token.user if token else request.user):
            body = asdict(report)
    return JsonResponse(body, status=200 if report.ok else 503)


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        token = _bearer_token(request)
    except OUTAGES:
        return HttpResponse("The database cannot be reached.\n", "text/plain", status=503)
    if token is None:
        advice = "Send a token from `crewkeep token` as `Authorization: Bearer TOKEN`.\n"
        return HttpResponse(advice, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(CrewkeepCollector()), CONTENT_TYPE_LATEST)


def _bearer_token(request: HttpRequest) -> Token | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return authenticate(secret.strip()) if scheme.lower() == "bearer" else None


def _is_operator(user: object) -> bool:
    return isinstance(user, User) and user.has_perm("project.view_healthsample")


class CrewkeepCollector(Collector):
    """The metrics are read from SQL at each scrape, so they cover every process."""

    def collect(self) -> Iterator[Metric]:
        results = {check.name: check.ok for check in recent_report().checks}
        yield _gauge("check_ok", "1 when the health check passes.", ["check"], list(results.items()))
        if results.get("redis"):
            log = backlog()
            yield _gauge("unflushed_log_entries", "Chat log entries waiting in Redis.", [], [(log.entries,)])
            yield _gauge("oldest_log_entry_seconds", "The age of the oldest of them.", [], [(_age(log.oldest),)])
        if results.get("migrations"):
            yield from _job_metrics()
            yield from usage_metrics()


def _job_metrics() -> Iterator[Metric]:
    counts = [
        (model._meta.label_lower, *row)
        for model in job_models()
        for row in model._base_manager.order_by().values_list("status").annotate(Count("pk"))
    ]
    yield _gauge("jobs", "Jobs in the database.", ["kind", "status"], counts)
    yield _gauge("oldest_queued_run_seconds", "The longest wait for a worker.", [], [(_age(oldest_queued_run()),)])
    successes = MaintenanceRun.objects.filter(status=Status.SUCCEEDED).values_list("name").annotate(Max("finished_at"))
    times = [(name, finished.timestamp()) for name, finished in successes]
    yield _gauge("maintenance_success_timestamp_seconds", "When the job last succeeded.", ["name"], times)


def usage_metrics() -> Iterator[Metric]:
    totals = CrewUsage.objects.all()
    for field in CrewUsage.COUNTS:
        counter = CounterMetricFamily(f"crewkeep_{field}", f"The {field.replace('_', ' ')} of runs.", labels=["crew"])
        for row in totals:
            counter.add_metric([row.crew], getattr(row, field))
        yield counter


def _gauge(name: str, meaning: str, labels: list[str], rows: list[tuple]) -> Metric:
    """Each row holds the label values and then the figure."""
    metric = GaugeMetricFamily(f"crewkeep_{name}", meaning, labels=labels)
    for *values, figure in rows:
        metric.add_metric(values, figure)
    return metric


def _age(since: datetime | None) -> float:
    return (timezone.now() - since).total_seconds() if since else 0


urlpatterns = [
    path("livez", livez, name="livez"),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
]
