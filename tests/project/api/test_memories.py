from tests.support.http import error_of


def texts(result):
    return [item["text"] for item in result["items"]]


def test_a_fact_is_remembered_corrected_and_recalled_as_of_then_and_now(api):
    old = api.ok("POST", "/memories", {"text": "I work in Suzhou", "scope": "/work"})

    new = api.ok("PATCH", f"/memories/{old['id']}", {"text": "I work in Chengdu"})

    assert new["scope"] == "/work"
    assert texts(api.ok("POST", "/memories/recall", {"query": "work"})) == ["I work in Chengdu"]
    assert texts(api.ok("POST", "/memories/recall", {"query": "work", "as_of": old["created_at"]})) == [old["text"]]
    assert texts(api.ok("POST", "/memories/recall", {"query": "work", "scope": "/home"})) == []
    assert texts(api.ok("GET", f"/memories/{new['id']}/versions")) == [old["text"], new["text"]]
    assert api.ok("GET", f"/memories/{old['id']}")["superseded_by"] == new["id"]
    assert error_of(api.send("PATCH", f"/memories/{old['id']}", {"text": "I work in Wuxi"})) == (409, "conflict")
    assert [api.ok("GET", f"/memories?state={state}")["count"] for state in ("active", "any")] == [1, 2]


def test_pinning_makes_no_new_version(api):
    fact = api.ok("POST", "/memories", {"text": "I like tea"})

    assert api.ok("PATCH", f"/memories/{fact['id']}", {"pinned": True}) == fact | {"pinned": True}


def test_forgetting_by_id_or_scope_takes_only_that(api):
    tea, *_ = [api.ok("POST", "/memories", {"text": f"I like {it}", "scope": f"/{it}"}) for it in ("tea", "jam", "rum")]

    assert error_of(api.send("POST", "/memories/forget", {})) == (422, "invalid")
    assert api.ok("DELETE", f"/memories/{tea['id']}")["facts"] == 1
    assert api.ok("POST", "/memories/forget", {"scope": "/jam"})["facts"] == 1
    assert texts(api.ok("GET", "/memories?state=any")) == ["I like rum"]


def test_a_secret_is_refused(api):
    assert error_of(api.send("POST", "/memories", {"text": "My password is hunter2!x"})) == (422, "invalid")


def test_pages_cover_the_list_once_in_a_fixed_number_of_queries(api, django_assert_max_num_queries):
    for number in range(12):
        api.ok("POST", "/memories", {"text": f"Box {number} is mine", "at": "2024-01-01"})

    with django_assert_max_num_queries(2 * 5):
        pages = [api.ok("GET", f"/memories?limit=10&offset={offset}") for offset in (0, 10)]

    assert [(page["count"], len(page["items"])) for page in pages] == [(12, 10), (12, 2)]
    assert len({text for page in pages for text in texts(page)}) == 12
