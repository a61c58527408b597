import pytest

from tests.support.http import error_of


def test_unknown_paths_and_methods_fail_in_the_one_shape(api):
    wrong_method = api.send("PUT", "/memories")

    assert error_of(api.send("GET", "/nothing")) == (404, "not_found")
    assert error_of(api.send("GET", "/runs/not-an-id")) == (404, "not_found")
    assert error_of(wrong_method) == (405, "method_not_allowed")
    assert set(wrong_method["Allow"].split(", ")) == {"GET", "POST"}


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe\xfd", b"[" * 100_000, b'{"text": ' + b"1" * 10_000 + b"}"], ids=len)
def test_a_body_that_is_not_json_is_a_bad_request(api, body):
    assert error_of(api.post("/api/v1/memories", body, "application/json")) == (400, "bad_request")


def test_each_wrong_field_is_named(api):
    response = api.send("POST", "/memories", {"txt": "tea", "importance": 7, "at": "03/04/2024"})

    fields = {each["field"]: each["message"] for each in response.json()["error"]["fields"]}
    assert error_of(response) == (422, "invalid")
    assert set(fields) == {"text", "txt", "importance", "at"}
    assert "ISO 8601" in fields["at"]


@pytest.mark.parametrize("query", ["limit=0", "limit=201", "offset=-1", f"offset={10**30}"])
def test_paging_out_of_range_is_refused(api, query):
    assert error_of(api.send("GET", f"/runs?{query}")) == (422, "invalid")


def test_text_that_postgresql_rejects_reaches_no_query(api):
    assert api.ok("POST", "/memories", {"text": "tea\0 and \ud800cake"})["text"] == "tea\ufffd and \ufffdcake"
    assert api.ok("GET", "/runs?crew=%00")["count"] == 0
    assert api.send("GET", f"/documents/{10**30}").status_code == 404


def test_a_fault_of_the_server_has_the_shape_too_and_shows_nothing_of_itself(api, settings):
    settings.CREWKEEP_MAX_FACT_CHARS = "not a number"
    api.raise_request_exception = False

    response = api.send("POST", "/memories", {"text": "I like tea"})

    assert error_of(response) == (500, "server_error")
    assert "TypeError" not in response.text


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Shanghai"])
@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:00Z", "0002-01-01T00:00-18:30", "9999-12-31T23:59:59Z", "9998-12-31T23:59:59Z"]
)
def test_a_time_at_the_edge_of_the_calendar_breaks_neither_its_request_nor_later_ones(api, user, settings, zone, time):
    settings.TIME_ZONE = zone
    api.force_login(user)

    responses = [
        api.send("POST", "/messages", {"messages": [{"role": "user", "content": "Tea", "created_at": time}]}),
        *(api.send("POST", "/memories", {"text": f"Tea {name}", name: time}) for name in ("at", "expires_at")),
        *(api.send("POST", "/memories/recall", {"query": "tea", name: time}) for name in ("as_of", "since", "until")),
        api.send("POST", "/memories/recall", {"query": "tea"}),
        api.send("POST", "/search", {"query": "tea", "as_of": time}),
        *(api.send("GET", f"/messages?date={time}&archived={archived}") for archived in (True, False)),
        *(api.get(page) for page in ("/memory/", "/conversations/", "/api/v1/memories", "/api/v1/conversations")),
    ]

    assert {response.status_code for response in responses} <= {200, 201, 422}
