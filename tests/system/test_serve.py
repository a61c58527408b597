import threading

import httpx

from tests.support.processes import wait_until
from tests.support.schedule import assert_scheduled_jobs_fire, fall_behind


def test_a_first_start_serves_the_admin_and_says_how_to_log_in(crewkeep):
    server = crewkeep.serve().wait_for_output("crewkeep createsuperuser")

    assert httpx.get(f"{server.url}/healthz", timeout=30).json() == {"ok": True}
    assert httpx.get(f"{server.url}/metrics").status_code == 401
    assert httpx.get(f"{server.url}/admin/login/", timeout=30).status_code == 200
    assert httpx.get(f"{server.url}/static/admin/css/base.css").status_code == 200
    assert "Choose another" in crewkeep.error("serve", "--port", server.url.rpartition(":")[2])
    assert server.stop() == 0


def test_scheduled_jobs_fire_while_a_crew_holds_every_crew_worker(crewkeep, chat_model):
    release = threading.Event()
    chat_model.default = lambda request: release.wait(240) and "{}"
    crewkeep.env |= chat_model.environment | {"CREWKEEP_CREWS_CONCURRENCY": "1"}
    crewkeep.run("run", "sales-analysis", "--input", "figures=north 10", "--detach")
    crewkeep.python("from django_celery_beat.models import PeriodicTask as P; P.objects.update(enabled=False)")
    crewkeep.serve()
    wait_until(lambda: chat_model.requests, seconds=120, what="the crew's first call")

    fall_behind(crewkeep)

    try:
        assert_scheduled_jobs_fire(crewkeep)
    finally:
        release.set()
