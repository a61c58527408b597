from memory import storage
from memory.jobs.worker import drain
from tests.support.http import QUESTION, QUOTE, error_of


def test_a_question_is_answered_with_citations_and_a_report(api, handbook):
    queued = api.send("POST", "/ask", {"question": QUESTION, "session": "leave", "report": "md"})
    drain()

    answer = api.ok("GET", f"/answers/{queued.json()['run']}")
    [artifact] = api.ok("GET", f"/artifacts?containing={answer['run']}")["items"]
    assert (queued.status_code, queued.json()["status"]) == (202, "queued")
    assert (answer["status"], answer["session"], answer["citations"][0]["clause"]) == ("succeeded", "leave", "2")
    for reference in (answer["report"], artifact["id"]):
        assert QUOTE in api.send("GET", f"/artifacts/{reference}").getvalue().decode()


def test_a_deleted_artifact_leaves_the_storage_too(api, handbook):
    api.ok("POST", "/ask", {"question": QUESTION, "report": "md"})
    drain()
    [artifact] = api.ok("GET", "/artifacts")["items"]

    assert api.send("DELETE", f"/artifacts/{artifact['id']}").status_code == 204
    assert not storage.exists(artifact["key"])


def test_a_key_sent_again_asks_once(api, user, handbook):
    key = {"Idempotency-Key": "monday"}
    first = api.ok("POST", "/ask", {"question": QUESTION}, headers=key)
    drain()

    again = api.send("POST", "/ask", {"question": QUESTION}, headers=key)

    assert (again.status_code, again.json()["run"], user.messages.count()) == (200, first["run"], 2)
    assert error_of(api.send("POST", "/ask", {"question": "And hotels?"}, headers=key)) == (409, "conflict")


def test_a_question_past_the_limit_is_too_large(api):
    assert error_of(api.send("POST", "/ask", {"question": "a" * 4001})) == (413, "too_large")
