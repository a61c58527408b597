import textwrap

import pytest

from tests.support.documents import labels, outline, read, texts

RULE = "Staff must give notice in writing."
CHINESE_RULE = "员工应当提前书面通知。"


@pytest.mark.parametrize(
    "printed",
    [
        ("第九百九十九条", "第一千条", "第一千零一条"),
        ("第10条", "第10条之一", "第11条"),
        ("第一條", "第二條", "第三條"),
        ("Article 5", "Article 5a", "Article 6"),
        ("Article 5", "Article 5 bis", "Article 6"),
        ("Article (1)", "Article (2)", "Article (3)"),
        ("ARTICLE IV", "ARTICLE V", "ARTICLE VI"),
        ("Article One", "Article Two", "Article Three"),
        ("Section 1.01", "Section 1.02", "Section 2.01"),
        ("Rule 4.5.1", "Rule 4.5.1A", "Rule 4.5.2"),
        ("§ 164.102", "§ 164.302", "§ 164.502"),
        ("§ 2000e-1", "§ 2000e-2", "§ 2000e-3"),
        ("1 §", "1 a §", "2 §"),
        ("4.5.1", "4.5.2", "4.6.1"),
        ("A.5.1", "A.5.2", "A.6.1"),
        ("1)", "2)", "3)"),
        ("一、", "二、", "三、"),
        ("（一）", "（二）", "（三）"),
        ("ข้อ ๑", "ข้อ ๑/๑", "ข้อ ๒"),
        ("มาตรา 9", "มาตรา 9 ทวิ", "มาตรา 10"),
    ],
    ids=lambda printed: printed[1],
)
def test_each_style_of_number_opens_clauses_under_the_label_as_printed(printed):
    document = read("\n".join(f"{label} {RULE}" for label in printed))

    assert texts(document) == {label: f"{label} {RULE}" for label in printed}


def test_the_title_is_set_apart_and_the_preamble_does_not_look_like_an_article():
    document = read(f"考勤管理办法\n（2020年1月1日发布）\n第一条 {CHINESE_RULE}\n第二条{CHINESE_RULE}")

    assert document.title == "考勤管理办法"
    assert labels(document) == ["前言", "第一条", "第二条"]


def test_the_path_follows_books_chapters_and_sections():
    lines = [
        "第一编 总　则",
        "第一章 一般规定",
        "第一节 范围",
        f"第一条 {CHINESE_RULE}",
        "第二编 物权",
        "第一分编 通则",
    ]
    lines += [
        "第二章 登记",
        "第一节 效力",
        f"第二条 {CHINESE_RULE}",
        "第三章 交付",
        f"第三条 {CHINESE_RULE}",
        "附　则",
        f"第四条 {CHINESE_RULE}",
    ]

    assert outline(read("\n".join(lines))) == [
        "第一编 总则 > 第一章 一般规定 > 第一节 范围 > 第一条",
        "第二编 物权 > 第一分编 通则 > 第二章 登记 > 第一节 效力 > 第二条",
        "第二编 物权 > 第一分编 通则 > 第三章 交付 > 第三条",
        "附则 > 第四条",
    ]


def test_sections_may_hold_articles():
    lines = ["CHAPTER I", "General", "Article 1", "Scope", f"1. {RULE}", f"2. {RULE}", "CHAPTER II", "Rights"]
    lines += [
        "Section 1",
        "Access",
        "Article 2",
        "Requests",
        RULE,
        "Section 2",
        "Erasure",
        "Article 3",
        "Grounds",
        RULE,
    ]

    assert outline(read("\n".join(lines))) == [
        "CHAPTER I General > Article 1",
        "CHAPTER II Rights > Section 1 Access > Article 2",
        "CHAPTER II Rights > Section 2 Erasure > Article 3",
    ]


def test_articles_may_hold_sections():
    lines = ["ARTICLE I", "MEMBERS", f"Section 1. {RULE}", f"Section 2. {RULE}", "ARTICLE II", "BOARD"]
    lines += [f"Section 1. {RULE}", "EXHIBIT A", "Fees", RULE]

    assert outline(read("\n".join(lines))) == [
        "ARTICLE I MEMBERS > Section 1",
        "ARTICLE I MEMBERS > Section 2",
        "ARTICLE II BOARD > Section 1",
        "EXHIBIT A",
    ]


def test_chinese_ordinals_head_articles_in_one_document_and_are_their_items_in_another():
    headings = f"一、管辖\n第一条 {CHINESE_RULE}\n二、证据\n第二条 {CHINESE_RULE}"
    items = f"第一条 下列情形为旷工：\n一、未请假的\n二、逾期未归的\n第二条 {CHINESE_RULE}"

    assert outline(read(headings)) == ["一、管辖 > 第一条", "二、证据 > 第二条"]
    assert outline(read(items)) == ["第一条", "第二条"]


def test_a_notice_is_split_at_its_second_level():
    text = f"一、总体要求\n（一）{CHINESE_RULE}\n（二）{CHINESE_RULE}\n"
    text += f"二、标准\n（一）交通费\n1.{CHINESE_RULE}\n2.{CHINESE_RULE}\n（二）住宿费\n{CHINESE_RULE}"

    assert outline(read(text)) == [
        "一、总体要求 > （一）",
        "一、总体要求 > （二）",
        "二、标准 > （一）",
        "二、标准 > （二）",
    ]


@pytest.mark.parametrize(
    ("first", "inside", "second"),
    [
        ("Article 1", "Article 2 applies to contractors.", "Article 2"),
        ("Article 1", "Article 7 Notices must be signed.", "Article 2"),
        ("Article 1", "Chapter 1 explains the terms.", "Article 2"),
        ("第一条", "第二条规定的情形除外。", "第二条"),
        ("第一条", "修改为：\n第八条 应当登记。\n第九条 应当公告。", "第二条"),
        ("2.1", "3.5 million records are held.", "2.2"),
        ("2.1", "The steps are:\n1. Ask.\n2. Wait.", "2.2"),
        ("2.1", "1 January 2024", "2.2"),
    ],
)
def test_a_reference_a_quotation_or_a_list_stays_inside_its_clause(first, inside, second):
    document = read(f"{first} {RULE}\n{inside}\n{second} {RULE}")

    assert labels(document) == [first, second]
    assert texts(document)[first].endswith(inside)


def test_an_inner_list_is_not_taken_to_run_on_into_the_next_clause():
    text = f"1. Scope\n{RULE}\n2. Leave\nDo this:\n1. Ask your manager.\n2. Wait for a reply.\n3. Pay\n{RULE}"

    assert labels(read(text)) == ["1", "2", "3"]


def test_a_label_in_its_own_column_may_go_on_past_its_number():
    text = f"1.\tSCOPE\n1.1\t\n1.1.(1)\t{RULE}\n1.1.Guidance\t\n1.1.Guidance.1.\t{RULE}\n1.2\t{RULE}"

    assert outline(read(text)) == [
        "1. SCOPE > 1.1 > 1.1.(1)",
        "1. SCOPE > 1.1 > 1.1.Guidance > 1.1.Guidance.1",
        "1. SCOPE > 1.2",
    ]


@pytest.mark.parametrize(
    "contents",
    [
        "Contents\nArticle 1 Scope\nArticle 2 Notice\nArticle 3 Pay",
        "TABLE OF CONTENTS\nPage\nArticle 1 Scope 1\nArticle 2 Notice 2\nSignatures\nArticle 3 Pay 2",
        "Article 1 Scope ...... 1\nArticle 2 Notice ...... 2\nArticle 3 Pay ...... 2",
        "Article 1 Scope\nArticle 2 Notice\nArticle 3 Pay",
        "Article 1 Scope\nSec.\nArticle 2 Notice\nArticle 3 Pay",
    ],
)
def test_a_contents_list_makes_no_clauses(contents):
    body = f"Article 1 Scope\n{RULE}\nArticle 2 Notice. {RULE}\nArticle 3\nPay\n{RULE}"

    assert read(f"Staff Rules\n{contents}\n{body}") == read(f"Staff Rules\n{body}")


def test_lines_that_only_look_like_contents_are_kept():
    steps = "1. Open the portal\n2. Pick the dates\n3. Send the form"
    prices = "Late fee ........ 50\nLost badge ........ 20\nLost key ........ 30"

    document = read(f"Article 1 Do this:\n{steps}\nArticle 2 Do this:\n{steps}\nArticle 3 Fees are due.\n{prices}")

    assert [clause.text.partition("\n")[2] for clause in document.clauses] == [steps, steps, prices]


def test_each_regulation_in_a_bundle_is_named_in_the_path():
    lines = [
        "制度汇编",
        "考勤管理办法",
        "第一章 总则",
        f"第一条 {CHINESE_RULE}",
        "第二章 附则",
        f"第二条 {CHINESE_RULE}",
    ]
    lines += ["差旅管理规定", "（2021年修订）", f"第一条 {CHINESE_RULE}", f"第一条之一 {CHINESE_RULE}"]

    document = read("\n".join(lines))

    assert document.title == "制度汇编"
    assert [entry for entry in outline(document) if "条" in entry] == [
        "考勤管理办法 > 第一章 总则 > 第一条",
        "考勤管理办法 > 第二章 附则 > 第二条",
        "差旅管理规定 > 第一条",
        "差旅管理规定 > 第一条之一",
    ]


def test_a_handbook_in_plain_text_is_cited_by_heading():
    text = f"Staff Handbook\nLEAVE\nAnnual leave\n{RULE}\n1. Ask.\n2. Wait.\nSick leave\n{RULE}\nEXPENSES\n{RULE}"

    assert outline(read(text)) == ["LEAVE > Annual leave", "LEAVE > Sick leave", "EXPENSES"]


@pytest.mark.parametrize(
    ("text", "label"), [(RULE, "Text"), (CHINESE_RULE, "正文"), (f"Notice Policy\n{RULE}", "Notice Policy")]
)
def test_text_with_no_structure_is_one_clause(text, label):
    assert labels(read(text)) == [label]


def test_text_wrapped_at_a_margin_gives_the_same_clauses():
    paragraphs = [f"Section {number}. {RULE * 2} That is required by Section 2. {RULE * 3}" for number in (1, 2, 3)]
    paragraphs = [paragraph.replace(".S", ". S") for paragraph in paragraphs]

    for columns in range(60, 100, 3):
        wrapped = "\n\n".join(textwrap.fill(paragraph, columns) for paragraph in paragraphs)
        assert read(wrapped) == read("\n".join(paragraphs))


def test_form_feeds_give_pages_and_their_running_lines_are_dropped():
    pages = [f"Acme Ltd\n\nArticle {number} {RULE}\n\n\n\nPage {number} of 3" for number in (1, 2, 3)]

    document = read("\f".join(pages))

    assert [(clause.page, clause.text) for clause in document.clauses] == [
        (n, f"Article {n} {RULE}") for n in (1, 2, 3)
    ]


def test_articles_that_have_run_together_are_parted_where_the_count_says_so():
    document = read(f"第一章 总则 第一条 {CHINESE_RULE}第九条 另有规定。第二条 {CHINESE_RULE}\n第三条 {CHINESE_RULE}")

    assert outline(document) == ["第一章 总则 > 第一条", "第一章 总则 > 第二条", "第一章 总则 > 第三条"]
    assert texts(document)["第一条"].endswith("。第九条 另有规定。")


def test_the_questions_of_a_list_of_answers_are_its_headings():
    text = "Leave FAQ\nQ: How many days do I get?\nA: Twenty-five.\nQ: Who approves?\nA: Your manager."

    assert labels(read(text)) == ["Q: How many days do I get?", "Q: Who approves?"]


def test_a_gap_in_the_numbers_loses_no_clause():
    numbers = ["4.1", "4.1.2", "4.2", "4.5", "6.1"]

    assert labels(read("\n".join(f"{number} {RULE}" for number in numbers))) == numbers


def test_a_stray_reference_in_another_style_swallows_no_clauses():
    lines = [f"1.{number} {RULE}" for number in range(1, 7)]

    assert len(read("\n".join([*lines[:2], "Rule 9.2 Notices", *lines[2:]])).clauses) == 6


def test_steps_whose_count_runs_on_across_a_handbook_stay_under_their_headings():
    steps = [f"{number}. {RULE}" for number in range(1, 7)]

    assert labels(read("\n".join(["Handbook", "Leave", RULE, *steps[:3], "Pay", RULE, *steps[3:]]))) == ["Leave", "Pay"]


def test_bundled_policies_with_bare_numbers_keep_their_clauses_apart():
    document = read("\n".join(f"{name} Policy\n1. {RULE}\n2. {RULE}" for name in ("Leave", "Pay")))

    assert outline(document) == ["Leave Policy > 1", "Leave Policy > 2", "Pay Policy > 1", "Pay Policy > 2"]


def test_a_table_that_names_later_headings_is_not_a_contents_list():
    headings = ["Annex 1 Fees", "Annex 2 Forms", "Annex 3 Dates"]
    table = "\n".join(
        f"{heading}\nOnly {who}" for heading, who in zip(headings, ("staff", "agents", "guests"), strict=True)
    )
    annexes = "\n".join(f"{heading}\n{RULE}" for heading in headings)

    text = "\n".join(clause.text for clause in read(f"Article 1 {RULE}\n{table}\n{annexes}").clauses)

    assert all(f"Only {who}" in text for who in ("staff", "agents", "guests"))


@pytest.mark.parametrize(("outer", "inner"), [("Section", "Part"), ("Article", "Chapter"), ("Part", "Section")])
def test_numbers_that_restart_lie_inside_those_that_run_on(outer, inner):
    heads = [
        f"{outer} 2: Members",
        f"{inner} A",
        f"{inner} B",
        f"{outer} 3: Funds",
        f"{outer} 4: Meetings",
        f"{inner} A",
    ]

    document = read("\n".join(f"{head}\nThe club decides this by a vote." for head in heads))

    assert [entry for entry in outline(document) if inner in entry or "3" in entry] == [
        f"{outer} 2 Members > {inner} A",
        f"{outer} 2 Members > {inner} B",
        f"{outer} 3",
        f"{outer} 4 Meetings > {inner} A",
    ]
