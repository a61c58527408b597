import json

import pytest

from memory.errors import InvalidInput
from memory.knowledge.parsing import parse
from memory.knowledge.readers.documents import ParsedClause

ROW = {"document": "Fees", "clause": "1.", "text": " Pay\tnow. "}


def parse_rows(*rows):
    return parse("\n".join(map(json.dumps, rows)).encode(), "clauses.jsonl")


def test_spellings_of_a_name_that_are_stored_alike_make_one_document():
    (document,) = parse_rows(*(ROW | {"document": name} for name in ("Café", " Café ", "Cafe\u0301")))

    assert (document.name, len(document.clauses)) == ("Café", 3)


def test_rows_are_grouped_by_document_and_kept_as_written():
    other = {"document": "Leave", "clause": 2, "text": "", "path": ["Part 1"], "page": 4}

    fees, leave = parse_rows(ROW, other, ROW)

    assert (fees.name, fees.clauses) == ("Fees", (ParsedClause("1.", (), None, " Pay\tnow. "),) * 2)
    assert (leave.name, leave.clauses) == ("Leave", (ParsedClause("2", ("Part 1",), 4, ""),))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"text": None}, 'has no "text"'),
        ({"document": " "}, 'empty "document"'),
        ({"clause": 4.10}, '"clause" must be text'),
        ({"path": [1]}, '"path" must be a list'),
        ({"page": -1}, '"page" must be'),
    ],
)
def test_a_bad_row_is_refused_with_its_line(change, message):
    with pytest.raises(InvalidInput, match=f"Line 2.*{message}"):
        parse_rows(ROW, ROW | change)


def test_a_page_may_be_written_as_pandas_writes_it():
    row = '{"document": "Fees", "clause": "1", "text": "Pay.", "page": %s}'

    assert repr(parse((row % "7.0").encode(), "a.jsonl")[0].clauses[0].page) == "7"
    with pytest.raises(InvalidInput, match="page number"):
        parse((row % "7.5").encode(), "a.jsonl")
