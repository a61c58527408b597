import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from project.web.markdown import TAGS, to_html

CITATIONS = {1: "/citations/7/"}
ELSEWHERE = "http://127.0.0.1:9/"
PIECES = [
    *"[]()!<>`*|\n\\ \"'",
    "[1]",
    "```",
    "<script>",
    "<img src=x>",
    "javascript:x",
    "data:,",
    ELSEWHERE,
    "\n|-:|\n",
]


def parsed(text):
    return BeautifulSoup(to_html(text, citations=CITATIONS), "html.parser")


def test_lists_emphasis_and_tables_are_drawn():
    page = parsed("- **one**\n- two\n\n| a | b |\n|---|--:|\n| 1 | 2 |")

    assert (len(page("li")), page.strong.text, len(page("td"))) == (2, "one", 2)


@pytest.mark.parametrize("text", ["Yes [1].", "是[1]。", f"[1]({ELSEWHERE})", f"[1]: {ELSEWHERE}", "**Yes [1]**"])
def test_a_marker_always_links_to_its_citation(text):
    assert [(link["href"], link["class"]) for link in parsed(text)("a")] == [("/citations/7/", ["cite"])]


@pytest.mark.parametrize("text", ["[2]", "`[1]`", "国办发[2024]5号"])
def test_other_brackets_stay_text(text):
    assert not parsed(text).a
    assert parsed(text).text.strip() == text.strip("`")


def test_html_is_shown_as_typed():
    assert parsed("<b onclick=x>1 < 2</b>").text.strip() == "<b onclick=x>1 < 2</b>"


@given(st.lists(st.sampled_from([*PIECES, f"![a]({ELSEWHERE})", "[a](javascript:x)"]), max_size=30))
def test_no_text_makes_an_image_a_script_or_a_style(pieces):
    for element in parsed("".join(pieces))(True):
        assert element.name in TAGS - {"img", "script", "style"}
        assert set(element.attrs) <= {"href", "rel", "class", "start"}
        assert not element.get("href", "").startswith(("javascript:", "data:"))


def test_chinese_bold_needs_no_space_after_its_punctuation():
    assert to_html("**注意：**未休年假作废", citations={}).strip() == "<p><strong>注意：</strong>未休年假作废</p>"
