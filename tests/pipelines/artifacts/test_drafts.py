import pytest

from memory.errors import InvalidInput
from pipelines.artifacts.store import check_draft


@pytest.mark.parametrize(
    "content",
    [
        *("", " \n", "...", "{}", "[]", "null", "TODO", "N/A", "string", "TODO: write the report", "Lorem ipsum dolor"),
        *("<the JSON data>", "{content}", "{{ analysis }}", "${result}", "[insert report]", "Your content goes here."),
        *("待补充", "【内容】", "此处填写报告内容", "```json\n{}\n```"),
    ],
)
def test_a_placeholder_is_refused(content):
    with pytest.raises(InvalidInput, match="empty or a placeholder"):
        check_draft(name="a.txt", content=content)


@pytest.mark.parametrize("content", ["42", "OK", "已完成", '{"total": 0}', "[1, 2]", '["a"]', "None of it was sold."])
def test_short_real_content_is_kept(content):
    assert check_draft(name="a.txt", content=content).content == content.encode()


@pytest.mark.parametrize(
    ("name", "content", "cleaned"),
    [
        ("", '{"a": 1}', "output.json"),
        ("销售", "# Sales", "销售.md"),
        ("notes", "[1] says so", "notes.txt"),
        ("a.json", '```json\n{"a": 1}\n```', "a.json"),
    ],
)
def test_a_missing_name_or_extension_comes_from_the_content(name, content, cleaned):
    assert check_draft(name=name, content=content).name == cleaned


@pytest.mark.parametrize(
    ("name", "message"),
    [("page.html", r"\.html files are not allowed"), ("a.docx", "not allowed"), ("a.json", "not valid JSON")],
)
def test_a_type_that_is_not_allowed_or_not_true_is_refused(name, message):
    with pytest.raises(InvalidInput, match=message):
        check_draft(name=name, content="Sales rose.")


def test_a_cell_that_a_spreadsheet_would_run_stays_text():
    sheet = '=1+1,change,note\r\nTea,-4.5%,"=HYPERLINK(""http://127.0.0.1"")"\n@SUM(A1);-2+3;-\nCoffee,+7,a=b'

    stored = check_draft(name="sales.csv", content=sheet).content.decode()

    assert stored == sheet.replace("=1", "'=1").replace("=H", "'=H").replace("@", "'@").replace("-2", "'-2")
