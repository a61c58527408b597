import unicodedata
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.artifacts.store import clean_name, content_type

TRAPS = ["/", "\\", "..", ".", " ", "\x00", "\ud800", "\u202e", "%2e", "s3://b/", "C:", "con", ".json", "报告" * 30, "ี่"]
names = st.lists(st.sampled_from(TRAPS) | st.text(max_size=8), max_size=25).map("".join)


@pytest.mark.parametrize(
    ("name", "cleaned"),
    [
        ("summary.json", "summary.json"),
        ("Q3 sales (final).JSON", "Q3-sales-final.json"),
        ("销售/第三季度报告.md", "销售/第三季度报告.md"),
        ("รายงานยอดขายปีนี้.csv", "รายงานยอดขายปีนี้.csv"),
        ("../../other-user/notes.txt", "other-user/notes.txt"),
        ("..\\..\\notes.txt", "notes.txt"),
        ("/reports//a.md", "reports/a.md"),
        ("s3://another-bucket/a.md", "a.md"),
        ("", "output.txt"),
        ("sales/", "sales/output.txt"),
        (".json", "output.json"),
        ("summary", "summary.txt"),
        ("sales 2025.10", "sales-2025.10.txt"),
        ("nul.txt", "_nul.txt"),
        ("a\r\nb\x00.md", "a-b.md"),
        ("cafe\u0301.md", "café.md"),
    ],
)
def test_a_name_is_cleaned(name, cleaned):
    assert clean_name(name) == cleaned


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(names)
def test_any_name_becomes_a_short_relative_path_that_is_already_clean(name):
    cleaned = clean_name(name)

    assert all(part and not part.startswith(".") and len(part.encode()) <= 255 for part in cleaned.split("/"))
    assert all(char in "/._-" or unicodedata.category(char)[0] in "LMN" for char in cleaned)
    assert ".." not in cleaned
    assert len(cleaned.encode()) <= 512
    assert PurePosixPath(cleaned).suffix
    assert clean_name(cleaned) == cleaned


def test_a_page_that_could_run_scripts_is_never_typed_as_one():
    assert content_type("page.html") == content_type("logo.svg") == "application/octet-stream"
