import json

import pytest

from archive.forgetting.wording import Particulars, Sentences, stands_for, statement_of

LONG = "The user keeps the spare office keys in locker 4417 on the third floor"


@pytest.mark.parametrize(
    ("sentence", "text", "is_copy"),
    [
        ("My locker is 4417.", "Known: my  locker is 4417; ok", True),
        ("Yes. My locker is 4417.", "Yes, it rains.", False),
        ("My locker is 441.", "My locker is 4417.", False),
        ("我的柜子是4417。", json.dumps("他说我的柜子是4417"), True),
        (LONG, f"- {LONG[:55]}…\n- next", True),
        ("costs (a+b)* more", "It costs (a+b)* more.", True),
        ("", "anything", False),
    ],
)
def test_a_copy_is_found_however_it_was_laid_out(sentence, text, is_copy):
    assert bool(Sentences([sentence]).copied_in(text)) == is_copy


@pytest.mark.parametrize(
    ("sentence", "text", "is_stated"),
    [
        ("I like tea", "Hello. I LIKE TEA!", True),
        ("I like tea", "I like tea and cake", True),
        ("The user lives in Leeds", "I live in Leeds, by the way", True),
        ("用户怀孕了，预产期在三月", "我怀孕了，预产期在三月。可以请假吗？", True),
        ("我怀孕了", "我怀孕了，可以请假吗？", True),
        ("My salary is 5000", "They said my salary is 5000 before tax", True),
        ("I like tea", "I like tea cakes", False),
        ("I am pregnant", "I am not pregnant", False),
        ("我住在上海", "我住在上海路", False),
    ],
)
def test_a_sentence_is_stated_only_as_a_whole_clause(sentence, text, is_stated):
    assert Sentences([sentence]).stated_in(text) == is_stated


@pytest.mark.parametrize(
    ("fact", "message", "statement"),
    [
        ("The user lives in Leeds", "I live in Leeds. How is the weather in Leeds?", "I live in Leeds."),
        ("The user is pregnant", "I am pregnant, how much leave do I get?", "I am pregnant,"),
        ("The user has a dog", "I work in York and I have a dog", "I have a dog"),
        ("用户怀孕了", "我怀孕了，可以休几天假？", "我怀孕了，"),
        ("Expects a baby", "I am pregnant. Any advice?", "I am pregnant."),
    ],
)
def test_a_facts_statement_is_its_own_part_of_the_message(fact, message, statement):
    assert statement_of(fact, message) == statement


@pytest.mark.parametrize(
    ("fact", "answer", "source", "repeats"),
    [
        ("The user is pregnant", "Given your pregnancy, rest.", "", True),
        ("The user is pregnant", "As you are pregnant, rest.", "A pregnant employee may rest.", True),
        ("The user is pregnant", "A pregnant employee may rest.", "A pregnant employee may rest.", False),
        ("The user has diabetes and takes insulin", "Keep the insulin cool.", "", True),
        ("The user works in Leeds", "If you work overtime, you are paid.", "", False),
        ("The user works from home", "Since you work from home, no.", "", True),
        ("The user has 2 children", "See the rule [2].", "", False),
        ("用户对花生过敏", "请避开花生。", "", True),
        ("用户在上海工作", "工作日加班有补贴。", "", False),
    ],
)
def test_an_answer_repeats_a_fact_by_what_no_other_source_holds(fact, answer, source, repeats):
    assert Particulars(facts=[fact]).repeated_in(answer, other_sources=lambda: [source]) == repeats


@pytest.mark.parametrize(
    ("statement", "fact", "stands"),
    [
        ("I live near Leeds", "The user lives in Leeds", True),
        ("I'm Annika", "The user's name is Annika", True),
        ("The deadline: Friday", "The deadline is Friday", True),
        ("Manchester", "The user is in Manchester", False),
        ("300 dollars", "The rent is 300 dollars", False),
        ("Mine is 300 dollars", "The user's rent is 300 dollars", False),
        ("每月5000元", "用户的工资是每月5000元", False),
    ],
)
def test_a_statement_stands_for_its_fact_only_if_it_needs_no_question(statement, fact, stands):
    assert stands_for(statement, fact) == stands


@pytest.mark.parametrize(
    ("sentence", "text", "perhaps"),
    [
        ("I like tea", "Do I like tea cakes?", True),
        ("我住在上海", "他说我住在上海路", True),
        ("I work from home", "I work from home every day", True),
        ("I work from home", "Can I work from home?", False),
        ("I am pregnant", "I am not pregnant", False),
    ],
)
def test_a_sentence_inside_a_longer_one_is_perhaps_stated(sentence, text, perhaps):
    assert Sentences([sentence]).perhaps_stated_in(text) == perhaps
