"""Prometheus metrics. They are read from SQL at each scrape, so they cover every process."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Count, Max
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from memory.chats.stream import backlog
from memory.jobs import Status, job_models
from pipelines.models import CrewUsage
from project.health.probes import oldest_queued_run
from project.health.report import recent_report
from project.models import Chore


class CrewkeepCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        results = {check.name: check.ok for check in recent_report().checks}
        yield gauge("check_ok", "1 when the health check passes.", ["check"], list(results.items()))
        if results.get("redis"):
            log = backlog()
            yield gauge("unflushed_log_entries", "Chat log entries waiting in Redis.", [], [(log.entries,)])
            yield gauge("oldest_log_entry_seconds", "The age of the oldest of them.", [], [(age(log.oldest),)])
        if results.get("migrations"):
            yield from job_metrics()
            yield from usage_metrics()


def job_metrics() -> Iterator[Metric]:
    counts = [
        (model._meta.label_lower, *row)
        for model in job_models()
        for row in model._base_manager.order_by().values_list("status").annotate(Count("pk"))
    ]
    yield gauge("jobs", "Jobs in the database.", ["kind", "status"], counts)
    yield gauge("oldest_queued_run_seconds", "The longest wait for a worker.", [], [(age(oldest_queued_run()),)])
    successes = Chore.objects.filter(status=Status.SUCCEEDED).values_list("name").annotate(Max("finished_at"))
    times = [(name, finished.timestamp()) for name, finished in successes]
    yield gauge("maintenance_success_timestamp_seconds", "When the job last succeeded.", ["name"], times)


def usage_metrics() -> Iterator[Metric]:
    totals = CrewUsage.objects.all()
    for field in CrewUsage.COUNTS:
        counter = CounterMetricFamily(f"crewkeep_{field}", f"The {field.replace('_', ' ')} of runs.", labels=["crew"])
        for row in totals:
            counter.add_metric([row.crew], getattr(row, field))
        yield counter


def gauge(name: str, meaning: str, labels: list[str], rows: list[tuple]) -> Metric:
    """Each row holds the label values and then the figure."""
    metric = GaugeMetricFamily(f"crewkeep_{name}", meaning, labels=labels)
    for *values, figure in rows:
        metric.add_metric(values, figure)
    return metric


def age(since: datetime | None) -> float:
    return (timezone.now() - since).total_seconds() if since else 0
