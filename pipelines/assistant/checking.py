"""Checking a researcher's reply. Its form may vary, but every citation must hold, or none is kept."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from memory.text import storable
from pipelines.assistant.evidence import Evidence
from pipelines.assistant.findings import Finding, Quote
from pipelines.assistant.models import Answer
from pipelines.assistant.quotes import locate
from pipelines.assistant.wording import Wording
from pipelines.llm.replies import json_objects

MAX_CITATIONS = 20
NOT_COVERED = {"none", "not covered", "not_covered", "无"}
# [1], [1, 2] or 【1】. Four digits would be a year, as in the file number 国办发[2024]5号.
MARKER = re.compile(r"[\[【［]\s*(\d{1,3}(?:\s*[,，、]\s*\d{1,3})*)\s*[\]】］]")
REFERENCE = re.compile(r"\W*(\d{1,3})\W*")


class Rejected(Exception):
    """The message is for the model, which gets one more try."""


class Claim(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    reference: str = Field(validation_alias=AliasChoices("number", "id", "index", "source", "clause"))
    quote: str = Field(validation_alias=AliasChoices("quote", "text"))


class Reply(BaseModel):
    basis: str = "documents"
    answer: str = ""
    citations: list[Claim] = []

    @field_validator("citations", mode="before")
    @classmethod
    def _accept_one(cls, citations: Any) -> Any:
        return [citations] if isinstance(citations, dict) else citations


def check_reply(text: str, evidence: Sequence[Evidence], *, wording: Wording, may_be_personal: bool) -> Finding:
    reply = _parse(text)
    basis, answer = reply.basis.strip().lower(), storable(reply.answer).strip()
    if basis in NOT_COVERED:
        # The model's own words are dropped: after "not covered" it tends to guess.
        return Finding(Answer.Basis.NOT_COVERED, wording.not_covered)
    if not any(char.isalnum() for char in MARKER.sub("", answer)):
        raise Rejected('"answer" is empty.')
    if basis == "personal" and may_be_personal and not reply.citations and not cited_numbers(answer):
        return Finding(Answer.Basis.PERSONAL, f"{answer}\n\n{wording.personal}")
    if not 0 < len(reply.citations) <= MAX_CITATIONS:
        raise Rejected(f'Give 1 to {MAX_CITATIONS} citations, or set "basis" to "none" if no clause applies.')
    return _renumbered(answer, [_check_claim(claim, evidence) for claim in reply.citations])


def cited_numbers(text: str) -> list[int]:
    return [int(number) for marker in MARKER.findall(text) for number in re.findall(r"\d+", marker)]


def _parse(text: str) -> Reply:
    objects = [{str(key).lower(): v for key, v in found.items() if v is not None} for found in json_objects(text)]
    # A model may repeat the example, or correct itself, before it gives its answer.
    replies = [found for found in objects if "answer" in found or "basis" in found]
    try:
        return Reply.model_validate(replies[-1])
    except (IndexError, ValidationError):
        raise Rejected('It is not a JSON object with "answer" and "citations" of "number" and "quote".') from None


def _check_claim(claim: Claim, evidence: Sequence[Evidence]) -> Quote:
    if number := REFERENCE.fullmatch(claim.reference):
        named = [item for item in evidence if item.number == int(number[1])]
    else:
        named = [item for item in evidence if item.clause.label == claim.reference.strip()]
    if not named:
        raise Rejected(f"There is no clause {claim.reference[:50]!r}. Cite a number that is shown in brackets.")
    for item in named:
        if span := locate(claim.quote, item.clause.text):
            return Quote(item.number, item.clause, *span)
    raise Rejected(
        f"The quote {claim.quote[:200]!r} is not a sentence of clause [{named[0].number}]. "
        "Copy a whole sentence, word for word, from the clause that you cite."
    )


def _renumbered(answer: str, quotes: list[Quote]) -> Finding:
    """The reader sees 1, 2, 3 in the order of the text, whatever numbers the evidence had."""
    marked, quoted = cited_numbers(answer), [quote.number for quote in quotes]
    if unquoted := [number for number in marked if number not in quoted]:
        raise Rejected(f'The answer cites [{unquoted[0]}], and "citations" has no quote from that clause.')
    new = {old: number for number, old in enumerate(dict.fromkeys(marked + quoted), start=1)}
    text = MARKER.sub(lambda marker: "".join(f"[{new[old]}]" for old in cited_numbers(marker[0])), answer)
    if unmarked := [old for old in new if old not in marked]:
        text += " " + "".join(f"[{new[old]}]" for old in unmarked)
    kept = {Quote(new[quote.number], quote.clause, quote.start, quote.end) for quote in quotes}
    return Finding(Answer.Basis.CHECKED, text, tuple(sorted(kept, key=lambda quote: (quote.number, quote.start))))
