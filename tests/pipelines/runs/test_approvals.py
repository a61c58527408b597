from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db.models import F

from memory.errors import Conflict, InvalidInput
from memory.jobs import wait_for
from memory.jobs.job import Status
from pipelines.runs.approvals import approve, pending_approval, reject
from pipelines.runs.control import cancel_run, retry_run
from tests.support.shape_model import task_of


@pytest.fixture
def waiting(add_shape, run_crew):
    return run_crew(add_shape("approved"), deadline_seconds=60)


def test_a_comment_reaches_the_redo_and_two_approvals_run_the_next_task_once(waiting, command, model):
    assert (waiting.status, waiting.lease_expires_at) == (Status.WAITING, None)

    redone = command("runs", "reject", waiting.pk, "--comment", "Mention {tools} and goats.")
    results = [command("runs", "approve", waiting.pk) for _ in range(2)]

    assert "Mention {tools} and goats." in model.requests[1].text
    assert redone["approval"]["draft"] in model.requests[2].text
    assert [task_of(request) for request in model.requests] == ["Outline", "Outline", "Write"]
    assert [result["status"] for result in (redone, *results)] == ["waiting", "succeeded", "succeeded"]


def test_the_draft_and_the_next_steps_are_shown(waiting, command):
    shown = command("runs", "show", waiting.pk, json=False)

    assert pending_approval(waiting).draft in shown
    assert f"crewkeep runs approve {waiting.pk}" in shown


def test_a_decision_on_an_old_draft_does_not_pass_to_the_new_one(waiting, user):
    old = reject(run=waiting, by=user, comment="Again.")
    wait_for(waiting)

    with pytest.raises(Conflict, match="another draft"):
        approve(run=waiting, by=user, approval_id=old.pk)


def test_the_wait_for_a_person_does_not_count_towards_the_deadline(waiting, user):
    waiting.approvals.update(created_at=F("created_at") - timedelta(days=1))
    waiting.row().update(deadline=F("deadline") - timedelta(days=1))

    assert approve(run=waiting, by=user).decided_by == user
    assert wait_for(waiting).status == Status.SUCCEEDED


def test_a_cancelled_run_cannot_be_approved_and_asks_again_when_retried(waiting, command, model):
    cancel_run(run=waiting)
    with pytest.raises(CommandError, match="Its status is cancelled"):
        command("runs", "approve", waiting.pk)

    assert wait_for(retry_run(run=waiting)).status == Status.WAITING
    assert (waiting.approvals.count(), len(model.requests)) == (1, 1)


def test_a_rejection_needs_a_comment(waiting):
    with pytest.raises(InvalidInput, match="needs a comment"):
        reject(run=waiting, by=None, comment=" ")


def test_parallel_tasks_are_approved_one_after_another(add_code, run_crew, model):
    add_code("""
        def build():
            sides = [step(f"{side} it.", worker(side), async_execution=True, human_input=True) for side in "LR"]
            return crew_of(*sides, step("Write it.", worker()))
    """)
    run = run_crew("mine")

    approved = {approve(run=wait_for(run), by=None).task for _ in range(2)}

    assert approved == {"l", "r"}
    assert wait_for(run).status == Status.SUCCEEDED
    assert len(model.requests) == 3
