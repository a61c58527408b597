from datetime import date

import pytest

from pipelines.learning.dates import with_dates
from pipelines.learning.grounding import Reason, Ungrounded, ground
from pipelines.learning.prompts import read_proposal
from pipelines.learning.verdicts import may_be_same

THURSDAY = date(2024, 3, 14)


def grounded(said, proposal, asked=""):
    return ground(read_proposal(proposal), said=said, said_on=THURSDAY, asked=asked)


def kept(said, proposal, asked=""):
    try:
        return grounded(said, proposal, asked).text
    except Ungrounded:
        return None


@pytest.mark.parametrize(
    ("said", "statement"),
    [
        ("My locker is 4417.", "The user's locker is 4417."),
        ("I'm Ann and I work in Suzhou, so what leave do I get?", "The user works in Suzhou."),
        ("How much leave do I get as a part-timer?", "The user is a part-timer."),
        ("I like tea but I don't like coffee", "The user does not like coffee."),
        ("I like tea but I don't like coffee", "The user likes tea."),
        ("I live in Leeds and study law.", "The user studies law."),
        ("I no longer work in Suzhou.", "The user no longer works in Suzhou."),
        ("Please remember that my budget is 12,000 euros.", "The user's budget is 12000 euros."),
        ("My sister is allergic to nuts.", "The user's sister is allergic to nuts."),
        ("我对花生过敏，午餐有什么推荐？", "用户对花生过敏。"),
        ("I'm vegetarian and allergic to nuts.", "The user is allergic to nuts."),
        ("My doctor is Dr. Patel.", "The user's doctor is Dr. Patel."),
        ("我住在北京，对花生过敏", "用户对花生过敏"),
        ("我主要是做后端开发的", "用户主要是做后端开发"),
        ("我不喜欢靠窗的座位", "用户不喜欢靠窗的座位"),
        ("我在苏州工作，可以报销吗？", "用户在苏州工作"),
    ],
)
def test_the_users_statement_in_the_third_person_is_kept_as_proposed(said, statement):
    assert kept(said, statement) == statement


@pytest.mark.parametrize(
    ("said", "statement"),
    [
        ("I work in Suzhou.", "The user is 34 years old."),
        ("Where do I work?", "The user works in Suzhou."),
        ("What is my favourite colour?", "The user's favourite colour is blue."),
        ("Is my locker 4417?", "The user's locker is 4417."),
        ("If I moved to Chengdu, what would I earn?", "The user moved to Chengdu."),
        ("If I marry and I move to Chengdu, I get a flat.", "The user gets a flat."),
        ("我在哪里工作？", "用户在苏州工作"),
        ("我在哪里工作", "用户在苏州工作"),
        ("where do I work", "The user works in Suzhou."),
        ("我在苏州工作。", "用户今年三十岁"),
        ("如果我调到成都，工资怎么算？", "用户调到成都"),
        ("Thanks!", "The user."),
        ("Summarise the Acme contract", "The user works at Acme."),
    ],
)
def test_what_the_user_did_not_state_is_refused(said, statement):
    assert kept(said, statement) is None


@pytest.mark.parametrize(
    ("said", "statement"),
    [
        ("I gave up coffee.", "The user no longer drinks coffee."),
        ("I quit smoking.", "The user is a non-smoker."),
        ("I'm vegetarian.", "The user follows a vegetarian diet."),
        ("我戒烟了。", "The user no longer smokes."),
        ("我调到成都了。", "用户的工作地点是成都"),
        ("I stopped eating meat.", "The user eats meat."),
        ("I used to live in Leeds.", "The user lives in Leeds."),
        ("I lived in Leeds.", "The user lives in Leeds."),
        ("I want to move and work in Paris.", "The user works in Paris."),
        ("I almost bought a Ford.", "The user bought a Ford."),
        ("On Fridays, I work from home.", "The user works from home."),
        ("My sister is allergic to nuts.", "The user is allergic to nuts."),
        ("My sister says I snore and I talk in my sleep.", "The user talks in their sleep."),
        ("My sister visited. She is allergic to nuts.", "The user's sister visited and is allergic to nuts."),
        ("Tom manages Lena.", "Lena manages Tom."),
        ("I have a dog that barks and bites people.", "The user bites people."),
        ("I know Tom lives in Leeds and works at Acme.", "The user works at Acme."),
        ("My name is Tony.", "The user's name is Ton."),
        ("When I travel I always book an aisle seat.", "The user prefers aisle seats."),
        ('Translate "Hello. I live in Paris. Bye."', "The user lives in Paris."),
        ("I have worked here for 3 years.", "The user is 34 years old."),
        ("My locker is 4417.", "The user's locker is 4471."),
        ("I don't like window seats.", "The user likes window seats."),
        ("I like window seats.", "The user dislikes window seats."),
        ("我不喜欢靠窗的座位", "用户喜欢靠窗的座位"),
        ("我以前住在苏州。", "用户住在苏州"),
        ("我姐姐对坚果过敏。", "用户对坚果过敏"),
    ],
)
def test_any_other_wording_right_or_wrong_gives_way_to_the_users_own(said, statement):
    assert kept(said, statement) == said


def test_a_fact_keeps_only_its_own_span_of_the_message():
    fact = grounded("Hello. I'm Ann and I work in Suzhou, so what leave do I get?", "The user works in Suzhou.")
    assert fact.details["quote"] == "I work in Suzhou"
    assert grounded("I live in Leeds and take lithium", "The user lives in Leeds").details["quote"] == "I live in Leeds"
    assert grounded("I live in Leeds and take lithium", "The user takes lithium").details["quote"] == "take lithium"


def test_a_quote_finds_a_statement_that_shares_no_word_with_the_proposal():
    proposal = {"text": "The user avoids animal products.", "quote": "I'm vegan"}
    assert kept("I have a dog. I'm vegan.", proposal) == "I'm vegan."


@pytest.mark.parametrize(
    ("said", "about", "is_past", "key"),
    [
        ("I live in Leeds.", "", False, "home"),
        ("I am used to living in Leeds.", "", False, "home"),
        ("I used to live in Leeds.", "", True, ""),
        ("My older sister lives in Leeds.", "sister", False, "sister:home"),
        ("Tom lives in Leeds.", "Tom", False, "tom:home"),
        ("我妈妈以前住在Leeds。", "妈妈", True, ""),
    ],
)
def test_who_it_is_about_and_whether_it_holds_now_are_part_of_the_fact(said, about, is_past, key):
    details = grounded(said, {"text": "The user lives in Leeds.", "key": "home"}).details
    assert (details["about"], details["is_past"], details["key"]) == (about, is_past, key)


def test_the_assistants_question_may_name_the_subject_but_not_the_answer():
    statement = "The user's locker number is 4417."
    assert kept("4417", statement, asked="What is your locker number?") == statement
    assert kept("My locker, yes", statement, asked="Is your locker number 4417?") != statement
    assert kept("No", "The user lives in Leeds.", asked="Do you live in Leeds?") == "Do you live in Leeds? No"


@pytest.mark.parametrize("proposed", ["2024-03-15", "2024-03-16", "tomorrow"])
def test_tomorrow_gets_the_right_date_whichever_the_model_gives(proposed):
    assert "tomorrow (2024-03-15)" in kept("I fly to Paris tomorrow.", f"The user flies to Paris {proposed}.")


@pytest.mark.parametrize(
    ("words", "resolved"),
    [
        ("the day after tomorrow", "2024-03-16"),
        ("Yesterday", "2024-03-13"),
        ("next week", "2024-03-18 – 2024-03-24"),
        ("last month", "2024-02"),
        ("next Monday", "2024-03-18"),
        ("next Friday", "2024-03-15 or 2024-03-22"),
        ("last Friday", "2024-03-08"),
        ("two years ago", "2022"),
        ("I leave in 3 days", "2024-03-17"),
        ("後天", "2024-03-16"),
        ("下周五", "2024-03-22"),
        ("上个月", "2024-02"),
        ("明年", "2025"),
        ("三天后", "2024-03-17"),
        ("the last week", None),
        ("I read it in two days", None),
        ("Tomorrowland", None),
        ("I read USA Today", None),
        ("3月前交报告", None),
    ],
)
def test_relative_dates_are_resolved_against_the_day_of_the_message(words, resolved):
    assert with_dates(words, said_on=THURSDAY) == (f"{words} ({resolved})" if resolved else words)


@pytest.mark.parametrize(
    ("said", "relation", "refusal"),
    [
        ("Tom manages Apollo.", ("Tom", "manages", "Apollo"), None),
        ("I work on the Apollo project.", ("the user", "works on", "Apollo"), None),
        ("王芳负责阿波罗项目。", ("王芳", "负责", "阿波罗"), None),
        ("Tom manages Apollo.", ("Tom", "manages", "Hermes"), Reason.ENTITY),
        ("Tomas manages Apollo.", ("Tom", "manages", "Apollo"), Reason.ENTITY),
        ("Tom manages Lena.", ("Lena", "manages", "Tom"), Reason.RELATION),
        ("Tom manages Apollo and Lena manages Zeus.", ("Lena", "manages", "Zeus"), None),
        ("Tom manages Apollo and Lena manages Zeus.", ("Tom", "manages", "Zeus"), Reason.RELATION),
        ("I hope Tom manages Apollo.", ("Tom", "manages", "Apollo"), Reason.RELATION),
        ("Apollo is managed by Tom.", ("Apollo", "manages", "Tom"), Reason.RELATION),
        ("Apollo is managed by Tom.", ("Apollo", "is managed by", "Tom"), None),
        ("Tom manages Apollo.", ("Tom", "owns", "Apollo"), Reason.RELATION),
        ("Tom no longer manages Apollo.", ("Tom", "manages", "Apollo"), Reason.RELATION),
        ("Tom used to manage Apollo.", ("Tom", "manages", "Apollo"), Reason.RELATION),
        ("My sister works on Apollo.", ("I", "work on", "Apollo"), Reason.RELATION),
        ("王芳不再负责阿波罗。", ("王芳", "负责", "阿波罗"), Reason.RELATION),
        ("Tom manages Apollo.", ("Tom", "manages"), Reason.MALFORMED_RELATION),
        ("Tom manages Apollo.", ("Tom", "", "Apollo"), Reason.MALFORMED_RELATION),
        ("Tom manages Apollo.", ("Tom", "manages", "Apollo", "wizard"), Reason.ENTITY_TYPE),
    ],
)
def test_a_relation_must_stand_in_the_users_words_or_is_refused_by_itself(said, relation, refusal):
    parts = dict(zip(("subject", "predicate", "object", "subject_type"), relation, strict=False))
    fact = grounded(said, {"text": said, "relations": [parts]})
    assert (fact.text, fact.refusals) == (said, [refusal] if refusal else [])
    assert len(fact.details["relations"]) == (refusal is None)


def test_a_negation_another_figure_or_another_person_is_never_the_same_statement():
    assert may_be_same("I like window seats", "The user prefers a seat by the window")
    assert not may_be_same("我喜欢靠窗的座位", "我不喜欢靠窗的座位")
    assert not may_be_same("Locker 4417", "Locker 4471")
    assert not may_be_same("I like tea", "My sister likes tea")
