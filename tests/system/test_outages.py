import httpx
import pytest

from tests.support.processes import wait_until
from tests.support.webhook import Webhook

# Beat's round runs each minute. Here it runs every two seconds, and the lease is short to match.
QUICK_ROUNDS = """
from django_celery_beat.models import IntervalSchedule, PeriodicTask
quick = IntervalSchedule.objects.create(every=2, period="seconds")
PeriodicTask.objects.filter(task="crewkeep.check_health").update(interval=quick)
"""


@pytest.mark.parametrize(
    "parts", ["redis storage workers", pytest.param("database chroma beat", marks=pytest.mark.exhaustive)]
)
def test_each_outage_is_named_with_one_alert_and_one_more_on_recovery(
    distributed, postgres_server, redis_server, chroma_server, s3_server, parts
):
    with Webhook() as webhook:
        distributed.env |= {
            "CREWKEEP_ALERT_WEBHOOK_URL": webhook.url,
            "CREWKEEP_LEASE_SECONDS": "6",
            # A busy machine must not look like a server that hangs.
            "CREWKEEP_HEALTH_TIMEOUT_SECONDS": "60",
        }
        distributed.python(QUICK_ROUNDS)
        worker = distributed.start("worker", "--concurrency", 1).wait_for_output(" ready.", count=3)
        beat = distributed.start("beat").wait_for_output("Beat ready.")
        healthz = f"{distributed.serve().url}/healthz"
        outages = {
            "database": (postgres_server.stop, postgres_server.start),
            "redis": (redis_server.stop, redis_server.start),
            "chroma": (chroma_server.kill, chroma_server.start),
            "storage": (s3_server.kill, s3_server.start),
            "beat": (beat.freeze, beat.thaw),
            "workers": (worker.freeze, worker.thaw),
        }
        for name in parts.split():
            begin, end = outages[name]
            wait_until(lambda: httpx.get(healthz, timeout=60).is_success, what="good health")
            begin()
            wait_until(lambda name=name: (name, "failing") in webhook.alerts, what=f"an alert on {name}")
            report = distributed.json("health", check=False)
            assert [check["name"] for check in report["checks"] if not check["ok"]] == [name]
            end()
            wait_until(lambda name=name: (name, "recovered") in webhook.alerts, what=f"the recovery of {name}")

    assert webhook.alerts == [(name, event) for name in parts.split() for event in ("failing", "recovered")]
