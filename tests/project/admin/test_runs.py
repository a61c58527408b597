import json

from django_celery_beat.models import IntervalSchedule, PeriodicTask

from memory.jobs import Status, wait_for
from pipelines.models import Run
from pipelines.runs.approvals import pending_approval


def test_a_run_is_rejected_approved_read_and_forked(admin, waiting_run, chat_model):
    first = pending_approval(waiting_run)
    assert admin.url(waiting_run, "change") in admin.client.get("/admin/").text
    assert first.draft in admin.act("approve", waiting_run, confirmed=False).text

    admin.act("reject", waiting_run, comment="Add goats.", approval_id=first.pk)
    wait_for(waiting_run)
    assert "another draft" in admin.act("approve", waiting_run, approval_id=first.pk).text
    admin.act("approve", waiting_run, approval_id=pending_approval(waiting_run).pk)

    assert wait_for(waiting_run).status == Status.SUCCEEDED
    steps = [placed.step for placed in admin.client.get(admin.url(waiting_run, "change")).context["steps"]]
    assert sum(step.tokens for step in steps) == 360
    assert {"Model call", "Task", "Paused", "Rejected", "Approved"} <= {step.label for step in steps}
    assert json.loads(admin.read(waiting_run, "export"))["output"] == waiting_run.output

    task = waiting_run.checkpoints.order_by("position").first().task
    fork = admin.act("fork", waiting_run, task=task, output="An outline by hand.", from_detail="yes").context[
        "original"
    ]
    assert wait_for(fork).parent == waiting_run
    assert "An outline by hand." in chat_model.requests[-1].text


def test_a_run_is_cancelled_and_retried(admin, user):
    run = Run.objects.create(user=user, crew="sales-analysis")

    admin.act("cancel", run)
    assert admin.list(Run, status__exact="cancelled", q=str(run.pk)[:8]) == [run]
    admin.act("retry", run, max_tokens=5000)

    assert Run.objects.values_list("status", "max_tokens").get() == (Status.QUEUED, 5000)


def test_tool_statistics_are_shown(admin, user):
    run = Run.objects.create(user=user, crew="sales-analysis", tools=["s3_write"])
    for number, outcome in enumerate(["ok", "ok", "ok", "invalid"]):
        run.calls.create(kind="tool", name="s3_write", key=str(number), outcome=outcome)

    assert "75%" in admin.read(Run, "tools")


def test_a_crew_is_scheduled_only_with_its_inputs(admin):
    interval = IntervalSchedule.objects.create(every=1, period="days")

    def schedule(arguments):
        entry = {"name": "Daily sales", "task": "crewkeep.run_crew", "interval": interval.pk}
        return admin.submit(PeriodicTask, "add", kwargs=json.dumps(arguments), **entry).text

    assert "needs these inputs: figures" in schedule({"crew": "sales-analysis"})
    assert "Name the crew" in schedule({"crew": "sales-analysis", "input": {}})
    sales = {"crew": "sales-analysis", "inputs": {"figures": "north 10"}}
    assert "whole number of tokens" in schedule(sales | {"max_tokens": "lots"})
    assert "no crew named" in schedule(sales | {"follow_ups": ["translate"]})
    schedule(sales)

    assert json.loads(PeriodicTask.objects.get(name="Daily sales").kwargs)["inputs"] == {"figures": "north 10"}
