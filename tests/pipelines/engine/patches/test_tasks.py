import os
import threading
from pathlib import Path

import pytest

from memory.chats.conversations import get_conversation
from memory.jobs import wait_for
from memory.jobs.job import Status
from pipelines import execution
from pipelines.artifacts.store import read_artifact
from pipelines.runs.control import retry_run
from tests.support.chat_server import Failure
from tests.support.shape_model import TALLY, effects, reply, task_of

THREE = """
    def build():
        clerk = worker()
        return crew_of(step("Outline it.", clerk), step("Write it.", clerk), step("Polish it.", clerk))
"""


def fail_once_in(task, model):
    failures = [Failure(401)]
    model.default = lambda request: failures.pop() if failures and task_of(request) == task else reply(request)


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
def test_finished_tasks_are_skipped_and_keep_their_types(add_shape, run_crew, model):
    fail_once_in("Revise", model)
    run = run_crew(add_shape("typed"))
    model.requests.clear()

    wait_for(retry_run(run=run))

    assert run.error == ""
    assert [task_of(request) for request in model.requests] == ["Revise", "Revise"]
    assert '"due":"2030-01-02"' in model.requests[0].text


def test_after_a_change_of_definition_only_what_still_matches_is_reused(add_code, run_crew, model):
    file = add_code(THREE)
    fail_once_in("Polish", model)
    run = run_crew("mine")
    first_definition = run.definition
    edit(file, "Write it.", "Write it again.")
    model.requests.clear()

    wait_for(retry_run(run=run))

    assert [task_of(request) for request in model.requests] == ["Write", "Polish"]
    assert run.definition != first_definition
    assert run.events.filter(kind="definition_changed").count() == 1
    assert run.checkpoints.count() == 3


def test_a_new_version_and_another_configured_model_reuse_everything(add_shape, run_crew, model, settings, monkeypatch):
    model.script(TALLY, "ok", Failure(404))
    run = run_crew(add_shape("plain"))
    settings.CREWKEEP_LLM_MODEL = "another"
    monkeypatch.setattr(execution, "VERSION", "99.0")

    wait_for(retry_run(run=run))

    assert (run.status, run.version, run.model_calls) == (Status.SUCCEEDED, "99.0", 5)
    assert [event.kind for event in run.events.all() if "changed" in event.kind] == ["version_changed"]


@pytest.mark.slow
def test_a_resumed_run_takes_the_branch_that_it_took_before(add_code, run_crew, model):
    add_code("""
        answers = iter([True, False])

        def build():
            maybe = step("Write it.", worker(), ConditionalTask, condition=lambda output: next(answers))
            return crew_of(step("Outline it.", worker()), maybe, step("Polish it.", worker()))
    """)
    fail_once_in("Polish", model)

    run = wait_for(retry_run(run=run_crew("mine")))

    assert run.checkpoints.get(task="write").output in model.requests[-1].text


def test_a_crews_tool_cache_outlives_a_skipped_task(add_code, run_crew, model):
    add_code("""
        def build():
            clerk = worker(tools=[tally])
            return crew_of(step("Count it.", clerk), step("Write it.", clerk), step("Count more.", clerk), cache=True)
    """)
    fail_once_in("Write", model)

    assert wait_for(retry_run(run=run_crew("mine"))).status == Status.SUCCEEDED
    assert effects(model) == {"tally sheep": 1}


def test_a_failed_run_leaves_no_rate_limiter_ticking(add_code, run_crew, model):
    add_code("build = lambda: crew_of(step('Write it.', worker(max_rpm=50)), max_rpm=50)")
    before = set(threading.enumerate())
    model.default = Failure(401)

    run_crew("mine")

    timers = [thread for thread in set(threading.enumerate()) - before if isinstance(thread, threading.Timer)]
    assert all(timer.finished.is_set() for timer in timers)


def test_a_retry_asks_afresh_for_an_answer_that_the_guardrail_refused(add_code, run_crew, model):
    add_code("""
        def build():
            return crew_of(step("Count it.", worker(tools=[tally]), guardrail=not_a_draft, guardrail_max_retries=0))
    """)
    model.script(TALLY, "ok", "a draft", "final")

    run = run_crew("mine")
    assert "The crew failed in the task count" in run.error
    assert "That is a draft." in run.error

    assert wait_for(retry_run(run=run)).output == "final"
    assert effects(model) == {"tally sheep": 1}
    assert run.model_calls == 3


def test_an_error_in_the_crews_own_code_names_its_line(add_code, run_crew):
    file = add_code("def build():\n    return crew_of(step('Write it.', worker(), callback=lambda output: 1 / 0))")

    assert f"ZeroDivisionError: division by zero [{file}, line 7]" in run_crew("mine").error


def test_output_files_become_artifacts_and_nothing_else_is_written(
    add_code, run_crew, model, settings, tmp_path, monkeypatch, capfd
):
    add_code("""
        def build():
            clerk = worker(tools=[dump], verbose=True)
            listing = step("Dump {topic}.", clerk, output_file="out/{topic}.md")
            verdict = step("Judge it.", worker("Judge"), output_json=Verdict, output_file="verdict.json", artifact=True)
            return crew_of(listing, verdict, verbose=True, output_log_file=True, checkpoint=True)
    """)
    (folder := tmp_path / "working").mkdir()
    monkeypatch.chdir(folder)

    run = run_crew("mine", {"topic": "私事"})

    stored = {artifact.name: read_artifact(artifact).decode() for artifact in run.artifacts.all()}
    assert stored.pop("私事.md") == run.checkpoints.get(task="dump").output
    assert '"title": "fair"' in stored.pop("verdict.json")
    assert len(stored) == 1
    assert list(folder.iterdir()) == list((settings.CREWKEEP_HOME / "scratch").iterdir()) == []
    crewai_files = [file for file in Path(os.environ["CREWAI_STORAGE_DIR"]).rglob("*") if file.is_file()]
    assert not any("私事".encode() in file.read_bytes() for file in crewai_files)
    assert "私事" not in str(capfd.readouterr())


def test_each_tasks_output_is_logged_once_in_the_runs_conversation(add_shape, run_crew, model, user):
    conversation = get_conversation(user=user, session="s")
    fail_once_in("Polish", model)

    run = wait_for(retry_run(run=run_crew(add_shape("simple"), conversation=conversation)))

    logged = conversation.messages.filter(run_id=run.pk, is_trace=True).order_by("id")
    assert [(m.name, m.content.split()[0]) for m in logged] == [("Clerk", t) for t in ("Outline", "Write", "Polish")]
