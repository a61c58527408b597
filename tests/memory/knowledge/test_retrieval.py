import json

import pytest
from django.core.management import CommandError, call_command

from memory.errors import InvalidInput
from memory.knowledge.retrieval import search
from memory.users import OPERATOR

pytestmark = pytest.mark.django_db

NUMERALS = "一二三四"


def law(title, subject, articles=4):
    return f"# {title}\n\n" + "\n\n".join(f"第{n}条 {subject}的规定，依照本法第三条办理。" for n in NUMERALS[:articles])


def test_a_hit_says_where_its_clause_is(load, command, handbook):
    load(handbook)

    (hit,) = command("search", "doctor's notes", "--limit", 1)

    assert (hit["document"], hit["version"], hit["clause"], hit["path"]) == ("handbook.md", 1, "Article 3", ["Absence"])
    assert (hit["page"], hit["coverage"], hit["similarity"], hit["named"]) == (None, 1, None, False)


def test_nothing_is_found_in_an_empty_base_or_for_unknown_words(load, handbook):
    assert search("leave", user=OPERATOR) == []
    load(handbook)
    assert search("unicorns", user=OPERATOR) == search("?!\0\ud800", user=OPERATOR) == []


def test_vectors_find_a_clause_that_shares_no_word_with_the_question(with_embedder, load, first, handbook):
    load(handbook)

    related, unrelated = first("Can I claim back a cab ride?"), first("Who won the football match?")

    assert (related.clause, related.coverage) == ("Article 2", 0)
    assert related.similarity > unrelated.similarity + 0.2


def test_a_lone_clause_is_found_by_its_meaning(with_embedder, load, first):
    load("Article 1 Taxi fares are reimbursed.")

    assert first("Can I claim back a cab ride?").clause == "Article 1"


def test_headings_are_searched(load, handbook):
    load(handbook)

    assert {hit.clause for hit in search("travel", user=OPERATOR)} == {"Article 1", "Article 2"}


def test_an_english_embedder_leaves_chinese_and_thai_results_as_they_are(with_embedder, load, settings, handbook):
    load(handbook)
    load("第一条 差旅报销需要部门经理审批。\n\n第二条 部门经理的年假为十天。", "手册.txt")
    load("ข้อ 1 พนักงานมีสิทธิลาป่วยได้สามสิบวัน\n\nข้อ 2 พนักงานต้องแต่งกายสุภาพ", "ระเบียบ.txt")
    queries = ["经理审批报销", "พนักงานลาป่วยได้กี่วัน"]
    results = [search(query, user=OPERATOR) for query in queries]

    settings.CREWKEEP_EMBEDDER = "none"

    assert [hits[0].clause for hits in results] == ["第一条", "ข้อ 1"]
    assert [search(query, user=OPERATOR) for query in queries] == results


@pytest.mark.parametrize(
    ("question", "document", "clause"),
    [
        ("劳动法第三条", "a.md", "第三条"),
        ("劳动合同法第3条", "b.md", "第三条"),
        ("《中华人民共和国劳动合同法实施条例》第 ２ 条说了什么？", "c.md", "第二条"),
        ("劳动法第二条关于劳动合同试用期是怎么规定的", "a.md", "第二条"),
        ("What does article 4 of the staff handbook say?", "handbook.md", "Article 4"),
        ("Does section 2 of the handbook cover the hotel limit?", "handbook.md", "Article 2"),
    ],
)
def test_a_question_that_names_an_article_finds_it_first(load, first, handbook, question, document, clause):
    load(handbook)
    load(law("中华人民共和国劳动法", "工资"), "a.md")
    load(law("中华人民共和国劳动合同法", "劳动合同试用期"), "b.md")
    load(law("中华人民共和国劳动合同法实施条例", "劳动合同"), "c.md")

    hit = first(question)

    assert (hit.document, hit.clause, hit.named) == (document, clause, True)


def test_an_article_that_the_named_law_lacks_is_not_taken_from_another(load):
    load(law("中华人民共和国劳动法", "工资", articles=3), "a.md")
    load(law("中华人民共和国公司法", "股东"), "b.md")

    assert not any(hit.named for hit in search("劳动法第四条", user=OPERATOR))


def test_a_document_named_after_the_subject_does_not_hide_the_named_article(load, first, handbook):
    load(handbook)
    load("# Annual leave\n\n## Booking\n\nBook annual leave early.", "leave.md")

    assert first("What does Article 2 say about annual leave?").clause == "Article 2"


def test_an_article_that_is_only_a_heading_is_found_by_its_parts(load, first):
    load("# Terms\n\n## 1. Fees\n\n1.1 See Section 2.\n\n## 2. Ending\n\n2.1 Give notice.\n\n2.2 Return data.")

    assert first("Section 2").clause in ("2.1", "2.2")


@pytest.mark.parametrize(
    ("named", "citing", "order"),
    [
        ("Article 1", "Article 2", ["Article 1", "Article 2"]),
        ("第一条", "第二条", ["第一条", "第二条"]),
        ("มาตรา 1", "มาตรา 2", ["มาตรา 1", "มาตรา 2"]),
        ("ข้อ 1", "ข้อ 2", ["ข้อ 1", "ข้อ 2"]),
        ("Section 1", "Section 2", ["Section 2", "Section 1"]),
        ("1.1.1", "1.1.2", ["1.1.2", "1.1.1"]),
    ],
)
def test_a_clause_that_cites_the_named_one_goes_ahead_of_a_rule_but_never_of_an_article(load, named, citing, order):
    records = f"managers keep signed payroll records of unpaid absences under {named}"
    load(f"{named} Annual leave is twenty days.\n\n{citing} All {records} for six years.")

    hits = search(f"For how many years do {records} ?", user=OPERATOR)

    assert [hit.clause for hit in hits] == order


def test_one_row_of_a_long_table_is_found_with_its_column_headings_and_its_clause_appears_once(load):
    rows = "\n".join(f"| {'Lisbon' if n == 150 else f'Town{n}'} | {100 + n} |" for n in range(300))
    others = "\n\n".join(f"Article {n} The allowance for meal {n} is paid monthly." for n in range(2, 30))
    load(f"Article 1 Rates are:\n\n| City | Allowance |\n|---|---|\n{rows}\n\n{others}")

    hits = search("What allowance is paid in Lisbon?", user=OPERATOR, limit=50)

    assert [hit.clause for hit in hits].count("Article 1") == 1
    assert "City: Lisbon | Allowance: 250" in hits[0].excerpt
    assert len(hits[0].excerpt) <= 500


def test_a_clause_borrows_the_subject_of_its_neighbour(load):
    texts = [
        "Laptops are issued.",
        "Report a loss at once.",
        *["Be kind."] * 20,
        "Badges are issued.",
        "Report a loss at once.",
    ]
    load("\n\n".join(f"Article {n} {text}" for n, text in enumerate(texts, start=1)))

    for subject, expected in (("laptop", "Article 2"), ("badge", "Article 24")):
        reports = [hit.clause for hit in search(f"report {subject} loss", user=OPERATOR) if "Report" in hit.text]
        assert reports[0] == expected


@pytest.mark.parametrize(
    ("query", "limit", "cause"), [(" ", 10, "empty"), ("x" * 20_001, 10, "20,000"), ("x", 0, "limit")]
)
def test_a_bad_search_is_refused_with_its_cause(query, limit, cause):
    with pytest.raises(InvalidInput, match=cause):
        search(query, user=OPERATOR, limit=limit)


def test_a_batch_gives_a_line_for_each_question_even_a_broken_one(load, command, tmp_path, handbook, capsys):
    load(handbook)
    (tmp_path / "batch").write_text('{"question": "taxi"}\n{broken\n\n{"Question": "annual leave"}\n', "utf-8-sig")

    with pytest.raises(CommandError, match="Line 2"):
        call_command("search", "--batch", str(tmp_path / "batch"))

    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["results"] for line in lines] == [command("search", "taxi"), [], command("search", "annual leave")]
    assert lines[0]["ms"] > 0


def test_markup_in_a_document_is_printed_as_text(load, command):
    load("Article 1 Type [bold red]stop[/nothing] to leave.", "notes.txt")

    assert "[bold red]stop[/nothing]" in command("search", "stop", json=False)


@pytest.mark.slow
def test_real_documents_give_the_clause_that_answers(with_embedder, shared_data, command, first):
    names = ["zh_civil_code.docx", "zh_labor_contract_law.docx", "zh_smuggling_interpretation_table.docx"]
    command("ingest", *(shared_data / "documents" / name for name in [*names, "en_cloud_service_agreement.md"]))
    expected = {
        "民法典第三条": (names[0], "第三条"),
        "民法典第3条": (names[0], "第三条"),
        "民法典第1260条": (names[0], "第一千二百六十条"),
        "三年以上固定期限劳动合同的试用期最长多久？": (names[1], "第十九条"),
        "When is customer content deleted?": ("en_cloud_service_agreement.md", "5.5"),
    }

    assert {question: (first(question).document, first(question).clause) for question in expected} == expected
    assert "中文名: 蜂猴 | 拉丁文名: Nycticebus spp. | 级别: Ⅰ | （一）: 3 | （二）: 4" in first("蜂猴").excerpt
    assert any("蜂猴" in hit.excerpt for hit in search("走私多少只蜂猴算情节严重？", user=OPERATOR, limit=5))


@pytest.mark.parametrize(("content", "cause"), [("\n", "is empty"), ('[\n {"question": "leave"}\n]', "one JSON array")])
def test_a_batch_that_is_not_lines_of_questions_is_refused_with_the_cause(command, tmp_path, content, cause):
    (tmp_path / "questions.jsonl").write_text(content)

    with pytest.raises(CommandError, match=cause):
        command("search", "--batch", tmp_path / "questions.jsonl")
