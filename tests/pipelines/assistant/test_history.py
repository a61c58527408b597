from datetime import date

import pytest
from django.core.management import CommandError

from pipelines.assistant.answers import get_exchange
from pipelines.assistant.intents import time_asked_about
from tests.support.chat_server import ToolCall
from tests.support.http import Api

RULES = """# Staff rules

## 1 Annual leave

Employees get {} days of annual leave.

## 2 Hotels

A hotel may cost ${} a night.

## 3 {}
"""
LEAVE = "How many days of annual leave do we get?"


@pytest.fixture(autouse=True)
def versions(request):
    if request.function.__name__.startswith("test_only_a_date"):
        return
    load = request.getfixturevalue("load")
    load(RULES.format(20, 100, "Parking\n\nParking is free."), effective_on=date(2020, 1, 1))
    load(RULES.format(25, 150, "Bicycles\n\nThe shed holds bicycles."), effective_on=date(2024, 7, 1))


def cited(exchange):
    return [(each.version, each.clause) for each in exchange.citations]


@pytest.mark.parametrize(
    ("question", "day"),
    [
        ("How many days did we get in 2025?", "2025-12-31"),
        ("In March 2024, what was the hotel limit?", "2024-03-31"),
        ("What was the limit on 5 May 2023?", "2023-05-05"),
        ("What was last year's limit?", "2025-12-31"),
        ("What did we get before 2024?", "2023-12-31"),
        ("I joined in 2021. How many days did I get that year?", "2021-12-31"),
        ("And in 2022?", "2022-12-31"),
        ("2025年年假有几天？", "2025-12-31"),
        ("去年的住宿标准是多少？", "2025-12-31"),
        ("I joined in 2021, what do I get now?", None),
        ("I joined in 2021. How many days do I get?", None),
        ("How many days do I get if I was hired in 2021?", None),
        ("Can I use the days left from last year?", None),
        ("May I claim for 2000 miles?", None),
        ("Does the Data Protection Act 2018 apply?", None),
        ("我2021年入职，年假有几天？", None),
    ],
)
def test_only_a_date_in_the_part_that_asks_is_the_time_of_the_rule(question, day):
    asked = time_asked_about(question, today=date(2026, 6, 1))

    assert (asked and asked.day.isoformat()) == day


@pytest.mark.parametrize(
    "question", ["How many days of annual leave did we get in 2023?", "What was the annual leave in the old version?"]
)
def test_a_question_about_the_past_quotes_the_version_of_that_time_and_says_which(asked_for, question):
    exchange = asked_for(question)

    assert (cited(exchange), exchange.is_outdated) == ([(1, "1")], False)
    assert "version 1, which took effect on 2020-01-01" in exchange.answer.partition("\n")[0]


def test_a_year_with_two_versions_says_so(asked_for):
    assert "Another version applied before" in asked_for("How much annual leave did we get in 2024?").answer


def test_a_time_before_any_version_is_not_answered_from_todays(asked_for):
    exchange = asked_for("How much annual leave did we get in 2015?")

    assert (exchange.basis, "took effect on 2020-01-01" in exchange.answer) == ("not_covered", True)


def test_a_follow_up_keeps_the_time_or_changes_it(asked_for):
    asked_for(LEAVE, session="s")

    assert cited(asked_for("And in 2022?", session="s")) == [(1, "1")]
    assert cited(asked_for("And what may a hotel cost a night?", session="s"))[0] == (1, "2")


def test_the_command_and_the_api_take_a_day(command, user):
    assert command("ask", LEAVE, "--as-of", "2022-02-02")["citations"][0]["version"] == 1
    Api(user).ok("POST", "/ask", {"question": LEAVE, "as_of": "2022-02-02"})
    assert user.runs.get().inputs["as_of"] == "2022-02-02"
    with pytest.raises(CommandError, match="ISO 8601"):
        command("ask", LEAVE, "--as-of", "soon")


def test_a_model_is_shown_that_version_and_cannot_answer_from_todays(answer, chat_model):
    question = "How many days of annual leave did we get in 2023?"

    assert answer(question, "You got 25 days of annual leave.").basis == "quoted"
    assert answer(question, "In 2023 you got 20 days of annual leave.", "Yes").basis == "checked"
    assert "(version 1, from 2020-01-01)" in chat_model.requests[0].text


def test_the_search_tool_takes_a_day(answer, chat_model):
    answer("Is there a pension?", ToolCall("search_policies", {"query": "hotel", "as_of": "2021-01-01"}), "Not covered")

    assert "$100" in chat_model.requests[1].tool_results[0]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What changed in annual leave?", [(1, "1"), (2, "1")]),
        ("How has the hotel rule changed since 2021?", [(1, "2"), (2, "2")]),
        ("What changed in parking?", [(1, "3")]),
        ("What changed in pensions?", []),
        ("What changed in 2022?", []),
    ],
)
def test_what_changed_is_answered_from_both_versions(asked_for, question, expected):
    assert cited(asked_for(question))[: len(expected) or None] == expected


def test_what_changed_in_a_document_lists_every_change(asked_for):
    answer = asked_for("What changed in the staff rules?").answer

    assert all(words in answer for words in ("20 days", "25 days", "$100", "$150", "Parking is free", "bicycles"))


def test_an_old_answer_says_that_its_clause_has_changed(asked_for, load, user, client):
    leave, hotel = asked_for(LEAVE, session="s"), asked_for("What may a hotel cost?", session="s")
    load(RULES.format(28, 150, "Bicycles\n\nThe shed holds bicycles."))
    client.force_login(user)

    page = client.get(f"/conversations/{user.conversations.get().pk}/").text

    assert [get_exchange(user=user, run_id=each.run).citations[0].change for each in (leave, hotel)] == [
        "changed",
        None,
    ]
    assert page.count("has changed since") == 1
