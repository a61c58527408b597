import time

import pytest

from project.server import rates
from project.server.rates import Allowance, RateLimited
from tests.support.http import Api, error_of


def statuses(api, times, path="/crews"):
    return [api.send("GET", path).status_code for _ in range(times)]


def test_past_the_limit_a_user_waits_whichever_token_they_use_and_others_do_not(api, user, other_user, settings):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 2

    assert statuses(api, 3) == [200, 200, 429]
    refused = Api(user).send("GET", "/crews")
    assert error_of(refused) == (429, "rate_limited")
    assert 0 < int(refused["Retry-After"]) <= 60
    assert statuses(Api(other_user), 1) == [200]


def test_a_service_is_counted_for_each_user_that_it_acts_for(other_user, settings):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 1
    service = Api(other_user, service=True)

    assert statuses(service, 2, "/crews?user=a") + statuses(service, 1, "/crews?user=b") == [200, 429, 200]


def test_wrong_tokens_are_limited_without_shutting_out_the_right_one(api, client, settings):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 1

    guesses = [client.get("/api/v1/crews", headers={"Authorization": f"Bearer {n}"}).status_code for n in range(2)]

    assert guesses + statuses(api, 1) == [401, 429, 200]


def test_the_page_and_the_api_share_the_limit_on_runs_and_the_question_is_kept(api, visitor, user, settings):
    settings.CREWKEEP_RUNS_PER_MINUTE = 1
    api.ok("POST", "/ask", {"question": "Leave?"})

    page = visitor.post("/", {"question": "Hotels?"})

    assert (page.status_code, user.runs.count()) == (429, 1)
    assert "Hotels?</textarea>" in page.text
    assert error_of(api.send("POST", "/runs", {"crew": "sales-analysis"})) == (429, "rate_limited")


def test_pages_are_limited_too(visitor, settings):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 1

    assert [visitor.get("/files/").status_code for _ in range(2)] == [200, 429]


def test_an_allowance_comes_back_after_its_window(with_redis):
    allowance = Allowance(("test",), most=1, seconds=1)
    allowance.spend()
    with pytest.raises(RateLimited) as limited:
        allowance.spend()

    time.sleep(limited.value.seconds + 0.05)

    allowance.spend()


def test_with_redis_a_limit_holds_across_processes(api, with_redis, settings):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 2
    assert statuses(api, 2) == [200, 200]

    # Another process has counted nothing of its own.
    rates.counters.local.clear()

    assert statuses(api, 1) == [429]


def test_a_limit_holds_on_while_redis_is_down_and_redis_is_not_asked_each_time(api, with_redis, settings, caplog):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 3
    assert statuses(api, 1) == [200]

    with_redis.stop()

    assert statuses(api, 3) == [200, 200, 429]
    assert caplog.text.count("because Redis failed") == 1
