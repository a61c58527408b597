"""Published laws and contracts. These tests skip when the data is absent."""

import re

import pytest

from tests.support.documents import outline, read, texts


@pytest.fixture
def published(shared_data):
    return lambda name: read((shared_data / "documents" / name).read_bytes(), name)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("zh_labor_law_1994.pdf", 107),
        ("zh_civil_code.docx", 1260),
        ("zh_cybersecurity_review_measures.pdf", 22),
        ("zh_public_interest_litigation_rules.docx", 112),
        ("zh_smuggling_interpretation_table.docx", 25),
        ("zh_labor_contract_law.docx", 98),
        ("zh_company_law_2018.md", 218),
        ("zh_company_law_2023.md", 266),
        ("zh_annual_leave_gbk.txt", 10),
        ("en_gdpr.html", 99),
    ],
)
def test_a_law_has_all_its_articles_and_no_others(published, name, count):
    labels = [clause.label for clause in published(name).clauses]

    assert sum(bool(re.fullmatch(r"第.+条|Article \d+", label)) for label in labels) == count
    assert not any(re.match("第.+[编章节]|CHAPTER", label) for label in labels)


@pytest.mark.parametrize(
    ("name", "label", "passage"),
    [
        ("zh_cybersecurity_review_measures.pdf", "第六条", "非法控制"),
        ("zh_smuggling_interpretation_table.docx", "附表", "级别: Ⅰ | （一）: 3 | （二）: 4"),
        ("en_gdpr.html", "Article 33", "not later than 72 hours"),
        ("en_cloud_service_agreement.md", "5.5", "within 60 days"),
    ],
)
def test_a_passage_is_in_the_clause_that_people_cite_for_it(published, name, label, passage):
    assert passage in texts(published(name))[label]


def test_chapters_and_sections_that_word_numbers_are_in_the_path(published):
    entries = outline(published("zh_public_interest_litigation_rules.docx"))

    assert any(entry.startswith("第二章 一般规定 > 第四节 调查 > ") for entry in entries)
