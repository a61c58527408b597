import json

import pytest

from memory.knowledge.models import Clause
from pipelines.assistant.checking import Rejected, check_reply
from pipelines.assistant.evidence import Evidence
from pipelines.assistant.wording import ENGLISH

LEAVE = "Employees get 25 days of leave."
HOTEL = "The limit for a hotel is $180 a night."
EVIDENCE = [
    Evidence(1, Clause(pk=11, label="Article 7", text=f"{LEAVE} Five days carry over."), ""),
    Evidence(2, Clause(pk=12, label="Article 9", text=HOTEL), ""),
]


def check(reply, *, may_be_personal=False):
    text = reply if isinstance(reply, str) else json.dumps(reply)
    return check_reply(text, EVIDENCE, wording=ENGLISH, may_be_personal=may_be_personal)


def cited(finding):
    return [(quote.number, quote.clause.label, quote.text) for quote in finding.quotes]


@pytest.mark.parametrize(
    "reply",
    [
        {"basis": "documents", "answer": "$180 [2]", "citations": [{"number": 2, "quote": HOTEL}]},
        {"Answer": "$180 【2】", "Citations": [{"id": "[2]", "quote": HOTEL}]},
        {"basis": None, "answer": "$180", "citations": {"clause": "Article 9", "text": HOTEL}},
        {"answer": "$180 [2]", "citations": [{"number": 2, "quote": HOTEL}] * 2},
        f'Like {{"answer": "..."}}? Here: {{"answer": "$180 [2]", "citations": [{{"id": 2, "quote": "{HOTEL}"}}]}}',
    ],
)
def test_the_form_of_a_reply_may_vary(reply):
    finding = check(reply)

    assert (finding.basis, finding.text, cited(finding)) == ("checked", "$180 [1]", [(1, "Article 9", HOTEL)])


def test_citations_are_numbered_in_the_order_of_the_text():
    quotes = [(1, "Five days carry over."), (1, LEAVE), (2, HOTEL)]
    citations = [{"number": number, "quote": quote} for number, quote in quotes]

    finding = check({"answer": "Hotels [2], leave [1], both [2, 1], as of [2024].", "citations": citations})

    assert finding.text == "Hotels [1], leave [2], both [1][2], as of [2024]."
    assert cited(finding) == [(1, "Article 9", HOTEL), (2, "Article 7", LEAVE), (2, "Article 7", quotes[0][1])]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("You get 25 days [1].", "not a JSON object"),
        ({"answer": "25 days", "citations": [1]}, "not a JSON object"),
        ({"answer": "25 days", "citations": []}, "Give 1 to 20 citations"),
        ({"basis": "personal", "answer": "25 days"}, "Give 1 to 20 citations"),
        ({"answer": "... [1]", "citations": [{"number": 1, "quote": LEAVE}]}, "is empty"),
        ({"answer": "25 days", "citations": [{"number": 3, "quote": LEAVE}]}, "There is no clause '3'"),
        ({"answer": "25 days", "citations": [{"number": 2, "quote": LEAVE}]}, r"not a sentence of clause \[2\]"),
        ({"answer": "25 days [1][2]", "citations": [{"number": 1, "quote": LEAVE}]}, r"cites \[2\]"),
        ({"answer": "Yes", "citations": [{"id": 1, "quote": LEAVE}, {"id": 2, "quote": "Made up words."}]}, "Made up"),
    ],
)
def test_one_fault_rejects_the_whole_reply(reply, reason):
    with pytest.raises(Rejected, match=reason):
        check(reply)


def test_not_covered_keeps_neither_the_guess_nor_the_citations():
    finding = check({"basis": "None", "answer": "Probably 30 days.", "citations": [{"number": 1, "quote": LEAVE}]})

    assert (finding.basis, finding.text, finding.quotes) == ("not_covered", ENGLISH.not_covered, ())


def test_a_personal_reply_says_that_it_is_not_from_the_documents():
    finding = check({"basis": "personal", "answer": "Your locker is 4417."}, may_be_personal=True)

    assert (finding.text, finding.quotes) == (f"Your locker is 4417.\n\n{ENGLISH.personal}", ())
