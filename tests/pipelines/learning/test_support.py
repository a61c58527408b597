import pytest

from pipelines.learning.support import may_be_same, supported_text


@pytest.mark.parametrize(
    ("said", "statement"),
    [
        ("My locker is 4417.", "The user's locker is 4417."),
        ("I'm Ann and I work in Suzhou, so what leave do I get?", "The user works in Suzhou."),
        ("I'm Ann and I work in Suzhou.", "The user's name is Ann."),
        ("How much leave do I get as a part-timer?", "The user is a part-timer."),
        ("I like tea but I don't like coffee", "The user does not like coffee."),
        ("I like tea but I don't like coffee", "The user likes tea."),
        ("I no longer work in Suzhou.", "The user no longer works in Suzhou."),
        ("Our budget is 12,000 euros.", "The user's budget is 12000 euros."),
        ("我对花生过敏，午餐有什么推荐？", "用户对花生过敏。"),
        ("我不喜欢靠窗的座位", "用户不喜欢靠窗的座位"),
        ("我叫张三。", "用户的名字是张三"),
        ("我在苏州工作，可以报销吗？", "用户在苏州工作"),
    ],
)
def test_a_statement_in_the_users_words_is_kept(said, statement):
    assert supported_text(statement, said=said) == statement


@pytest.mark.parametrize(
    ("said", "statement"),
    [
        ("I work in Suzhou.", "The user is 34 years old."),
        ("I have worked here for 3 years.", "The user is 34 years old."),
        ("I have worked here for 3 years.", "The user is thirty years old."),
        ("My locker is 4417.", "The user's locker is 4471."),
        ("Where do I work?", "The user works in Suzhou."),
        ("What is my favourite colour?", "The user's favourite colour is blue."),
        ("Is my locker 4417?", "The user's locker is 4417."),
        ("If I moved to Chengdu, what would I earn?", "The user moved to Chengdu."),
        ("I don't like window seats.", "The user likes window seats."),
        ("I like window seats.", "The user dislikes window seats."),
        ("我不喜欢靠窗的座位", "用户喜欢靠窗的座位"),
        ("我在哪里工作？", "用户在苏州工作"),
        ("我在哪里工作", "用户在苏州工作"),
        ("where do I work", "The user works in Suzhou."),
        ("我在苏州工作。", "用户今年三十岁"),
        ("如果我调到成都，工资怎么算？", "用户调到成都"),
        ("Thanks!", "The user."),
    ],
)
def test_what_the_user_did_not_say_is_refused(said, statement):
    assert supported_text(statement, said=said) is None


@pytest.mark.parametrize(
    ("said", "statement", "kept"),
    [
        ("Hello. I'm vegetarian.", "The user follows a vegetarian diet.", "I'm vegetarian."),
        ("My favourite colour is red.", "The user's favourite colour is blue.", "My favourite colour is red."),
        ("我调到成都了。", "用户的工作地点是成都", "我调到成都了。"),
    ],
)
def test_a_loose_rewording_gives_way_to_the_users_own_sentence(said, statement, kept):
    assert supported_text(statement, said=said) == kept


def test_the_assistants_question_may_name_the_subject_but_not_the_answer():
    statement = "The user's locker number is 4417."
    assert supported_text(statement, said="4417", asked="What is your locker number?") == statement
    assert supported_text(statement, said="My locker, yes", asked="Is your locker number 4417?") is None


def test_a_negation_or_another_figure_is_never_the_same_statement():
    assert may_be_same("I like window seats", "The user prefers a seat by the window")
    assert not may_be_same("我喜欢靠窗的座位", "我不喜欢靠窗的座位")
    assert not may_be_same("Locker 4417", "Locker 4471")
