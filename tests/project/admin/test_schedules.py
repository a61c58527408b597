import json
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask

from memory.errors import Unavailable
from pipelines.models import Crew, Run
from pipelines.tasks import run_crew
from project.health.probes import schedules
from project.schedule.entries import next_times
from project.schedule.routines import install_defaults

pytestmark = pytest.mark.django_db
SALES = {"name": "Sales", "crew": "sales-analysis", "user": "local", "inputs": "figures = north 10", "enabled": "on"}
WEEKLY = {"repeat": "week", "weekdays": ["1", "5"], "at": "09:30", "zone": "Asia/Shanghai"}


def stored(name="Digest", *, time=None, **arguments):
    """An entry as an earlier release let it be saved."""
    time = time or {"interval": IntervalSchedule.objects.create(every=1, period="days")}
    return PeriodicTask.objects.create(name=name, task=run_crew.name, kwargs=json.dumps(arguments), **time)


def resubmit(admin, entry, **changes):
    form = admin.client.get(admin.url(entry, "change")).context["adminform"].form
    values = {field.name: field.value() for field in form} | changes
    return admin.submit(entry, "change", **{name: value for name, value in values.items() if value})


def test_a_crew_is_scheduled_by_fields_and_its_next_three_times_are_shown(admin, user):
    page = admin.submit(PeriodicTask, "add", **SALES | WEEKLY | {"user": "alice", "max_tokens": 900}).text

    entry = PeriodicTask.objects.get(name="Sales")
    arguments = json.loads(entry.kwargs)
    assert arguments == {
        "crew": "sales-analysis",
        "user": "alice",
        "inputs": {"figures": "north 10"},
        "max_tokens": 900,
    }
    assert "Mon, Fri 09:30 (Asia/Shanghai)" in page
    times = [moment.astimezone(UTC) for moment in next_times(entry)]
    assert {f"{moment:%a %H:%M}" for moment in times} == {"Mon 01:30", "Fri 01:30"}
    assert times[2] - times[0] == timedelta(days=7)
    assert admin.read(entry).count("<time>") == 3
    run_crew.apply(kwargs=arguments, throw=True)
    assert Run.objects.get().user == user


@pytest.mark.parametrize(
    ("values", "refusal"),
    [
        ({"repeat": "crontab", "line": "0 9 31 2 *"}, "never comes"),
        ({"repeat": "crontab", "line": "0 25 * * *"}, "cannot be read"),
        ({"repeat": "crontab", "line": "*/0 1 * * x"}, "cannot be read"),
        ({"repeat": "crontab", "line": "daily"}, "five parts"),
        ({"repeat": "interval", "every": 99999999, "period": "days"}, "ten years"),
        ({"repeat": "interval", "every": 10**30, "period": "days"}, "ten years"),
        ({"repeat": "once", "once_at": "2020-01-01T09:00"}, "has passed"),
        ({"weekdays": []}, "is required"),
        ({"user": "alcie"}, "no user named"),
        ({"user": ""}, "is required"),
        ({"inputs": ""}, "needs these inputs: figures"),
        ({"inputs": "north 10"}, "name = value"),
        ({"follow_ups": "translate"}, "no crew named"),
    ],
)
def test_the_form_refuses_what_could_not_run(admin, values, refusal):
    assert refusal in admin.submit(PeriodicTask, "add", **SALES | WEEKLY | values).text
    assert not PeriodicTask.objects.filter(name="Sales").exists()


@pytest.mark.slow
def test_saving_an_entry_unchanged_changes_nothing(admin):
    install_defaults()
    stored(crew="sales-analysis", user="local", inputs={"figures": [1, 2], "note": "a\nb"}, follow_ups=[], max_tokens=5)
    PeriodicTask.objects.update(last_run_at=timezone.now())

    def state():
        rows = PeriodicTask.objects.order_by("pk").values(
            "name", "task", "crontab", "interval", "last_run_at", "expire_seconds"
        )
        return list(rows), json.loads(PeriodicTask.objects.get(name="Digest").kwargs)["inputs"]

    before = state()
    for entry in PeriodicTask.objects.all():
        assert "changed successfully" in resubmit(admin, entry).text

    assert state() == before


def test_stored_arguments_keep_their_meaning_by_position_and_with_a_number_for_a_user(admin):
    numbered = User.objects.create(username="1001")
    arguments = ["sales-analysis", 1001, {"figures": "north 10"}, "reports", 900]
    entry = stored()
    PeriodicTask.objects.filter(pk=entry.pk).update(args=json.dumps(arguments))

    run_crew.apply(args=arguments, throw=True)
    resubmit(admin, entry)

    entry.refresh_from_db()
    assert Run.objects.get().user == numbered
    assert json.loads(entry.kwargs).items() >= {"user": "1001", "session": "reports", "max_tokens": 900}.items()


def test_a_stored_entry_that_ran_once_expired_or_names_another_task_can_be_edited(admin):
    entry = stored()
    yesterday = timezone.now() - timedelta(days=1)
    PeriodicTask.objects.filter(pk=entry.pk).update(
        task="celery.backend_cleanup", one_off=True, expires=yesterday, headers="[]"
    )
    assert "Once" in admin.read(PeriodicTask, "changelist")

    assert "changed successfully" in resubmit(admin, entry, every=2, expires=None).text

    entry.refresh_from_db()
    assert (entry.task, len(next_times(entry))) == ("celery.backend_cleanup", 3)
    assert "can run" in schedules()


def test_a_job_is_given_a_last_day(admin):
    install_defaults()
    entry = PeriodicTask.objects.get(task="crewkeep.check_health")

    resubmit(admin, entry, expires="2070-01-01T09:00")

    assert PeriodicTask.objects.get(pk=entry.pk).expires.year == 2070


def test_a_new_time_for_one_entry_moves_no_other(admin):
    install_defaults()
    health, reread = (PeriodicTask.objects.filter(task=f"crewkeep.{name}") for name in ("check_health", "reread"))
    assert health.get().interval == reread.get().interval

    resubmit(admin, health.get(), every=90)

    assert (health.get().interval.every, health.get().expire_seconds, reread.get().interval.every) == (90, 90, 60)


@pytest.mark.slow
def test_an_entry_that_cannot_run_is_named_and_can_be_switched_off_but_not_on(admin):
    never = {"crontab": CrontabSchedule.objects.create(day_of_month="31", month_of_year="2")}
    gone, impossible = stored("Gone", crew="removed"), stored("Never", time=never, crew="sales-analysis")
    with pytest.raises(Unavailable, match=r"'Gone' cannot run.*no crew.*'Never' cannot run. That day never comes"):
        schedules()
    assert "That day never comes" in admin.read(PeriodicTask, "changelist")

    for entry in (gone, impossible):
        for switch_off in (lambda: resubmit(admin, entry, enabled=False), lambda: admin.submit(entry, "switch")):  # noqa: B023
            PeriodicTask.objects.filter(pk=entry.pk).update(enabled=True)
            switch_off()
            admin.submit(entry, "switch", on="yes")
            assert not PeriodicTask.objects.get(pk=entry.pk).enabled

    assert "can run" in schedules()


def test_removing_a_crew_names_its_schedules_and_switches_them_off(admin):
    crew = Crew.objects.create(name="digest", source="/nowhere")
    stored("Own", crew="digest"), stored("After", crew="sales-analysis", follow_ups=["digest"])
    stored("Other", crew="sales-analysis")

    assert "switches off these schedules: After, Own" in admin.act("remove", crew, confirmed=False).text
    admin.act("remove", crew)

    assert [entry.name for entry in PeriodicTask.objects.filter(task=run_crew.name, enabled=True)] == ["Other"]


def test_a_schedule_whose_crew_was_removed_earlier_fails_once():
    entry = stored(crew="removed")

    run_crew.apply(kwargs={"crew": "removed"}, throw=True)

    assert (Run.objects.get().status, PeriodicTask.objects.get(pk=entry.pk).enabled) == ("failed", False)


@pytest.mark.parametrize("name", ["alcie", None, 7])
def test_a_tick_makes_no_account_for_an_unknown_user(name):
    arguments = {"crew": "sales-analysis", "inputs": {"figures": "north 10"}, "user": name}
    stored(**arguments)

    run_crew.apply(kwargs=arguments, throw=True)

    assert (User.objects.count(), Run.objects.count()) == (0, 0)
    with pytest.raises(Unavailable, match="no user"):
        schedules()


def test_a_leap_day_is_found_years_ahead_and_nothing_comes_before_the_start():
    crontab = CrontabSchedule(minute="0", hour="9", day_of_month="29", month_of_year="2")
    entry = PeriodicTask(crontab=crontab, start_time=datetime(2061, 1, 1, tzinfo=UTC))

    assert [moment.year for moment in next_times(entry)] == [2064, 2068, 2072]
