from datetime import date

import pytest
from django.core.management import CommandError

from memory.errors import NotFound
from memory.jobs import wait_for
from memory.knowledge.access import get_collection, set_readers
from memory.knowledge.models import Document
from memory.knowledge.versions import retire
from pipelines.assistant.answers import get_exchange, get_exchanges, open_citation
from pipelines.assistant.models import Citation
from pipelines.assistant.questions import ask

HOTELS = "The hotel limit is {} dollars a night."
FLIGHTS = "Flights are booked in economy class."
MEALS = "Meals are repaid against a receipt."


def articles(*texts):
    return "\n\n".join(f"Article {number} {text}" for number, text in enumerate(texts, start=1))


@pytest.fixture
def asked(load, user):
    load(articles(HOTELS.format(300), FLIGHTS, MEALS), effective_on=date(2020, 1, 1))
    questions = ["What is the hotel limit?", "Which class are flights booked in?", "Are meals repaid?"]
    return [get_exchange(user=user, run_id=wait_for(ask(user=user, question=each)).pk) for each in questions]


def changes(rows):
    return [(row["clause"], row["change"], row["new_clause"], row["quote_remains"]) for row in rows]


def test_a_citation_opens_its_clause_with_the_quote_marked(asked, user):
    citation = asked[0].citations[0]
    Citation.objects.filter(pk=citation.id).update(quote="hotel limit", start=14)

    marked = open_citation(user=user, citation_id=citation.id)

    assert (marked.before, marked.quote, marked.after) == ("Article 1 The ", "hotel limit", " is 300 dollars a night.")
    assert marked.in_force


def test_an_old_answer_still_opens_its_old_text(asked, load, user):
    load(articles(HOTELS.format(500), FLIGHTS, MEALS))

    marked = open_citation(user=user, citation_id=asked[0].citations[0].id)

    assert "300 dollars" in marked.quote
    assert not marked.in_force


def test_another_user_finds_neither_the_answer_nor_its_citation(asked, other_user):
    assert get_exchanges(user=other_user, run_ids=[asked[0].run]) == {}
    with pytest.raises(NotFound):
        get_exchange(user=other_user, run_id=asked[0].run)
    with pytest.raises(NotFound):
        open_citation(user=other_user, citation_id=asked[0].citations[0].id)


def test_a_clause_no_longer_opens_once_its_collection_is_closed(asked, user):
    set_readers(collection=get_collection("general"), groups=[])

    with pytest.raises(NotFound):
        open_citation(user=user, citation_id=asked[0].citations[0].id)


def test_a_conversations_answers_take_four_queries(asked, user, django_assert_num_queries):
    waiting = ask(user=user, question="Not answered yet?")

    with django_assert_num_queries(4):
        exchanges = get_exchanges(user=user, run_ids=[waiting.pk, *(exchange.run for exchange in asked)])

    assert (exchanges[waiting.pk].status, exchanges[waiting.pk].basis) == ("queued", None)
    assert [exchanges[exchange.run] for exchange in asked] == asked


def test_only_the_answers_that_cited_a_changed_clause_are_outdated(asked, load, command):
    assert command("outdated_answers") == []
    load(articles(HOTELS.format(500), FLIGHTS, MEALS))

    [row] = command("outdated_answers")

    assert (row["run"], row["user"], row["version"], row["new_version"]) == (str(asked[0].run), "alice", 1, 2)
    assert changes([row]) == [("Article 1", "changed", "Article 1", False)]
    assert "What is the hotel limit?" in command("outdated_answers", "rules.md", json=False)


def test_a_version_that_is_yet_to_come_can_be_checked_ahead(asked, load, command):
    load(articles(HOTELS.format(300) + " Breakfast is extra.", MEALS), effective_on=date(2999, 1, 1))

    assert command("outdated_answers") == []
    assert changes(command("outdated_answers", "rules.md", "--against", 2)) == [
        ("Article 3", "renumbered", "Article 2", True),
        ("Article 2", "removed", None, False),
        ("Article 1", "changed", "Article 1", True),
    ]


def test_every_answer_from_a_retired_document_is_outdated(asked, command):
    retire(document=Document.objects.get())

    assert [row["change"] for row in command("outdated_answers")] == ["retired"] * 3


def test_an_unknown_document_is_refused(command):
    with pytest.raises(CommandError, match="no document named"):
        command("outdated_answers", "nothing.md")
