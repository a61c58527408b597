import io

import docx
import pytest
from markdown_it import MarkdownIt

from pipelines.assistant.rendering import Paragraph, ParagraphStyle, read_markdown, to_markdown, to_word

MARKUP = [
    "![x](http://127.0.0.1/leak) and [a link](http://127.0.0.1/)",
    "<script>alert(1)</script> &amp; <http://127.0.0.1/>",
    "# not a heading, *not* `code`, a\\b",
    "1. not a list",
    "> not a quote",
    "[1]: /not-a-reference",
    "---",
]


@pytest.mark.parametrize(
    "style", [ParagraphStyle.BODY, ParagraphStyle.QUOTE, ParagraphStyle.BULLET, ParagraphStyle.SUBHEADING]
)
@pytest.mark.parametrize("text", MARKUP)
def test_text_stays_text_in_markdown(style, text):
    tokens = MarkdownIt().parse(to_markdown([Paragraph(style, text)]).decode())

    assert [(child.type, child.content) for token in tokens for child in token.children or []] == [("text", text)]


def test_a_models_markdown_keeps_its_shape_and_loses_its_links():
    markdown = "# Rule\n\nSee **this** [page](http://127.0.0.1/) [1].\n\n- ![logo](http://127.0.0.1/x)\n- two"

    assert (
        to_markdown(list(read_markdown(markdown))).decode() == "### Rule\n\nSee **this** page [1].\n\n- logo\n\n- two\n"
    )


def test_word_gets_real_styles_and_no_control_characters():
    paragraphs = [Paragraph(ParagraphStyle.TITLE, "报告"), Paragraph(ParagraphStyle.QUOTE, "a\x0cb <w:p>")]

    document = docx.Document(io.BytesIO(to_word(paragraphs)))

    assert [(each.style.name, each.text) for each in document.paragraphs] == [("Title", "报告"), ("Quote", "a b <w:p>")]


def test_word_gets_chinese_bold_tables_and_numbered_lists():
    markdown = "**注意：**未休年假作废。\n\n1. 申请\n2. 审批\n\n| 假别 | 天数 |\n|---|---|\n| 年假 | 10 |"
    blocks = list(read_markdown(markdown))

    document = docx.Document(io.BytesIO(to_word(blocks)))

    assert [(run.text, run.bold) for run in document.paragraphs[0].runs] == [("注意：", True), ("未休年假作废。", None)]
    assert [each.style.name for each in document.paragraphs[1:]] == ["List Number"] * 2
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == [["假别", "天数"], ["年假", "10"]]
    assert "<strong>注意</strong>：未休" in MarkdownIt().render(to_markdown(blocks).decode())
