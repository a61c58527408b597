"""A run's own process: its folder, and the ways in which it ends."""

from datetime import timedelta

import psutil
import pytest
from django.db import connection
from django.utils import timezone

from memory.jobs import wait_for
from memory.jobs.job import DUE, Status
from memory.jobs.processes import request_stop, withdraw_stop
from memory.jobs.worker import work
from pipelines.artifacts.store import read_artifact
from pipelines.engine.projects import workspace
from pipelines.models import Run
from pipelines.runs.control import cancel_run, retry_run
from pipelines.runs.scratch import scratch_root
from pipelines.runs.submission import submit
from tests.support.chat_server import Failure, ToolCall
from tests.support.shape_model import effects

WITH_TOOL = """
from pathlib import Path
from pipelines.execution import current

@tool
def act(what: str) -> str:
    "Do it."
    {body}

build = lambda: crew_of(step("Do it.", worker(tools=[act])))
"""
HANG = (
    "import subprocess, time; child = subprocess.Popen(['sleep', '600'], start_new_session=True); "
    "report(f'{os.getpid()} {child.pid}'); time.sleep(600)"
)


def act(what=""):
    return ToolCall("act", {"what": what})


def echo(request):
    return request.tool_results[-1]


def files_of(run):
    return {artifact.name: read_artifact(artifact).decode() for artifact in run.artifacts.all()}


def survivors(model):
    return [pid for effect in effects(model) for pid in map(int, effect.split()) if psutil.pid_exists(pid)]


@pytest.mark.parametrize("copied", [1000, 0], ids=["copied", "linked"])
def test_a_run_reads_its_project_by_relative_paths_and_writes_only_its_own_files(
    copied, add_code, run_crew, model, monkeypatch
):
    monkeypatch.setattr(workspace, "COPIED_ENTRIES", copied)
    body = "open('data/log.txt', 'a').write(what); Path('data/新 a.txt').write_text(what); "
    body += "return open('data/log.txt').read()"
    file = add_code(WITH_TOOL.format(body=body), files={"data/log.txt": "Start."})
    model.script(act("alice"), echo, act("bob"), echo)

    first, second = run_crew("mine"), run_crew("mine")

    assert (first.output, second.output) == ("Start.alice", "Start.bob")
    assert files_of(second) == {"data/log.txt": "Start.bob", "data/新-a.txt": "bob"}
    assert [(each.name, each.read_text()) for each in (file.parent / "data").iterdir()] == [("log.txt", "Start.")]
    assert not list(scratch_root().iterdir())


@pytest.mark.parametrize("module", ["random", "numpy.random"])
def test_each_run_draws_its_own_random_numbers(add_code, run_crew, model, module):
    add_code(WITH_TOOL.format(body=f"import {module}; return str({module}.random())"))
    model.script(act(), echo, act(), echo)

    assert float(run_crew("mine").output) != float(run_crew("mine").output)


def test_files_are_put_back_on_a_resume_and_a_deleted_one_is_no_artifact(add_code, run_crew, model):
    add_code(WITH_TOOL.format(body="return str(eval(what))"))
    write = "[Path(name).write_text(name) for name in ('a b.txt', 'a-b.txt', 'draft.txt')]"
    model.script(act(write), Failure(401), act("os.remove('draft.txt') or Path('a b.txt').read_text()"), echo)

    run = wait_for(retry_run(run=run_crew("mine")))

    assert (run.output, sorted(files_of(run).values())) == ("a b.txt", ["a b.txt", "a-b.txt"])


def test_a_file_that_is_too_large_to_keep_fails_the_run_and_a_retry_writes_it_again(
    add_code, run_crew, model, settings
):
    settings.CREWKEEP_MAX_ARTIFACT_MB = 1
    add_code(WITH_TOOL.format(body="return str(Path('big.txt').write_text('x' * 2**21))"))
    model.script(act(), echo)
    run = run_crew("mine")
    assert "big.txt, which is over CREWKEEP_MAX_ARTIFACT_MB" in run.error

    settings.CREWKEEP_MAX_ARTIFACT_MB = 3

    assert len(files_of(wait_for(retry_run(run=run)))["big.txt"]) == 2**21


def test_a_tool_call_has_a_key_of_its_own_that_is_the_same_on_every_attempt(add_code, run_crew, model):
    body = "report(current().idempotency_key); "
    body += "os.path.exists(__file__ + '.once') or os._exit(open(__file__ + '.once', 'w').write('x'))"
    add_code(WITH_TOOL.format(body=body))
    model.default = lambda request: act() if len(request.tool_results) < 2 else "Done."

    first, _ = run_crew("mine"), run_crew("mine")

    assert (first.status, first.losses) == (Status.SUCCEEDED, 1)
    assert list(effects(model).values()) == [2, 1, 1, 1]


@pytest.mark.django_db(transaction=True)
def test_a_projects_own_code_can_use_django(add_code, run_crew, model, user):
    add_code(
        WITH_TOOL.format(
            body="from memory.facts.remembering import remember; remember(user=current().user, text=what); "
            "return current().user.runs.get().crew"
        )
    )
    model.script(act("The user keeps bees"), echo)

    assert run_crew("mine").output == "mine"
    assert user.facts.get().text == "The user keeps bees"


@pytest.mark.slow
def test_the_deadline_ends_a_hung_tool_and_what_it_started(add_code, run_crew, model):
    add_code(WITH_TOOL.format(body=HANG))
    model.script(act(), "ok")

    run = run_crew("mine", deadline_seconds=4)

    assert "passed its deadline" in run.error
    assert (len(effects(model)), survivors(model), list(scratch_root().iterdir())) == (1, [], [])


@pytest.mark.django_db(transaction=True)
def test_a_retry_does_not_start_until_the_cancelled_attempt_has_ended(add_code, model, user):
    add_code(WITH_TOOL.format(body=HANG))
    run, claimed = submit(crew="mine", user=user, inputs={}), []

    def cancel_and_retry(request):
        retry_run(run=cancel_run(run=Run.objects.get()))
        claimed.append(work(Run, run.pk))
        connection.close()
        return "ok"

    model.script(act(), cancel_and_retry)
    work(Run, run.pk)

    assert (claimed, len(effects(model)), survivors(model)) == ([False], 1, [])
    assert run.row().filter(DUE).exists()


def test_a_run_that_holds_too_much_memory_fails_at_once(add_code, run_crew, model, settings):
    settings.CREWKEEP_RUN_MEMORY_MB = 150
    hog = "import subprocess, sys; "
    hog += "subprocess.run([sys.executable, '-c', 'import time; x = b\"x\" * 2**28; time.sleep(600)'])"
    add_code(WITH_TOOL.format(body=hog))
    model.script(act())

    run = run_crew("mine")

    assert (run.attempt, "CREWKEEP_RUN_MEMORY_MB allows, 150 MB" in run.error) == (1, True)


def test_the_deadline_counts_running_time_only_and_is_six_hours_by_default(add_shape, model, user):
    run = submit(crew=add_shape("simple"), user=user, inputs={"topic": "sheep"})
    run.row().update(created_at=timezone.now() - timedelta(days=2))
    model.script(lambda _: request_stop() or "ok")
    work(Run, run.pk)
    withdraw_stop()
    run.refresh_from_db()

    assert (run.status, run.time_limit) == (Status.QUEUED, timedelta(hours=6))
    assert timedelta() < run.time_used < timedelta(minutes=5)
    run.row().update(time_used=timedelta(hours=6))
    assert "passed its deadline" in wait_for(run).error
