import pytest

from memory.search.tokens import is_asking, tokenize


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("ＧＤＰＲ　３３", "gdpr 33"),
        ("reimbursing expenses", "Reimbursed expense"),
        ("the employee’s leave", "employee leave"),
        ("10,000 yuan", "10000 yuan"),
        ("résumé", "resume"),
        ("Rule \u200e4.5.1", "rule 4.5.1"),
        ("com\u00adpliance", "compliance"),
    ],
)
def test_two_spellings_of_one_text_give_the_same_terms(typed, printed):
    assert tokenize(typed) == tokenize(printed)


def test_words_are_paired_across_stop_words():
    assert tokenize("notice of breach") == ["notic", "breach", "notic breach"]


def test_chinese_gives_characters_and_pairs_that_stop_at_punctuation():
    assert sorted(tokenize("报销，审批OK")) == sorted(["报", "销", "报销", "审", "批", "审批", "ok"])


def test_a_thai_word_is_found_inside_a_sentence_without_spaces():
    assert set(tokenize("ลาป่วย")) <= set(tokenize("พนักงานมีสิทธิลาป่วยได้สามสิบวัน"))


def test_a_script_with_vowel_marks_keeps_its_words_whole():
    assert tokenize("छुट्टी") == ["छुट्टी"]


def test_the_asking_is_told_from_the_subject():
    subject = [term for term in tokenize("Please clarify overtime 加班吗") if not is_asking(term)]
    assert sorted(subject) == sorted(["overtim", "加", "班", "加班"])


def test_traditional_and_simplified_chinese_give_the_same_terms():
    assert tokenize("勞動合同裡的經濟補償爲著員工") == tokenize("劳动合同里的经济补偿为着员工")


def test_a_raised_mark_or_a_fraction_is_no_digit_of_the_number_before_it():
    assert {"50", "3"} <= set(tokenize("EUR 50¹ for 3½ days"))
