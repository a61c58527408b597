import pytest

from memory.knowledge.numbering import clause_key, named_clauses, read_number, write_chinese, write_roman


@pytest.mark.parametrize(
    ("question", "label"),
    [
        ("民法典第三条", "第三条"),
        ("民法典第3条", "第三条"),
        ("民法典第 １２６０ 条是什么", "第一千二百六十条"),
        ("劳动法36条怎么规定", "第三十六条"),
        ("刑法第133条之一", "第一百三十三条之一"),
        ("What does art. 33(1) say?", "Article 33"),
        ("GDPR第33条", "Article 33"),
        ("Explain Article 4 of the bylaws", "ARTICLE IV"),
        ("Is section 5a in force?", "§ 5A"),
        ("45 CFR §164.502(a)", "§ 164.502"),
        ("What does 3 § require?", "3 §"),
        ("Under Rule \u200e4.5.1, who reports?", "4.5.1.(2)"),
        ("Does 4.5.1 apply?", "4.5.1"),
        ("clause 5.5(b)", "5.5"),
        ("มาตรา 9 ทวิ ว่าอย่างไร", "มาตรา ๙ ทวิ"),
        ("ระเบียบข้อ12กำหนดอะไร", "ข้อ ๑๒"),
    ],
)
def test_a_question_names_a_clause_however_it_writes_the_number(question, label):
    assert named_clauses(question) == [clause_key(label)]


@pytest.mark.parametrize(
    "question",
    [
        "给我三条建议",
        "第三章讲什么",
        "Is 2.5 days enough?",
        "It began on 4.5.2016.",
        "What's 5 days' pay?",
        "Which parts 3 need?",
    ],
)
def test_other_numbers_name_no_clause(question):
    assert named_clauses(question) == []


def test_several_clauses_come_in_the_order_of_the_question():
    assert named_clauses("Compare Articles 7, 3(1) and 12 with 第二条 and Article 7") == ["7", "3", "12", "2"]


def test_neighbouring_numbers_have_different_keys():
    keys = [clause_key(label) for label in ("第十条", "第十条之一", "10.1", "10.10", "第一百零一条")]

    assert keys == ["10", "10+1", "10.1", "10.10", "101"]


@pytest.mark.parametrize("label", ["Preamble", "前言", "第三章", "Annex 2", "(85)", "Row 3", "2024 holidays", ""])
def test_a_label_that_is_not_a_clause_number_has_no_key(label):
    assert clause_key(label) is None


def test_numerals_are_read_as_they_are_written():
    assert [write_chinese(number) for number in (10, 110, 1005, 1260)] == ["十", "一百一十", "一千零五", "一千二百六十"]
    for number in range(1, 4000):
        assert read_number(write_chinese(number)) == read_number(write_roman(number)) == number


def test_a_word_that_only_looks_like_a_number_names_no_clause():
    assert named_clauses("What do section sıx and section Six say?") == ["6"]
