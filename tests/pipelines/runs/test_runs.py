import json
from functools import reduce

import pytest
from django.core.management import CommandError

from memory.errors import Conflict, CrewkeepError
from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.worker import drain
from memory.models import Conversation
from pipelines.models import Crew, Run
from pipelines.runs.control import retry_run
from pipelines.runs.submission import submit
from pipelines.runs.traces import build_trace, trace_of
from pipelines.tasks import run_crew as scheduled_task
from tests.support.chat_server import Failure
from tests.support.shape_model import source

INPUTS = {"topic": "sheep"}


@pytest.fixture
def simple(db):
    return Crew.objects.create(name="simple", source=source("simple"), required_inputs=["topic"]).name


def test_a_key_used_before_joins_that_run(simple, command, model):
    queued = command("run", simple, "--input", "topic=a=b", "--key", "k", "--detach")
    assert (queued["status"], model.requests) == ("queued", [])

    first, second = command("run", simple, "--input", "topic=a=b", "--key", "k"), command("run", simple, "--key", "k")

    assert first == second
    assert (first["run"], first["status"], len(model.requests)) == (queued["run"], "succeeded", 3)


def test_a_key_belongs_to_one_user_and_one_request(simple, user, other_user):
    run = submit(crew=simple, user=user, inputs=INPUTS, key="k")

    assert submit(crew=simple, user=other_user, inputs=INPUTS, key="k") != run
    with pytest.raises(Conflict, match="other inputs"):
        submit(crew=simple, user=user, inputs={"topic": "goats"}, key="k")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"crew": "nobody\x00"}, "no crew named .*simple"),
        ({"inputs": {}}, r"shapes\.py:simple needs a value for topic"),
        ({"inputs": ["topic"]}, "JSON object"),
        ({"inputs": {"topic": object()}}, "JSON values"),
        ({"inputs": {"topic": "x" * 1_000_000}}, "CREWKEEP_MAX_INPUT_CHARS"),
        ({"inputs": {"topic": reduce(lambda inner, _: [inner], range(5000), [])}}, "nested"),
        ({"key": "k" * 201}, "at most 200"),
        ({"max_tokens": -1}, "token budget"),
        ({"deadline_seconds": float("nan")}, "deadline"),
        ({"follow_ups": ["sales-analysis"]}, "needs a value for figures"),
        ({"follow_ups": "simple"}, "list of names"),
        ({"follow_ups": [{"crew": "simple"}]}, "list of names"),
    ],
)
def test_a_bad_request_is_refused_and_stores_no_run(change, message, simple, user):
    with pytest.raises(CrewkeepError, match=message):
        submit(**{"crew": simple, "user": user, "inputs": INPUTS} | change)

    assert not Run.objects.exists()


def test_inputs_from_a_file_keep_their_order(simple, command, model, tmp_path):
    (tmp_path / "inputs.json").write_text('{"topic": {"March": 1, "April": 2, "May": 3}}', encoding="utf-8-sig")

    command("run", simple, "--inputs-file", tmp_path / "inputs.json")

    assert "{'March': 1, 'April': 2, 'May': 3}" in model.requests[0].text


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--input", "topic"], "NAME=VALUE"), (["--inputs-file", "gone.json"], "Cannot read")]
)
def test_inputs_that_cannot_be_read_are_refused(arguments, message, simple, command):
    with pytest.raises(CommandError, match=message):
        command("run", simple, *arguments)


def test_a_failed_run_fails_the_command(simple, command, model):
    model.default = Failure(401)

    with pytest.raises(CommandError, match="HTTP 401"):
        command("run", simple, "--input", "topic=x")
    assert [run["crew"] for run in command("runs", "list", "--status", "failed")] == [simple]
    assert command("runs", "list", "--status", "succeeded") == []


def test_follow_ups_get_the_inputs_and_the_output_before_them(simple, add_code, command, model):
    add_code("build = lambda: crew_of(step('Translate {previous_output} on {topic}.', worker()))")

    first = command("run", simple, "--input", "topic=sheep", "--then", "mine", "--then", "mine")

    second = Run.objects.get(pk=first["follow_up"])
    assert f"Translate {first['output']} on sheep." in model.requests[3].text
    assert f"Translate {second.output} on sheep." in model.requests[4].text
    assert second.children.get().status == Status.SUCCEEDED


def test_a_follow_up_that_is_gone_does_not_fail_the_finished_run(simple, command, model, user):
    Crew.objects.create(name="next", source=source("simple"))
    run = submit(crew=simple, user=user, inputs=INPUTS, follow_ups=["next"])
    command("crews", "--remove", "next")

    assert wait_for(run).status == Status.SUCCEEDED
    assert "no crew named 'next'" in run.events.get(kind="follow_up_refused").detail


def test_a_crew_with_unfinished_runs_stays_registered(simple, command, user):
    submit(crew=simple, user=user, inputs=INPUTS)

    with pytest.raises(CommandError, match="unfinished runs"):
        command("crews", "--remove", simple)


@pytest.mark.parametrize(("name", "message"), [("policy-assistant", "built-in"), ("a b", "letters")])
def test_some_names_cannot_be_registered(name, message, command):
    with pytest.raises(CommandError, match=message):
        command("add_crew", name, source("simple"))


@pytest.mark.parametrize("place", ["~crews/research", "x" * 5000 + ".py:build"], ids=["no such home", "too long"])
def test_a_path_that_cannot_be_looked_up_is_refused(place, command):
    with pytest.raises(CommandError, match="the crew in"):
        command("add_crew", "mine", place)


def test_a_name_that_no_crew_can_have_is_not_found_for_removal(command):
    with pytest.raises(CommandError, match="no crew named"):
        command("crews", "--remove", "caf\udce9")


def test_a_tick_that_is_delivered_twice_starts_one_run(simple, model, user):
    for tick in ("first", "first", "second"):
        scheduled_task.apply(kwargs={"crew": simple, "user": "alice", "inputs": INPUTS}, task_id=tick, throw=True)
    drain()

    runs = Run.objects.values_list("user__username", "origin", "status")
    assert list(runs) == [("alice", "schedule", "succeeded")] * 2


def test_a_schedule_that_is_refused_shows_as_a_failed_run_that_cannot_be_retried(simple):
    scheduled_task.apply(kwargs={"crew": simple}, throw=True)

    run = Run.objects.get(status=Status.FAILED)
    assert "needs a value for topic" in run.error
    with pytest.raises(Conflict, match="Mend its schedule"):
        retry_run(run=run)


def test_a_schedule_starts_nothing_for_a_deactivated_user(simple, user):
    user.is_active = False
    user.save()

    scheduled_task.apply(kwargs={"crew": simple, "user": user.username, "inputs": INPUTS}, throw=True)

    assert "deactivated" in Run.objects.get(status=Status.FAILED).error


def test_a_refused_run_starts_no_conversation(simple, command):
    scheduled_task.apply(kwargs={"crew": simple, "session": "digests"}, throw=True)
    with pytest.raises(CommandError, match="needs a value for topic"):
        command("run", simple, "--session", "digests")

    assert not Conversation.objects.exists()


def test_export_gives_the_whole_trace(add_shape, run_crew, command, model):
    run = run_crew(add_shape("plain"))

    trace = json.loads(command("runs", "export", run.pk, json=False))

    assert trace == command("runs", "show", run.pk)
    assert (trace["format"], trace["inputs"], trace["usage"]["total_tokens"]) == (1, INPUTS, 600)
    assert [task["task"] for task in trace["tasks"]] == ["count", "write", "polish"]
    assert trace["calls"][0]["request"]["messages"] == model.requests[0].messages
    tool = trace["calls"][1]
    assert (tool["name"], tool["task"], tool["agent"]) == ("tally", "count", "Clerk")
    assert (tool["request"], tool["result"]) == ({"label": "sheep"}, {"value": {"zebra": "sheep", "a": 1}})


def test_a_trace_is_built_from_rows_that_have_left_the_database(simple, run_crew):
    run = run_crew(simple)
    before, calls, events = trace_of(run), list(run.calls.order_by("id")), list(run.events.order_by("id"))
    run.calls.all().delete()
    run.events.all().delete()

    assert build_trace(run, calls=calls, events=events) == before


def test_a_models_text_stays_text_on_the_terminal(simple, run_crew, command, model):
    model.default = "[bold]loud[/] \x1b[2J"

    shown = command("runs", "show", run_crew(simple).pk, json=False)

    assert shown.count("[bold]loud[/]") == 3 + 3 + 1
    assert "\x1b" not in shown


def test_even_an_unexpected_error_is_stored_without_the_key(user, chat_model, monkeypatch):
    def perform(lease):
        raise ValueError(f"Bad header: Bearer {chat_model.api_key}")

    monkeypatch.setattr("pipelines.attempts.perform", perform)

    assert wait_for(Run.objects.create(user=user, crew="mine")).error.endswith("Bearer [API key]")
