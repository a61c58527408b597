import itertools
import json
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory.errors import InvalidInput
from memory.jsonl import read_lines
from memory.text import decode, estimate_tokens, is_chinese, load_storable_json, printable, storable_json
from memory.times import parse_day, parse_time
from memory.users import get_user


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("text", ["问题;答案\n年假;五天", '{"clause":"第一条"}'])
def test_text_is_read_in_the_encodings_that_people_save(text, encoding):
    assert decode(text.encode(encoding)) == text


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"], include_characters="\t\n"), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(text):
    assert decode(text.encode()) == text


def test_json_is_made_fit_for_postgresql():
    assert storable_json({"a\0": [float("nan"), "x\ud800"]}) == {"a\ufffd": [None, "x\ufffd"]}


def test_text_cannot_drive_a_terminal():
    assert printable("\x1b[2Ja\tb\n\x9b") == "[2Ja\tb\n"


def test_chinese_costs_a_token_a_character():
    assert [estimate_tokens("年假有几天"), estimate_tokens("annual leave")] == [5, 3]


def test_the_main_script_decides_the_language():
    assert is_chinese("GDPR 的罚款是多少？")
    assert not is_chinese("How many days does the 年假 policy give?")


@pytest.mark.parametrize("text", ["2024-03-05", "2024/3/5", "2024.03.05", "2024年3月5日", "２０２４-03-05", "20240305"])
def test_a_year_first_date_is_read_in_any_spelling(text):
    assert parse_day(text) == date(2024, 3, 5)


@pytest.mark.parametrize("text", ["2024-03-05T01:30:00Z", "2024-03-05 09:30", "2024/3/5 9:30", "2024-03-05 01:30 UTC"])
def test_a_time_without_an_offset_is_local(text, settings):
    settings.TIME_ZONE = "Asia/Shanghai"

    assert parse_time(text) == datetime(2024, 3, 5, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["01/02/2024", "2024-02-30", "", "soon", "0001-01-01T00:00+08:00", "9999-12-31"])
def test_an_ambiguous_or_impossible_time_is_refused(text):
    with pytest.raises(InvalidInput):
        parse_time(text)


def test_a_time_comes_back_in_utc_whatever_its_offset():
    assert parse_time("2024-03-05T20:00+20:00").isoformat() == "2024-03-05T00:00:00+00:00"


def test_a_broken_line_costs_only_itself(tmp_path):
    path = tmp_path / "rows.jsonl"
    rows = [json.dumps({"text": "a\u2028b"}, ensure_ascii=False), "", "{broken", "[" * 100_000, "{}"]
    path.write_bytes("\r\n".join(rows).encode("utf-16"))

    first, broken, nested, last = read_lines(path)

    assert (first.parse(), last.parse()) == ({"text": "a\u2028b"}, {})
    with pytest.raises(InvalidInput, match="Line 3 is not JSON"):
        broken.parse()
    with pytest.raises(InvalidInput, match="Line 4 is nested"):
        nested.parse()


def test_a_user_is_made_once_and_cannot_log_in(db):
    assert get_user("张伟") == get_user(" 张伟 ")
    assert not get_user("张伟").has_usable_password()


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\0", "x" * 151])
def test_an_unusable_name_is_refused(db, name):
    with pytest.raises(InvalidInput, match="printable characters"):
        get_user(name)


def test_cleaning_the_text_of_json_is_the_same_as_cleaning_its_values():
    pieces = [r"\\", r"\"", r"\u0000", "u0000", r"\ud83d", r"\uDE00", "ud83d", "\udc00", "好", r"\n"]
    texts = ['"' + "".join(some) + '"' for some in itertools.product(pieces, repeat=4)]
    body = f"{{{texts[-1]}: [{', '.join(texts)}], {texts[2]}: [NaN, -Infinity, 1e999, 1.5, 7]}}"
    data = body.encode(errors="surrogatepass")

    assert load_storable_json(data) == storable_json(json.loads(data))
