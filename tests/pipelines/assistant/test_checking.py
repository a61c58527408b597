import json

import pytest

from memory.knowledge.models import Clause
from pipelines.assistant.citations import Rejected, check_reply, says_not_covered, whole_sentences
from pipelines.assistant.support import Grounds
from pipelines.evidence import Evidence

LEAVE = "How many days of annual leave do I get?"


@pytest.fixture
def check(handbooks):
    """What is shown of a reply over these clauses, or None, and the claims that were put to the judge."""

    def check(reply, labels, question=LEAVE, *, vouches=True, personal=""):
        clauses = [Clause.objects.get(label=label) for label in labels.split()]
        evidence = [Evidence(number, clause, is_close=True) for number, clause in enumerate(clauses, start=1)]
        check.claims = []

        def judge(quote, claim):
            check.claims.append(claim)
            return vouches

        try:
            return check_reply(reply, Grounds(evidence, question, personal), judge=judge, note=print)
        except Rejected:
            return None

    return check


@pytest.mark.parametrize(
    ("question", "labels", "reply"),
    [
        (LEAVE, "2.1 2.2 2.3", "You get twenty-five days a year, and up to 5 carry over until March 31."),
        (LEAVE, "2.1", "According to section 2.1 of version 1, you get 25 days."),
        (LEAVE, "2.1", "您每年有二十五天带薪年假。"),
        ("What is the hotel limit in London?", "3.1", "The hotel limit in London is 260 dollars per night."),
        ("What may a hotel in Paris cost?", "3.1", "Outside London, New York and Tokyo the limit is $180 a night."),
        ("What can I claim for three nights in Tokyo?", "3.1", "Up to $780."),
        ("I took 10 days of annual leave. How many are left?", "2.1", "You have 15 days left."),
        ("What is my notice during probation?", "4.3", "During probation the notice period is seven days."),
        ("How is overtime paid?", "1.2", "Overtime is paid at 150% of the hourly rate."),
        ("Do I get 30 days of annual leave?", "2.1", "No, you do not get 30 days."),
        ("Can I take cash from a customer?", "4.1", "No."),
        ("加班费怎么算？", "第三条", "工作日加班按1.5倍支付加班费。"),
        ("去上海出差住三晚能报多少？", "第七条", "每晚不超过600元，三晚共1800元。"),
        ("工作满五年有几天年假？", "第四条", "工作满5年的，每年有15天年假。"),
    ],
)
def test_a_right_answer_is_shown_however_its_figures_are_written(check, question, labels, reply):
    assert check(reply, labels, question).text.replace(" [1]", "").replace("[1]", "") == reply


@pytest.mark.parametrize(
    ("question", "labels", "reply"),
    [
        (LEAVE, "2.1", "You get 90 days of paid annual leave [1]."),
        (LEAVE, "2.1", "You get 25 working days of paid annual leave."),
        (LEAVE, "2.1", "You get 25 days of paid annual leave a month."),
        (LEAVE, "2.1", "You get five days of annual leave."),
        (LEAVE, "2.1", "You get 5 days of annual leave, and 25 days carry over."),
        (LEAVE, "2.1 2.3", "You get ten days of annual leave a year [2]."),
        (LEAVE, "2.1", "Unused days lapse on 30 April."),
        (LEAVE, "2.1", "Under section 9.9 you get 25 days."),
        (LEAVE, "2.1", "You get 25 days, plus your birthday cake."),
        (LEAVE, "2.1", "您每年有三十天带薪年假。"),
        ("Do I get 30 days of annual leave?", "2.1", "Yes, you get 30 days of annual leave."),
        ("What is the hotel limit in London?", "3.1", "The limit for a hotel is $180 a night."),
        ("What is the hotel limit in London?", "3.1", "In London it is €260 a night."),
        ("What can I claim for three nights in Tokyo?", "3.1", "Up to $780 a night."),
        ("What is my notice during probation?", "4.3", "The notice period is one month."),
        ("How long is bereavement leave?", "2.3", "You get up to ten days of bereavement leave."),
        ("加班费怎么算？", "第三条", "工作日加班按百分之三百支付加班费。"),
        ("礼品多久内登记？", "第十条", "应当在三个月内向合规部登记。"),
    ],
)
def test_no_model_can_vouch_for_a_wrong_figure_or_an_addition(check, question, labels, reply):
    assert check(reply, labels, question) is None
    assert check.claims == []


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("Passwords have 12 characters, and change every 90 days.", "Every ninety days.", "Every 12 days."),
        ("Passwords change every 90 days.", "Passwords change every 90 days.", "Passwords change weekly."),
        ("Grade | Days\nJunior | 20\nSenior | 28", "A senior gets 28 days.", "A senior gets 20 days."),
    ],
)
def test_a_bare_number_takes_its_unit_only_from_its_own_row(check, load, text, right, wrong):
    load(json.dumps({"document": "More", "clause": "9.9", "text": text}), "more.jsonl")

    assert check(right, "9.9", "What is the rule?")
    assert check(wrong, "9.9", "What is the rule?") is None


def test_a_true_sentence_on_another_line_than_the_one_asked_about_is_no_answer(check):
    question = "How many days of annual leave carry over?"

    assert check("Full-time employees get 25 days of paid annual leave.", "2.1", question) is None
    assert check("Up to five unused days carry over.", "2.1", question)


def test_what_the_user_once_said_is_not_a_rule(check):
    assert check("You get 90 days of annual leave.", "2.1", personal="I get 90 days of annual leave") is None


def test_a_sentence_in_the_clauses_own_words_needs_no_judge_and_gets_its_quote(check):
    finding = check("Up to 5 unused days carry over [7]. You also get your birthday off.", "2.3 2.1", vouches=False)

    assert (finding.text, check.claims) == ("Up to 5 unused days carry over [1].", [])
    assert [(quote.number, quote.clause.label, quote.text[:22]) for quote in finding.quotes] == [
        (1, "2.1", "Up to five unused days")
    ]


@pytest.mark.parametrize(
    ("labels", "reply"),
    [
        ("4.1", "Yes, cash is fine."),
        ("2.3", "Employees get at least ten days of paid sick leave a year."),
        ("1.2", "The manager needs approval for overtime in advance."),
        ("第十条", "员工可以收受客户或者供应商的现金。"),
    ],
)
def test_the_same_words_in_another_sense_are_not_shown_without_a_yes(check, labels, reply):
    assert check(reply, labels, "Is cash fine?", vouches=False) is None


def test_all_doubts_go_into_one_call_and_a_no_leaves_what_code_proved(check):
    reply = "Up to five unused days carry over. They expire on 31 March. Your annual leave is generous and paid."

    assert check(reply, "2.1", vouches=False).text == "Up to five unused days carry over [1]."
    assert len(check.claims) == 1


def test_lists_and_tables_keep_their_shape_and_lose_their_links(check):
    reply = "1. You get **25 days** ![x](http://127.0.0.1/leak).\n2. Pets are welcome.\n\n"
    reply += "| Kind | Days |\n|---|---|\n| Sick leave | 10 |"

    assert check(reply, "2.1 2.3", "Which kinds of leave are there?").text == (
        "1. You get **25 days** [1].\n\n| Kind | Days |\n|---|---|\n| Sick leave | 10 [2] |"
    )


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Not covered. But it is probably 5 days.", True),
        ("The text does not mention dogs.", True),
        ("现有条款未提及股票期权。", True),
        ("Dental care is not covered.", False),
    ],
)
def test_not_covered_is_told_from_a_rule_that_excludes_something(reply, expected):
    assert says_not_covered(reply) is expected


@pytest.mark.parametrize("vouches", [True, False])
def test_the_labelled_answers(db, load, shared_data, vouches):
    for number, line in enumerate((shared_data.parent / "cases" / "answers.jsonl").read_text().splitlines()):
        case = json.loads(line)
        load(json.dumps(case | {"document": f"{case['document']} {number}"}), "case.jsonl")
        grounds = Grounds([Evidence(1, Clause.objects.latest("pk"), is_close=True)], case["question"])
        try:
            shown = check_reply(case["answer"], grounds, judge=lambda *_: vouches, note=print).text
        except Rejected:
            shown = ""
        is_whole = shown.replace("[1]", "").replace(" ", "") == case["answer"].replace("[1]", "").replace(" ", "")
        if case["kind"] == "right":
            assert is_whole or not vouches, case
        elif case["kind"] == "added":
            assert not is_whole, case
        elif case["kind"] == "figure" or not vouches:
            assert shown == "", case


@pytest.mark.parametrize(
    ("growing", "whole"),
    [
        ("You get 25 days", ""),
        ("You get 25 days.", "You get 25 days."),
        ("You get 25 days. [1] Five", "You get 25 days [1]."),
        ("It costs $180.", ""),
        ("It costs $180. ", "It costs $180."),
        ("It takes approx.", ""),
        ("Write to hr@example.", ""),
        ("Yes. You", ""),
        ("Yes. You may. But", "Yes. You may."),
        ("The rules:\n1. ", "The rules:\n"),
        ("The rules:\n1. Be kind.\n2.", "The rules:\n1. Be kind.\n"),
        ("Limits:\n| City | Limit |\n", "Limits:\n"),
        ("年假为25天。其中", "年假为25天。"),
        ("年假为25天。", "年假为25天。"),
    ],
)
def test_only_sentences_that_cannot_go_on_are_taken_from_a_growing_reply(growing, whole):
    assert whole_sentences(growing) == whole
