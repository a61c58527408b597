import io

import docx
import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError

from memory import storage
from memory.jobs import wait_for
from memory.knowledge.access import get_collection, set_readers
from memory.knowledge.ingestion import ingest
from memory.models import Message
from memory.users import OPERATOR
from pipelines.artifacts.models import Artifact
from pipelines.assistant.questions import ask
from pipelines.models import Run
from project.management.commands.demo import HANDBOOKS

pytestmark = pytest.mark.usefixtures("handbooks")

LEAVE = "How many days of annual leave do I get?"


def clauses(result):
    return [citation["clause"] for citation in result["citations"]]


@pytest.mark.parametrize(
    ("question", "notice", "document", "clause", "words"),
    [
        (LEAVE, "No chat model is set.", "staff-handbook.md", "2.1", "25 days"),
        ("试用期多长时间？", "未设置对话模型。", "员工手册.md", "第一条", "三个月"),
        ("员工手册第7条", "未设置对话模型。", "员工手册.md", "第七条", "600元"),
    ],
)
def test_the_best_clause_is_quoted_with_a_notice_in_the_questions_language(
    command, question, notice, document, clause, words
):
    result = command("ask", question)

    first = result["citations"][0]
    assert (first["document"], first["version"], first["clause"]) == (document, 1, clause)
    assert words in first["quote"]
    assert result["answer"].startswith(notice)
    assert first["quote"] in result["answer"]
    assert (result["basis"], result["report"]) == ("quoted", None)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("Do employees get stock options?", "do not cover"),
        ("Can I bring my dog to the office?", "do not cover"),
        ("公司有股票期权吗？", "未涉及"),
        ("红烧肉怎么做？", "未涉及"),
    ],
)
def test_a_question_that_only_shares_a_word_with_the_documents_cites_nothing(command, question, words):
    result = command("ask", question)

    assert (result["basis"], result["citations"]) == ("not_covered", [])
    assert words in result["answer"]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("员工手册第7条", ["第七条"]),
        ("员工手册第500条规定了什么？", []),
        ("Staff handbook section 3", ["3.1", "3.2", "3.3"]),
    ],
)
def test_a_question_that_only_names_a_clause_gets_that_clause_or_nothing(command, question, expected):
    assert sorted(clauses(command("ask", question))) == expected


def test_only_what_bears_on_the_question_is_quoted(command):
    assert "2.3" not in clauses(command("ask", LEAVE))


def test_a_statement_about_oneself_is_acknowledged(command):
    assert command("ask", "I live in Leeds.")["answer"].startswith("Noted.")


def test_a_number_that_the_documents_only_mention_gives_the_clause_that_mentions_it(command):
    ingest(content=b"# Pay\n\nDeferred bonuses follow Section 409A of the tax code.", filename="pay.md", user=OPERATOR)

    assert command("ask", "Section 409A?")["citations"][0]["document"] == "pay.md"


def test_a_chinese_abbreviation_finds_the_clause_that_spells_it_out(command):
    ingest(
        content="第一条 职工每月可以领取餐费补贴三百元。\n第二条 职工可以申请换休。".encode(),
        filename="福利.md",
        user=OPERATOR,
    )

    assert command("ask", "我有餐补吗？")["citations"][0]["document"] == "福利.md"


def test_with_an_embedder_meaning_decides_what_is_covered(with_embedder, command):
    command("reindex")

    assert clauses(command("ask", "How long is maternity leave?"))[0] == "2.4"
    assert clauses(command("ask", "Does the company pay for a gym membership?")) == []


@pytest.mark.parametrize(
    ("questions", "clause"),
    [
        ([LEAVE, "and for part-timers?"], "2.2"),
        (["How do I change my schedule?", "and for part-timers?"], "1.4"),
        ([LEAVE, "When does it lapse?", "and for part-timers?"], "2.2"),
        (["Can I accept a gift from a supplier?", "Why?"], "4.1"),
        ([LEAVE, "And does it expire?"], "2.1"),
        ([LEAVE, "And what is the hotel limit?"], "3.1"),
        ([LEAVE, "Is overtime paid?"], "1.2"),
        (["年假有几天？", "那兼职的呢？"], "第五条"),
    ],
)
def test_a_follow_up_is_read_with_the_question_before_it(command, questions, clause):
    results = [command("ask", question, "--session", "chat") for question in questions]

    assert clauses(results[-1])[0] == clause


@pytest.mark.parametrize(
    ("first", "second"),
    [(LEAVE, "What is the wifi password?"), (LEAVE, "And the wifi password?"), ("年假有几天？", "那股票期权呢？")],
)
def test_a_new_subject_does_not_borrow_the_last_ones_clauses(command, first, second):
    command("ask", first, "--session", "chat")

    assert clauses(command("ask", second, "--session", "chat")) == []


def test_the_question_and_its_answer_are_messages_of_the_conversation(command, user):
    result = command("ask", LEAVE, "--user", "alice", "--session", "monday")

    messages = user.conversations.get(session="monday").messages.oldest_first()
    assert [(message.role, message.content, str(message.run_id)) for message in messages] == [
        ("user", LEAVE, result["run"]),
        ("assistant", result["answer"], result["run"]),
    ]


def test_a_question_is_embedded_once_for_its_recalls_and_its_search(embedding_server, command, user):
    command("reindex")

    wait_for(ask(user=user, question=LEAVE))

    assert embedding_server.texts.count(LEAVE) == 1


def test_the_same_key_gives_the_same_answer_and_no_new_message(command, user):
    first, second = (command("ask", LEAVE, "--key", "k", "--user", "alice") for _ in range(2))

    assert first == second
    assert (user.conversations.count(), user.messages.count()) == (1, 2)


def test_the_assistant_also_runs_as_any_other_crew(command):
    result = command("run", "policy-assistant", "--input", f"question={LEAVE}")

    assert "25 days" in result["output"]
    assert list(Message.objects.oldest_first().values_list("content", flat=True)) == [LEAVE, result["output"]]


def test_a_report_is_stored_by_month_and_recorded_with_its_user_and_conversation(command, user):
    result = command("ask", LEAVE, "--report", "--user", "alice", "--session", "monday")

    report = Artifact.objects.get(key=result["report"])
    assert (report.user, report.run.conversation.session, str(report.run_id)) == (user, "monday", result["run"])
    assert report.key.startswith(f"reports/{report.run.created_at:%Y/%m}/")
    text = storage.read(report.key).decode()
    assert all(part in text for part in (LEAVE, "No chat model", "[1] staff-handbook.md, version 1, 2.1", "25 days"))


def test_a_word_report_is_in_the_questions_language(command):
    result = command("ask", "试用期多长时间？", "--report-format", "DOCX")

    texts = [paragraph.text for paragraph in docx.Document(io.BytesIO(storage.read(result["report"]))).paragraphs]
    assert texts[0] == "制度查询报告"
    assert result["citations"][0]["quote"] in texts


def test_a_long_clause_is_quoted_by_the_part_that_matches(command, load):
    rows = [f"Grade {number} receives a meal allowance of {number} dollars." for number in range(100)]
    load("# Allowances\n\n" + "\n\n".join([*rows[:70], "Divers receive a wetsuit allowance.", *rows[70:]]))

    quote = command("ask", "Do divers receive a wetsuit allowance?")["citations"][0]["quote"]

    assert "Divers receive a wetsuit allowance." in quote
    assert len(quote) <= 500


def test_a_restricted_collection_answers_only_its_groups(command, load, user, other_user):
    load("# Executive bonus\n\nThe executive bonus is 40% of salary.", collection="board")
    board = Group.objects.create(name="board")
    set_readers(collection=get_collection("board"), groups=[board])
    user.groups.add(board)

    assert "40%" in command("ask", "What is the executive bonus?", "--user", "alice")["answer"]
    assert command("ask", "What is the executive bonus?", "--user", "bob")["citations"] == []


@pytest.mark.parametrize(
    ("question", "message"), [("", "is empty"), (" \n？", "is empty"), ("x" * 4001, "MAX_QUESTION_CHARS allows 4,000")]
)
def test_a_bad_question_is_refused_and_nothing_is_stored(command, question, message):
    with pytest.raises(CommandError, match=message):
        command("ask", question)

    assert not Run.objects.exists()
    assert not Message.objects.exists()


def test_a_real_statute_gives_the_article_on_probation(command, shared_data):
    command("ingest", shared_data / "documents" / "zh_labor_contract_law.docx")

    first = command("ask", "三年以上固定期限劳动合同的试用期最长多久？")["citations"][0]

    assert first["clause"] == "第十九条"
    assert "试用期不得超过六个月" in first["quote"]


def test_crewai_is_not_imported(crewkeep):
    crewkeep.run("ingest", HANDBOOKS / "staff-handbook.md")

    done = crewkeep.run("ask", LEAVE, "--report", PYTHONPROFILEIMPORTTIME="1")

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "25 days" in done.stdout
    assert "pipelines.assistant.citations" in imported
    assert "crewai" not in imported
