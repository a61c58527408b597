import json

import pytest

from memory.jobs import wait_for
from memory.jobs.job import Status
from pipelines.models import Run
from pipelines.runs.approvals import pending_approval


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "hindrance",
    [{"origin": "schedule", "attempt": 0}, {"cleared": Run.Cleared.INPUTS}, {"crew": "removed"}],
    ids=["refused tick", "forgotten", "removed crew"],
)
def test_retry_is_not_offered_where_it_would_be_refused(admin, user, hindrance):
    def page(**fields):
        return admin.read(
            Run.objects.create(**{"user": user, "crew": "sales-analysis", "status": "failed", "attempt": 1} | fields)
        )

    assert 'value="retry"' in page()
    assert 'value="retry"' not in page(**hindrance)
