"""What a real model learns from short histories, in which people change, deny, and speak of others and of the past.

Name the server as for the benchmark `answers`. The histories in `learning.jsonl` are model-labelled. Each has patterns
that some current fact must match (`holds`), and that none may (`gone`). Some also ask a question that needs two facts.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User

from benchmarks.answers import real_model
from benchmarks.clause_sets import rows
from benchmarks.harness import Figure
from memory.chats.conversations import add_message, get_conversation
from memory.jobs.worker import drain
from memory.models.chats import Role
from memory.recall import recall
from memory.users import get_user
from pipelines.learning.extraction import learn_from
from pipelines.models import Run


def measure(data: Path) -> Iterator[Figure]:
    histories = rows(Path(__file__).with_suffix(".jsonl"))
    right: Counter[str] = Counter()
    stale = false = 0
    with real_model():
        for number, history in enumerate(histories):
            user = get_user(f"speaker-{number}")
            for said in history["said"]:
                learn(user, said)
            current = list(user.facts.active())
            wrong = [fact for fact in current if any(matches(pattern, [fact.text]) for pattern in history["gone"])]
            texts = [fact.text for fact in current]
            is_right = not wrong and all(matches(pattern, texts) for pattern in history["holds"])
            is_right = is_right and answers(user, history)
            right[history["kind"]] += is_right
            stale += len(wrong)
            # A fact that was true when it was said is stale. One whose own words never were is false.
            false += sum(not any(matches(pattern, [fact.quote]) for pattern in history["gone"]) for fact in wrong)
            sys.stderr.write(f"{'right' if is_right else 'WRONG'}: {[(f.text, f.categories) for f in current]}\n")
    kinds = Counter(history["kind"] for history in histories)
    detail = ", ".join(f"{kind} {right[kind]} of {count}" for kind, count in kinds.items())
    yield Figure(
        "share of histories whose facts are right", right.total() / len(histories), at_least=0.8, detail=detail
    )
    yield Figure("facts that contradict the words that they came from", false, at_most=0)
    yield Figure("facts still current after their correction", stale)


def learn(user: User, said: str) -> None:
    conversation = get_conversation(user=user, session="history")
    run = Run.objects.create(user=user, crew="listener", conversation=conversation, status=Run.Status.SUCCEEDED)
    question = add_message(conversation=conversation, role=Role.USER, content=said, run_id=run.pk)
    answer = add_message(conversation=conversation, role=Role.ASSISTANT, content="Noted.", run_id=run.pk)
    learn_from(run=run, question=question, answer=answer)
    drain()


def answers(user: User, history: dict[str, Any]) -> bool:
    if "question" not in history:
        return True
    hits = recall(user=user, query=history["question"], kinds=["fact"], limit=len(history["finds"]))
    return all(matches(pattern, [hit.text for hit in hits]) for pattern in history["finds"])


def matches(pattern: str, texts: list[str]) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for text in texts)
