import re
from datetime import timedelta

import pytest
from bs4 import BeautifulSoup
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from archive.archiving import archive
from memory import storage
from memory.chats.conversations import add_message, get_conversation
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from pipelines.assistant.models import Citation
from tests.support.chat_server import Failure
from tests.support.http import HANDBOOK, QUESTION, QUOTE, cited_reply, restrict


def read(visitor, url):
    response = visitor.get(url)
    assert response.status_code == 200
    return BeautifulSoup(response.text, "lxml")


def answered(visitor, question=QUESTION, at="/", **fields):
    url = visitor.post(at, {"question": question, **fields}).url.partition("#")[0]
    drain()
    return url


def test_without_a_model_the_answer_is_the_clauses_and_each_opens_with_its_quote_marked(visitor, handbook):
    source = read(visitor, answered(visitor)).select_one(".source")

    clause = read(visitor, source["href"]).select_one(".clause")
    assert QUOTE in source.text
    assert clause.mark.text == source.select_one(".quote").text
    assert visitor.get(clause.a["href"]).getvalue() == HANDBOOK.encode()


def test_a_models_answer_links_its_marker_to_the_quote_and_offers_the_report(visitor, handbook, chat_model):
    chat_model.script(cited_reply, QUOTE)

    answer = read(visitor, answered(visitor, report="md")).select_one(".answer")

    assert answer.select_one(".prose strong").text == "25 days"
    assert read(visitor, answer.select_one(".prose .cite")["href"]).mark.text == QUOTE
    assert QUOTE in visitor.get(answer.footer.a["href"]).getvalue().decode()
    assert QUESTION in read(visitor, "/files/").select_one(".rows").text


def test_an_old_citation_opens_its_old_text_and_says_so_until_access_is_taken_away(visitor, handbook):
    url = read(visitor, answered(visitor)).select_one(".source")["href"]
    ingest(content=HANDBOOK.replace("25", "30").encode(), filename="handbook.md", user=OPERATOR)

    text = read(visitor, url).select_one(".clause").text
    assert QUOTE in text
    assert "no longer in force" in text

    restrict("general")
    assert [visitor.get(path).status_code for path in (url, f"{url}original/")] == [404, 404]


def test_markup_in_questions_and_documents_stays_text(visitor, db):
    markup = "<img src=x onerror=alert(1)> ![a](http://127.0.0.1:9/a) **b**"
    ingest(content=f"1. Leave\nAnnual leave {markup}".encode(), filename="<img src=y>.txt", user=OPERATOR)

    chat = read(visitor, answered(visitor, f"annual leave {markup}"))
    pages = [chat, *(read(visitor, url) for url in (chat.select_one(".source")["href"], "/", "/conversations/"))]

    assert markup in chat.select_one(".question").text
    assert markup in chat.select_one(".source").text
    assert {image["src"] for page in pages for image in page("img")} == {"/static/web/logo.svg"}


@pytest.mark.parametrize(("question", "advice"), [("???", "in words"), ("a" * 4001, "at most 4000")], ids=len)
def test_a_refused_question_stays_in_the_box(visitor, user, question, advice):
    page = BeautifulSoup(visitor.post("/", {"question": question}).text, "lxml")

    assert page.textarea.text.strip() == question
    assert advice in page.select_one("[role=alert]").text
    assert not user.conversations.exists()


def test_a_question_in_the_queue_shows_its_progress_and_can_be_stopped_and_retried(visitor, user, handbook):
    url = visitor.post("/", {"question": QUESTION}).url
    waiting = read(visitor, url)
    progress = waiting.select_one(".steps")["data-progress"]
    assert "Starting" in visitor.get(progress).text
    user.runs.update(created_at=timezone.now() - timedelta(minutes=1))
    assert "Still waiting for a free worker" in visitor.get(progress).text

    visitor.post(waiting.select_one(".answer form")["action"])
    stopped = read(visitor, url)
    assert "Stopped" in stopped.select_one(".answer").text
    assert visitor.get(progress).status_code == 204

    assert [visitor.post(stopped.select_one(".answer form")["action"]).url for _ in range(2)] == [url, url]
    drain()
    assert QUOTE in read(visitor, url).select_one(".answer").text


def test_a_failed_answer_says_why(visitor, handbook, chat_model):
    chat_model.default = Failure(401, "The key is wrong")

    answer = read(visitor, answered(visitor)).select_one(".answer")

    assert "401" in answer.details.text
    assert answer.button.text == "Try again"


def test_an_answer_that_comes_after_a_later_question_stands_under_its_own(visitor, user, handbook):
    url = visitor.post("/", {"question": QUESTION}).url
    slow = user.runs.get()
    visitor.post(f"/runs/{slow.pk}/stop/")
    answered(visitor, "What is the limit for a hotel?", at=url)
    visitor.post(f"/runs/{slow.pk}/retry/")
    drain()

    _, first, _, second = read(visitor, url).select("#transcript article")

    assert (QUOTE in first.text, "$180" in second.text) == (True, True)


def test_a_question_that_cannot_be_tried_again_says_so(visitor, user):
    visitor.post("/", {"question": QUESTION})
    user.runs.update(status="failed", cleared="inputs")

    assert "cannot be tried again" in visitor.post(f"/runs/{user.runs.get().pk}/retry/", follow=True).text


@pytest.mark.parametrize("said", ["I live in Leeds.", "Remember that I live in Leeds", "我住在苏州。"])
def test_without_a_model_the_page_says_why_nothing_was_learned_and_offers_to_remember(visitor, user, handbook, said):
    url = answered(visitor, said)
    answered(visitor, "Thanks", at=url)
    answered(visitor, QUESTION, at=url)
    [offer] = read(visitor, url).select(".offer")
    assert "chat model" in offer.text

    visitor.post(offer["action"])

    assert (user.facts.get().text, user.facts.get().mentions.get().conversation) == (said, user.conversations.get())
    assert "I have remembered" in read(visitor, url).text


def test_a_secret_is_not_remembered_and_with_a_model_nothing_is_offered(visitor, user, settings):
    url = answered(visitor, "My password is hunter2!x")

    assert "another secret" in visitor.post(read(visitor, url).select_one(".offer")["action"], follow=True).text
    assert not user.facts.exists()
    settings.CREWKEEP_LLM_MODEL, settings.CREWKEEP_LLM_BASE_URL = "small", "http://127.0.0.1:9"
    assert not read(visitor, url).select(".offer")


def test_a_conversation_takes_as_many_queries_however_long_it_is(visitor, handbook):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            read(visitor, url)
        return len(captured)

    url = answered(visitor, report="md")
    few = queries()
    for _ in range(4):
        answered(visitor, at=url, report="md")

    assert Citation.objects.count() >= 5
    assert queries() == few


def test_a_long_conversation_opens_at_its_end_and_pages_back(visitor, user):
    conversation = get_conversation(user=user)
    for number in range(70):
        add_message(conversation=conversation, role="user", content=str(number))
    url = f"/conversations/{conversation.pk}/"

    latest = read(visitor, url)
    older = read(visitor, url + latest.select_one(".more")["href"])

    assert [int(turn.text) for page in (older, latest) for turn in page.select(".question")] == list(range(70))


@pytest.mark.django_db(transaction=True)
def test_an_archived_conversation_reads_as_before_and_says_when_the_archive_is_out_of_reach(
    visitor, handbook, settings
):
    def transcript():
        return re.sub(r"<input name=.csrf.*?>", "", str(read(visitor, url).select_one("#transcript")))

    url = answered(visitor)
    before = transcript()
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0

    assert archive().removed == 2
    assert transcript() == before

    for stored in storage.walk(""):
        storage.write(stored.key, b"damaged")
    assert "cannot be reached" in read(visitor, url).select_one("#transcript").text
