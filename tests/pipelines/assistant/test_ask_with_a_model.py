import json
import re

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError

from memory import storage
from memory.facts.remembering import remember
from memory.jobs import requeue, wait_for
from memory.knowledge.access import get_collection, set_readers
from pipelines.assistant.answers import get_exchange
from pipelines.assistant.asking import ask
from pipelines.models import Run
from tests.support.chat_server import Failure, ToolCall

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("handbooks")]

LEAVE = "How many days of annual leave do I get?"
QUOTE = "Full-time employees get 25 days of paid annual leave"
HOTEL = "The limit for a hotel is $180 a night."
NOT_COVERED = {"basis": "none"}


def citing(quote, answer="You get 25 days"):
    """A reply that cites the clause under whichever number the model was shown it."""

    def reply(request):
        number = int(re.findall(r"^\[(\d+)\] ", request.text[: request.text.index(quote)], re.MULTILINE)[-1])
        return {"answer": f"{answer} [{number}].", "citations": [{"number": number, "quote": quote}]}

    return reply


@pytest.fixture
def answer(user, chat_model):
    """Ask, and leave out the learning that a command would do afterwards."""

    def answer(question, *replies, **options):
        chat_model.script(*replies)
        return get_exchange(user=user, run_id=wait_for(ask(user=user, question=question, **options)).pk)

    return answer


def test_one_call_to_the_local_server_gives_a_checked_answer(command, chat_model):
    retyped = {"answer": "You get 25 days [1].", "citations": [{"number": 1, "quote": QUOTE.lower().replace("-", " ")}]}
    chat_model.script(f"<think>Clause {{1}}.</think>Here:\n```json\n{json.dumps(retyped)}\n```", {"facts": []})

    result = command("ask", LEAVE)

    assert (result["basis"], result["answer"]) == ("checked", "You get 25 days [1].")
    assert [(each["document"], each["version"], each["clause"], each["quote"]) for each in result["citations"]] == [
        ("staff-handbook.md", 1, "2.1", QUOTE)
    ]
    research, learning = chat_model.requests
    assert "Policy researcher" in research.text
    assert {"search_policies", "recall"} <= set(research.tools)
    assert LEAVE in learning.text
    assert Run.objects.get().model_calls == 1


def test_braces_in_a_question_or_a_clause_reach_the_model_as_typed(answer, chat_model, load):
    load("# Tools\n\nReturn {question} and {correction} tools.")

    answer("what is {tools} or {question}?", NOT_COVERED)

    assert "\nwhat is {tools} or {question}?\n" in chat_model.requests[0].text
    assert "Return {question} and {correction} tools." in chat_model.requests[0].text


@pytest.mark.parametrize(
    "wrong",
    [
        {"answer": "Forty days [2].", "citations": [{"number": 2, "quote": QUOTE}]},
        {"answer": "Forty days [99].", "citations": [{"number": 99, "quote": QUOTE}]},
        {"answer": "Forty days.", "citations": []},
        "Forty days.",
    ],
    ids=["wrong clause", "no such clause", "no citation", "prose"],
)
def test_a_bad_citation_is_retried_once_and_then_replaced_by_quoted_clauses(answer, chat_model, wrong):
    exchange = answer(LEAVE, wrong, wrong, report="md")

    assert len(chat_model.requests) == 2
    assert (exchange.basis, exchange.citations[0].clause) == ("quoted", "2.1")
    assert "did not pass the citation check" in exchange.answer
    assert "Forty" not in exchange.answer + storage.read(exchange.report).decode()


def test_a_model_that_says_nothing_also_gives_quoted_clauses(answer, chat_model):
    chat_model.default = ""

    assert answer(LEAVE).basis == "quoted"


def test_the_retry_is_told_what_was_wrong(answer, chat_model):
    invented = {"answer": "30 days [1].", "citations": [{"number": 1, "quote": QUOTE.replace("25", "30")}]}

    exchange = answer(LEAVE, invented, citing(QUOTE))

    assert (exchange.basis, exchange.answer) == ("checked", "You get 25 days [1].")
    assert "get 30 days of paid annual leave' is not a sentence of clause [1]" in chat_model.requests[1].text


def test_a_chinese_question_asks_for_chinese_and_is_refused_in_chinese(answer, chat_model):
    exchange = answer("年假可以折成股票吗？", NOT_COVERED)

    assert "in Chinese" in chat_model.requests[0].text
    assert (exchange.answer, exchange.citations) == ("现有文档未涉及这个问题。", ())


def test_a_clause_from_the_search_tool_can_still_be_cited_after_a_failed_run_resumes(answer, chat_model, user):
    failed = answer(LEAVE, ToolCall("search_policies", {"query": "hotel limit"}), Failure(401))
    assert HOTEL not in chat_model.requests[0].text
    chat_model.script(citing(HOTEL, "$180"))

    requeue(run := Run.objects.get(pk=failed.run))
    exchange = get_exchange(user=user, run_id=wait_for(run).pk)

    assert (exchange.answer, exchange.citations[0].clause) == ("$180 [1].", "3.1")
    assert len(chat_model.requests) == 3


def test_the_search_tool_keeps_to_the_users_collections(answer, chat_model, load):
    load("# Executive bonus\n\nThe executive bonus is 40% of salary.", collection="board")
    set_readers(collection=get_collection("board"), groups=[Group.objects.create(name="board")])

    answer("What is the executive bonus?", ToolCall("search_policies", {"query": "executive bonus"}), NOT_COVERED)

    assert chat_model.requests[1].tool_results == ["No clause was found."]
    assert "40%" not in chat_model.requests[1].text


def test_the_report_writer_adds_details_to_a_checked_answer(answer, chat_model):
    exchange = answer(LEAVE, citing(QUOTE), "<think>Hm.</think>```md\n- Five days carry over [1].\n```", report="md")

    assert "Report writer" in chat_model.requests[1].text
    assert storage.read(exchange.report).decode().partition("## Answer\n\n")[2] == (
        "You get 25 days [1].\n\n## Details\n\n- Five days carry over [1].\n\n"
        f"## Cited clauses\n\n### [1] staff-handbook.md, version 1, 2.1\n\n> {QUOTE}\n"
    )


@pytest.mark.parametrize("details", ["Invented [2].", "Invented."])
def test_details_that_stray_from_the_checked_citations_are_left_out(answer, details):
    report = storage.read(answer(LEAVE, citing(QUOTE), details, report="md").report).decode()

    assert "You get 25 days [1]." in report
    assert "Invented" not in report


def test_a_follow_up_gets_its_clause_and_the_conversation_with_no_extra_call(answer, chat_model):
    answer(LEAVE, citing(QUOTE), session="chat")

    exchange = answer("and for part-timers?", citing("in proportion to their hours", "Pro rata"), session="chat")

    assert exchange.citations[0].clause == "2.2"
    assert len(chat_model.requests) == 2
    assert "assistant: You get 25 days [1]." in chat_model.requests[1].text


def test_the_prompt_has_this_users_facts_and_nobody_elses(answer, chat_model, user, other_user):
    remember(user=user, text="My locker is 4417")
    remember(user=other_user, text="My locker is 9001")

    exchange = answer("What is my locker number?", {"basis": "personal", "answer": "It is 4417."})

    assert "4417" in chat_model.requests[0].text
    assert "9001" not in chat_model.requests[0].text
    assert (exchange.basis, exchange.citations) == ("personal", ())


def test_the_assistant_finds_the_last_report(answer):
    report = answer("Is there a pension?", NOT_COVERED, report="md").report

    def tell(request):
        return {"basis": "personal", "answer": request.tool_results[0]}

    reply = answer("Where is my last report?", ToolCall("list_files"), tell).answer

    assert reply.startswith(report)
    assert "a report on: Is there a pension?" in reply


def test_a_server_that_refuses_tools_still_gives_a_checked_answer(answer, chat_model):
    refusal = Failure(400, "gemma3:4b does not support tools")

    def reply(request):
        return refusal if request.tools else f"Final Answer: {json.dumps(citing(QUOTE)(request))}"

    chat_model.default = reply

    exchange = answer(LEAVE)

    assert (exchange.error, exchange.basis) == ("", "checked")


def test_a_wrong_key_fails_at_once_and_keeps_the_question(command, chat_model, user):
    chat_model.default = Failure(401, f"Incorrect API key provided: {chat_model.api_key}")

    with pytest.raises(CommandError, match=r"(?s)HTTP 401.*CREWKEEP_LLM_API_KEY.*runs retry") as raised:
        command("ask", LEAVE, "--user", "alice")

    assert chat_model.api_key not in str(raised.value)
    assert len(chat_model.requests) == 1
    assert [message.content for message in user.messages.all()] == [LEAVE]


def test_a_model_server_that_is_down_is_named(command, chat_model, settings):
    settings.CREWKEEP_LLM_RETRIES = 0
    chat_model.stop()

    with pytest.raises(CommandError, match=r"did not answer.*CREWKEEP_LLM_BASE_URL"):
        command("ask", LEAVE)
