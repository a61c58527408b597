import re
import threading

import httpx

from tests.support.processes import free_port, wait_until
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


BAD_ROWS = """
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask
times = [
    {"crontab": CrontabSchedule.objects.create(minute="0", hour="9", day_of_month="31", month_of_year="2")},
    {"crontab": CrontabSchedule.objects.create(minute="x-")},
    {"interval": IntervalSchedule.objects.create(every=99999999, period="days")},
    {"interval": IntervalSchedule.objects.create(every=1, period="days"), "headers": "[]"},
]
for number, time in enumerate(times):
    PeriodicTask.objects.create(name=f"Bad {number}", task="crewkeep.sweep", **time)
"""


def test_rows_that_beat_cannot_use_are_skipped_and_reported_while_the_rest_run(crewkeep):
    crewkeep.python(BAD_ROWS)
    fall_behind(crewkeep)
    server = crewkeep.serve()

    wait_until(lambda: crewkeep.json("maintain")[0]["finished_at"], seconds=180, what="a scheduled job")

    assert len(set(re.findall(r"Beat skips the schedule number (\d+)", server.output))) == 4
    health = crewkeep.json("health", "schedules", check=False, CREWKEEP_HEALTH_TIMEOUT_SECONDS="120")
    [check] = [each for each in health["checks"] if not each["ok"]]
    assert re.findall(r"'(Bad \d)' cannot run", check["detail"]) == ["Bad 0", "Bad 1", "Bad 2", "Bad 3"]
    assert server.stop() == 0


def test_a_server_whose_beat_ends_says_so_and_exits_with_a_failure(crewkeep):
    code = (
        "from project.processes.beat import Scheduler; Scheduler.tick = lambda self: 1 / 0\n"
        "from django.core.management import execute_from_command_line as run\n"
        f"run(['crewkeep', 'serve', '--port', '{free_port()}'])"
    )

    done = crewkeep.run("shell", "--no-imports", "-c", code, check=False)

    assert (done.returncode, "ended by itself" in done.stderr) == (1, True)
