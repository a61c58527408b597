import pytest
from django.contrib.auth.models import Permission

from memory.jobs.worker import drain
from pipelines.models import Crew
from tests.support.http import error_of

SALES = {"crew": "sales-analysis", "inputs": {"figures": "North 120"}}


@pytest.mark.slow
def test_a_run_is_rejected_approved_followed_and_forked(api, crew_that_asks, chat_model, command):
    path = "/runs/" + api.ok("POST", "/runs", {"crew": crew_that_asks, "inputs": {"topic": "sheep"}})["run"]
    drain()
    first = api.ok("GET", path)["approval"]["id"]
    assert error_of(api.send("POST", f"{path}/reject", {"comment": " "})) == (422, "invalid")
    api.ok("POST", f"{path}/reject", {"comment": "Mention goats.", "approval_id": first})
    drain()
    assert error_of(api.send("POST", f"{path}/approve", {"approval_id": first})) == (409, "conflict")
    earlier = api.ok("GET", f"{path}/events")["items"]

    assert api.ok("POST", f"{path}/approve")["status"] == "queued"
    drain()

    run, events = api.ok("GET", path), api.ok("GET", f"{path}/events")["items"]
    kinds = [event["kind"] for event in events]
    assert run["status"] == "succeeded"
    assert run.items() <= command("runs", "show", run["run"]).items()
    assert "Mention goats." in chat_model.requests[1].text
    assert events[: len(earlier)] == earlier
    assert (kinds.count("model_call"), kinds.count("task_finished"), kinds[-1]) == (3, 2, "succeeded")

    api.ok("POST", f"{path}/fork", {"task": "1", "output": "An outline of llamas."})
    drain()
    assert "An outline of llamas." in chat_model.requests[-1].text


def test_a_key_sent_again_joins_the_run(api):
    runs = [api.ok("POST", "/runs", SALES, headers={"Idempotency-Key": key})["run"] for key in "aab"]

    assert runs[0] == runs[1] != runs[2]


def test_a_run_is_cancelled_listed_and_retried(api, user):
    path = "/runs/" + api.ok("POST", "/runs", SALES)["run"]
    api.ok("POST", "/runs", SALES)

    assert error_of(api.send("POST", f"{path}/retry")) == (409, "conflict")
    assert api.ok("POST", f"{path}/cancel")["status"] == "cancelled"
    assert [api.ok("GET", f"/runs{query}")["count"] for query in ("", "?status=cancelled", "?crew=x")] == [2, 1, 0]
    assert api.ok("POST", f"{path}/retry", {"max_tokens": 500})["status"] == "queued"
    assert user.runs.filter(max_tokens=500).count() == 1


def test_a_refused_run_names_its_missing_input_and_leaves_nothing(api, user):
    response = api.send("POST", "/runs", {"crew": "sales-analysis", "session": "q3"})

    assert error_of(response) == (422, "invalid")
    assert "figures" in response.text
    assert not user.conversations.exists()


def test_crew_code_can_be_neither_registered_nor_run_by_its_path(api, user):
    user.is_superuser = True
    user.save()
    source = "tests.support.shapes:approved"

    assert api.send("POST", "/crews", {"name": "mine", "source": source}).status_code == 405
    assert error_of(api.send("POST", "/runs", {"crew": source})) == (404, "not_found")
    assert api.ok("GET", "/crews")["items"][0] == {"name": "policy-assistant", "required_inputs": ["question"]}
    assert not Crew.objects.exists()


@pytest.mark.parametrize("limit", [{"max_tokens": 0}, {"max_tokens": 1001}, {"deadline_seconds": 61}])
def test_only_a_user_who_manages_runs_can_lift_the_operators_limits(api, user, settings, limit):
    settings.CREWKEEP_RUN_MAX_TOKENS, settings.CREWKEEP_RUN_DEADLINE_SECONDS = 1000, 60
    path = "/runs/" + api.ok("POST", "/runs", SALES | {"max_tokens": 1000, "deadline_seconds": 5})["run"]
    api.ok("POST", f"{path}/cancel")

    assert error_of(api.send("POST", "/runs", SALES | limit)) == (403, "forbidden")
    assert error_of(api.send("POST", f"{path}/retry", limit)) == (403, "forbidden")
    user.user_permissions.add(Permission.objects.get(codename="change_run"))
    assert api.ok("POST", f"{path}/retry", limit)["status"] == "queued"
