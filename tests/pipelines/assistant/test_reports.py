import io
from datetime import date

import docx
import pytest

from memory import storage
from memory.jobs import wait_for
from memory.jobs.job import requeue
from pipelines.assistant.intents import deliverable_for
from pipelines.models import Run
from project.management.commands.demo import HANDBOOKS
from project.web.transcripts import progress_of
from tests.support.chat_server import Failure

pytestmark = pytest.mark.usefixtures("handbooks")

LEAVE_RULES = "A report on all our leave rules"


def text_of(exchange):
    return storage.read(exchange.report).decode()


def clauses(exchange):
    return list(dict.fromkeys(each.clause for each in exchange.citations))


@pytest.mark.parametrize(
    "question", ["How do I report a lost phone?", "手机丢了向谁报告", "Where is my last report on leave?"]
)
def test_a_question_that_mentions_a_report_does_not_order_one(question):
    assert deliverable_for(question, wants_file=True) is None


def test_a_topic_report_has_every_clause_under_the_heading_and_no_other(asked_for):
    exchange = asked_for(LEAVE_RULES)

    assert clauses(exchange) == ["2.1", "2.2", "2.3", "2.4"]
    assert all(
        part in text_of(exchange) for part in ("## Sick leave", "| Parental leave [4] | 16 weeks |", "4. Parental")
    )


def test_a_report_lists_what_it_found_nothing_on(asked_for):
    exchange = asked_for("Write a report on hotels, gifts and pensions")

    assert clauses(exchange) == ["3.1", "4.1"]
    assert "## Nothing was found on\n\n- pensions" in text_of(exchange)
    assert exchange.answer.endswith("Nothing was found on: pensions.")


def test_a_chinese_report_follows_its_chapter(asked_for):
    assert clauses(asked_for("写一份关于假期规定的报告")) == ["第四条", "第五条", "第六条"]


def test_a_models_section_is_checked_and_what_it_leaves_out_is_quoted(answer, chat_model):
    chat_model.default = "Everybody gets 99 days."

    exchange = answer(LEAVE_RULES, "Full-time employees get **25 days** of paid annual leave. They also get 7 weeks.")

    report = text_of(exchange)
    assert "get **25 days** of paid annual leave [1].\n\n> Up to five unused days carry over" in report
    assert ("99 days" in report, "7 weeks" in report, exchange.basis) == (False, False, "checked")


def test_a_report_shows_its_progress_and_goes_on_where_it_stopped(answer, chat_model):
    run = Run.objects.get(pk=answer(LEAVE_RULES, "", "", Failure(401)).run)
    requeue(run)
    run.status = "running"
    assert progress_of(run).doing == "Writing section 3 of 4"
    chat_model.default = ""

    assert wait_for(run).status == "succeeded"
    assert len(chat_model.requests) == 5


@pytest.mark.slow
def test_a_training_plan_has_modules_and_a_quiz_with_its_answers(command):
    result = command("ask", "A training plan for travelling sales staff", "--report-format", "docx")

    document = docx.Document(io.BytesIO(storage.read(result["report"])))
    headings = [each.text for each in document.paragraphs if each.style.name == "Heading 1"]
    numbered = [each for each in document.paragraphs if each.style.name == "List Number"]
    assert "Module 1: Travel and expenses" in headings
    assert len({each._p.pPr.numPr.numId.val for each in numbered}) == 3
    texts = [each.text for each in numbered]
    assert "Fill in the gap: The limit for a hotel is ＿＿＿＿ a night." in texts
    assert "$180 [1]" in texts
    assert [cell.text for cell in document.tables[0].rows[1].cells][:2] == ["Travel and expenses [1]", "$180"]


def test_a_comparison_is_a_table_of_both_versions(command, load):
    text = (HANDBOOKS / "staff-handbook.md").read_text()
    load(text.replace("25 days", "28 days"), "staff-handbook.md", effective_on=date(2999, 1, 1))

    result = command("ask", "The staff handbook", "--report-kind", "comparison", "--as-of", "2999-01-01")

    [row] = [line for line in storage.read(result["report"]).decode().splitlines() if line.startswith("| 2.1")]
    assert all(part in row for part in ("changed", "25 days", "[1]", "28 days", "[2]"))
