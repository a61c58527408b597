import pytest
from django.contrib.auth.models import Permission
from django.test import Client

from archive.archiving import archive
from memory import provenance
from memory.jobs.processes import request_stop
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Clause
from memory.users import OPERATOR
from pipelines.assistant.questions import ask
from pipelines.models import Update
from pipelines.runs import streams
from pipelines.runs.approvals import approve
from pipelines.runs.control import cancel_run, retry_run
from pipelines.runs.readings import record_reading
from pipelines.runs.submission import submit
from project.accounts import issue_token, revoke_tokens
from tests.support.chat_server import Pieces
from tests.support.http import QUESTION, error_of, restrict
from tests.support.live import Gate, shown, stream_of, working


@pytest.fixture
def queued(live_url, user):
    return ask(user=user, question=QUESTION)


@pytest.mark.slow
def test_a_crew_streams_its_text_approval_and_tasks_up_to_its_end(live, user, crew_that_asks, chat_model, settings):
    gate, key = Gate(), chat_model.api_key
    chat_model.script(Pieces("<think>Hm.</think>An outline\u2028with ", key[:9], gate, key[9:], " inside."))
    run = submit(crew=crew_that_asks, user=user, inputs={"topic": "goats"})

    with stream_of(live, run.pk) as stream:
        with working():
            assert stream.until("text")["text"] == "An outline\u2028with"
            gate.set()
            assert "[API key] inside" in stream.until("approval")["draft"]
        approve(run=run, by=user)
        drain()
        end = stream.until("end")

    tasks = live.get(f"/api/v1/runs/{run.pk}/tasks").json()["items"]
    assert (end["status"], end["answer"], len(tasks)) == ("succeeded", None, 2)
    assert stream.all("task") == tasks
    assert list(shown(stream).values()) == ["An outline\u2028with [API key] inside.", end["output"]]
    assert [each["reason"] for each in stream.all("status")] == [
        "started",
        "paused",
        "approved",
        "started",
        "succeeded",
    ]
    assert stream.all("discard") == []

    # The run is made to have seen a clause, which its user then loses.
    ingest(content=b"Article 1 Bonus\nOne goat.", filename="bonus.txt", collection="board", user=OPERATOR)
    record_reading(run, [provenance.clause(Clause.objects.first().pk)])
    restrict("board")
    with stream_of(live, run.pk) as barred:
        barred.until("end")
    assert shown(barred) == {}
    assert {call["result"] for call in live.get(f"/api/v1/runs/{run.pk}/trace").json()["calls"]} == {None}

    settings.CREWKEEP_RUN_RETENTION_DAYS = 0
    archive()
    with stream_of(live, run.pk) as archived:
        assert archived.until("end")["output"] == end["output"]
    assert not Update.objects.exists()


@pytest.mark.slow
def test_a_resumed_crew_takes_back_the_call_that_it_had_not_finished(live, user, crew_that_asks, chat_model):
    gate = Gate()
    chat_model.script("An outline.", Pieces("A false start", gate))
    run = submit(crew=crew_that_asks, user=user, inputs={"topic": "goats"})
    drain()
    approve(run=run, by=user)

    with working(), stream_of(live, run.pk) as before:
        before.until("task")
        unfinished = before.until("text")["part"]
        cancel_run(run=run)
        assert before.until("end")["status"] == "cancelled"
    gate.set()
    retry_run(run=run)
    drain()
    with stream_of(live, run.pk, after=before) as after:
        end = after.until("end")

    assert after.all("discard") == [{"parts": [unfinished]}]
    assert list(shown(before, after).values()) == ["An outline.", end["output"]]


def test_a_stream_resumes_after_any_event_and_stops_a_browser_after_its_end(live, handbook, queued, monkeypatch):
    monkeypatch.setattr(streams, "PAGE", 2)
    drain()
    url = f"/api/v1/runs/{queued.pk}/stream"
    with stream_of(live, queued.pk) as whole:
        whole.until("end")
    ids = [event.id for event in whole.events]

    for position, id in enumerate(ids[:-1], 1):
        lines = live.get(url, params={"after": id}).text.splitlines()
        assert [line.removeprefix("id: ") for line in lines if line.startswith("id: ")] == ids[position:]
    assert live.get(url, headers={"Last-Event-ID": ids[-1]}).status_code == 204
    assert error_of(live.get(url, headers={"Last-Event-ID": "yesterday"})) == (422, "invalid")


def test_a_stream_is_its_owners_alone(live, queued, other_user):
    theirs = ask(user=other_user, question=QUESTION)

    for part in ("stream", "tasks", "trace"):
        assert error_of(live.get(f"/api/v1/runs/{theirs.pk}/{part}")) == (404, "not_found")
        wrong = live.get(f"/api/v1/runs/{queued.pk}/{part}", headers={"Authorization": "Bearer wrong"})
        assert error_of(wrong) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda user: revoke_tokens(user.tokens.all()), "unauthorized"),
        (lambda user: type(user).objects.update(is_active=False), "unauthorized"),
        (lambda user: user.runs.all().delete(), "not_found"),
    ],
    ids=["revoked", "deactivated", "deleted"],
)
def test_a_stream_ends_with_its_token_or_its_run(live, user, queued, change, code):
    with stream_of(live, queued.pk) as stream:
        change(user)

        assert stream.until("refused")["error"]["code"] == code
        assert stream.is_closed()


def test_a_service_loses_the_stream_of_a_user_who_becomes_staff(live, user, other_user, queued):
    live.headers["Authorization"] = f"Bearer {issue_token(user=other_user, service=True)}"
    live.params = {"user": user.username}

    with stream_of(live, queued.pk) as stream:
        user.is_staff = True
        user.save()

        assert stream.until("refused")["error"]["code"] == "unauthorized"


def test_a_login_opens_a_stream_and_nothing_else_and_logging_out_ends_it(live, user, queued):
    browser = Client()
    browser.force_login(user)
    del live.headers["Authorization"]
    live.cookies.set("sessionid", browser.cookies["sessionid"].value)

    assert live.get(f"/api/v1/runs/{queued.pk}").status_code == 401
    with stream_of(live, queued.pk) as stream:
        browser.logout()
        assert stream.until("refused")["error"]["code"] == "unauthorized"


def test_a_stopping_server_closes_its_streams_without_an_end(live, queued):
    with stream_of(live, queued.pk) as stream:
        request_stop()

        assert stream.is_closed()


def test_the_trace_has_prompts_only_for_those_who_may_inspect_runs(live, user, handbook, chat_model):
    chat_model.default = "Directors get 40 days."
    run = ask(user=user, question=QUESTION)
    drain()

    def model_call():
        return next(c for c in live.get(f"/api/v1/runs/{run.pk}/trace").json()["calls"] if c["kind"] == "model")

    assert (model_call()["request"], model_call()["result"], model_call()["prompt_tokens"]) == (None, None, 100)
    user.user_permissions.add(Permission.objects.get(codename="view_run"))
    assert model_call()["result"] == {"text": "Directors get 40 days."}
