"""Answers of a real model on ten pages of UK employment guidance, beside those of a plain prompt.

Name the server with REAL_MODEL_URL, REAL_MODEL_NAME and perhaps REAL_MODEL_KEY. The questions in `answers.jsonl` are
model-labelled: each has a pattern that a right answer matches, or none if the pages do not cover it.
"""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from django.test import override_settings

from benchmarks.clause_sets import rows
from benchmarks.harness import Figure, Skipped
from memory.jobs import wait_for
from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.knowledge.retrieval import search
from memory.users import OPERATOR, get_user
from pipelines.assistant.citations import says_not_covered
from pipelines.assistant.models import Answer
from pipelines.assistant.questions import ask
from pipelines.assistant.research import JUDGE, MAX_REPLY_TOKENS, RESEARCHER
from pipelines.llm import chat
from pipelines.llm.replies import Unfinished

PAGES = {
    *("Flexible working", "Jury service", "Maximum weekly working hours", "Night working hours"),
    *("Parental bereavement pay leave", "Rest breaks work", "Staff redundant", "Statutory sick pay"),
    *("Training study work your rights", "Workplace pensions"),
}
PLAIN = "Answer in one sentence, using only the text. If the text does not say, reply: Not covered."


def measure(data: Path) -> Iterator[Figure]:
    with real_model():
        clauses = [row for row in rows(data / "guidance-en" / "clauses.jsonl") if row["document"] in PAGES]
        ingest(content="\n".join(map(json.dumps, clauses)).encode(), filename="guidance.jsonl", user=OPERATOR)
        drain()
        questions = rows(Path(__file__).with_suffix(".jsonl"))
        yield from crewkeep(questions)
        yield from shares("plain prompt", Counter(plain(row["question"], row["right"]) for row in questions))


def real_model() -> override_settings:
    if not {"REAL_MODEL_URL", "REAL_MODEL_NAME"} <= os.environ.keys():
        raise Skipped("Name an OpenAI-compatible server with REAL_MODEL_URL and REAL_MODEL_NAME.")
    return override_settings(
        CREWKEEP_LLM_BASE_URL=os.environ["REAL_MODEL_URL"],
        CREWKEEP_LLM_MODEL=os.environ["REAL_MODEL_NAME"],
        CREWKEEP_LLM_API_KEY=os.environ.get("REAL_MODEL_KEY", ""),
        CREWKEEP_LLM_EXTRA_BODY=json.loads(os.environ.get("REAL_MODEL_EXTRA_BODY", "{}")),
    )


def crewkeep(questions: list[dict[str, str]]) -> Iterator[Figure]:
    marks: Counter[str] = Counter()
    tokens, answering, judging = [], [], []
    for number, row in enumerate(questions):
        run = wait_for(ask(user=get_user(f"asker-{number}"), question=row["question"]), here=True)
        if run.error:
            raise RuntimeError(run.error)
        basis = run.answer.basis
        mark = "quoted" if basis == Answer.Basis.QUOTED else marked(run.output, row["right"], basis == "not_covered")
        marks[mark] += 1
        sys.stderr.write(f"{mark}: {row['question']} {run.output[:200]!r}\n")
        calls = run.calls.filter(agent=RESEARCHER, kind="model").order_by("id")
        tokens.append(calls[0].prompt_tokens if calls else 0)
        if row["right"]:
            answering.append(len(calls))
            judging.append(run.calls.filter(agent=JUDGE, kind="model").count())
    yield from shares("Crewkeep", marks, right=0.85, wrong=0.05)
    yield Figure(
        "most tokens in a first prompt", max(tokens), at_most=1000, detail=f"{sum(tokens) // len(tokens)} on average"
    )
    yield Figure("most answering calls for a covered question", max(answering), at_most=1)
    yield Figure("most judging calls for a covered question", max(judging), at_most=1, detail=f"{sum(judging)} in all")


def plain(question: str, right: str | None) -> str:
    excerpts = "\n\n".join(hit.excerpt for hit in search(question, user=OPERATOR, limit=3))
    messages = [{"role": "user", "content": f"{PLAIN}\n\nText:\n{excerpts}\n\nQuestion: {question}"}]
    limits = {} if chat.capacity().may_think else {"temperature": 0, "max_tokens": MAX_REPLY_TOKENS}
    try:
        reply = chat.send({"messages": messages} | limits).text
    except Unfinished:
        return "wrong"
    return marked(reply, right, says_not_covered(reply))


def marked(answer: str, right: str | None, is_refusal: bool) -> str:
    """To call a covered question not covered is wrong too."""
    is_right = is_refusal if right is None else not is_refusal and re.search(right, answer, re.IGNORECASE)
    return "right" if is_right else "wrong"


def shares(
    name: str, marks: Counter[str], *, right: float | None = None, wrong: float | None = None
) -> Iterator[Figure]:
    detail = ", ".join(f"{marks[mark]} {mark}" for mark in ("right", "wrong", "quoted"))
    yield Figure(f"{name}: share right", marks["right"] / marks.total(), at_least=right, detail=detail)
    yield Figure(f"{name}: share wrong", marks["wrong"] / marks.total(), at_most=wrong)
