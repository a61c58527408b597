import threading

import pytest
from django.core.management import CommandError
from django.db import connection

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.sweeper import sweep
from memory.jobs.worker import work
from pipelines.models import Run
from pipelines.runs.control import cancel_run, fork_run, retry_run
from pipelines.runs.submission import submit
from tests.support.chat_server import Failure
from tests.support.shape_model import TALLY, reply, task_of


def tasks_asked(model):
    return [task_of(request) for request in model.requests]


def meanwhile(action):
    """A reply that first acts on the database from the server's thread."""

    def answer(request):
        action()
        connection.close()
        return reply(request)

    return answer


@pytest.mark.django_db(transaction=True)
def test_a_run_delivered_again_while_it_works_has_one_owner_and_one_result(add_shape, model, user):
    run, claims = submit(crew=add_shape("simple"), user=user, inputs={"topic": "x"}), []
    model.default = meanwhile(lambda: claims.append(work(Run, run.pk)))

    wait_for(run)

    assert claims == [False] * 3
    assert [event.kind for event in run.events.order_by("id")] == ["started", "succeeded"]


@pytest.mark.django_db(transaction=True)
def test_after_a_cancel_in_the_first_task_the_second_never_starts(add_shape, model, user):
    run = submit(crew=add_shape("simple"), user=user, inputs={"topic": "x"})
    model.script(meanwhile(lambda: cancel_run(run=Run.objects.get())))

    wait_for(run)
    sweep()

    assert not work(Run, run.pk)
    assert (run.status, tasks_asked(model)) == (Status.CANCELLED, ["Outline"])


def test_the_token_budget_stops_the_next_call_and_a_larger_one_goes_on(add_shape, run_crew, command, model):
    run = run_crew(add_shape("simple"), max_tokens=200)
    assert "has used 240 tokens, and its budget is 200" in run.error

    result = command("runs", "retry", run.pk, "--max-tokens", 1000)

    assert (result["status"], result["usage"]["total_tokens"]) == ("succeeded", 360)
    assert tasks_asked(model) == ["Outline", "Write", "Polish"]


def test_the_deadline_ends_a_run_whose_model_hangs(add_shape, run_crew, model):
    release = threading.Event()
    model.default = lambda request: release.wait(60) and reply(request)

    run = run_crew(add_shape("simple"), deadline_seconds=0.5)
    release.set()

    assert "passed its deadline" in run.error
    assert wait_for(retry_run(run=run, deadline_seconds=0)).status == Status.SUCCEEDED


def test_a_succeeded_run_can_be_neither_cancelled_nor_retried(add_shape, run_crew):
    run = run_crew(add_shape("simple"))

    for action in (cancel_run, retry_run):
        with pytest.raises(Conflict, match="succeeded"):
            action(run=run)


def test_a_run_whose_journal_is_gone_is_not_retried(add_shape, run_crew, model):
    model.script(TALLY, "ok", Failure(401))
    run = run_crew(add_shape("plain"))
    run.calls.all().delete()

    with pytest.raises(Conflict, match="repeat its tool calls"):
        retry_run(run=run)


def test_a_fork_pays_only_for_the_tasks_after_the_chosen_one(add_shape, run_crew, command, model):
    run = run_crew(add_shape("simple"))
    model.requests.clear()

    fork = command("runs", "fork", run.pk, "--task", 2)

    assert tasks_asked(model) == ["Polish"]
    assert (fork["output"], fork["usage"]["model_calls"]) == (run.output, 1)
    assert Run.objects.get(pk=fork["run"]).parent == run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_fork_passes_the_edited_output_on(encoding, add_shape, run_crew, command, model, tmp_path):
    run, text = run_crew(add_shape("simple")), "先写员工年假的规定。\n再写差旅报销的流程。"
    (tmp_path / "edit.txt").write_text(text, encoding=encoding, newline="\r\n")

    command("runs", "fork", run.pk, "--task", "outline", "--output-file", tmp_path / "edit.txt")

    assert text in model.requests[3].text
    assert run.checkpoints.get(task="outline").output.startswith("Outline")


@pytest.mark.slow
def test_an_edited_typed_output_is_checked_and_keeps_its_type(add_shape, run_crew, model):
    run = run_crew(add_shape("typed"))

    with pytest.raises(InvalidInput, match="must be JSON"):
        fork_run(run=run, task="judge", output="guilty")
    wrong = wait_for(fork_run(run=run, task="judge", output='{"title": "late"}'))
    right = wait_for(fork_run(run=run, task="judge", output='{"title": "late", "due": "2031-01-01"}'))

    assert "not a valid Verdict" in wrong.error
    assert right.status == Status.SUCCEEDED
    assert "2031-01-01" in model.requests[-2].text


def test_only_a_finished_task_can_be_forked(add_shape, run_crew, model):
    model.script("an outline", Failure(401))

    with pytest.raises(NotFound, match="Its finished tasks: outline"):
        fork_run(run=run_crew(add_shape("simple")), task="write")


def test_another_users_run_is_not_found(add_shape, run_crew, command, other_user):
    run = run_crew(add_shape("plain"))

    with pytest.raises(CommandError, match="There is no run"):
        command("runs", "show", run.pk, "--user", other_user.username)
    assert command("runs", "list", "--user", "bob") == command("runs", "stats", "--user", "bob") == []
