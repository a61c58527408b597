"""Learning from an exchange: the model proposes facts, rules decide which are kept."""

import re
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Q

from memory.errors import InvalidInput
from memory.facts.remembering import close_facts, remember
from memory.facts.wording import fingerprint
from memory.jobs import Lease
from memory.models import Fact, FactType, Message
from memory.models.chats import Role
from pipelines.learning.judging import Verdict, judge
from pipelines.learning.models import Learning
from pipelines.learning.prompts import ask_for_object, one_line
from pipelines.learning.proposals import Proposal, as_list, numbered, read_proposal
from pipelines.learning.rules import NOTES_SCOPE, Reason, Refused, admit

MAX_PROPOSALS = 20
MAX_KNOWN = 10
QUESTION_TOKENS = 3000
ANSWER_TOKENS = 400
# A date from the model is believed only if the user spoke of time at all.
TIME_WORDS = re.compile(
    r"\b(?:\d{4}-\d|(?:19|20)\d\d\b|(?:in|from|of|\d\w{0,2}) may\b|may \d|(?:since|until|till|ago)\b"
    r"|(?:jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\b"
    r"|(?:last|next|this) (?:week|month|year)|\w+day\b|tomorrow)"
    r"|[\d今去明前上下本个][年月周天]|昨天|星期|周[一二三四五六日]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Exchange:
    question: Message
    # What the assistant said just before, to which the question may be a reply.
    asked: str
    answer: str
    known: list[Fact]


def perform(lease: Lease[Learning]) -> None:
    """Safe to repeat: a message counts once for each fact that it states."""
    exchange = _exchange(lease.job)
    outcomes = []
    for proposal in _propose(exchange):
        try:
            outcomes.append({"fact": str(_keep(lease, proposal, exchange).pk)})
        except Refused as refusal:
            outcomes.append({"refused": refusal.reason.name.lower()})
    lease.finish(outcomes=outcomes)


def _exchange(job: Learning) -> Exchange:
    question = job.question
    before = question.conversation.messages.said().filter(pk__lt=question.pk).oldest_first().last()
    # Close facts let the model see a repeat. Keyed ones let it see a change, which is often worded quite differently.
    close = close_facts(user=job.user, text=one_line(question.content, 250), threshold=0.3, limit=MAX_KNOWN)
    standing = job.user.facts.active().filter(~Q(key="") | Q(type=FactType.PROFILE)).order_by("-stated_at")
    return Exchange(
        question=question,
        asked=before.content[-1000:] if before and before.role == Role.ASSISTANT else "",
        answer=job.answer.content if job.answer and not job.answer.is_withheld else "",
        known=list(dict.fromkeys([*(near.fact for near in close), *standing[:MAX_KNOWN]])),
    )


def _propose(exchange: Exchange) -> list[Proposal]:
    reply = ask_for_object(
        "extract",
        having={"facts"},
        known=[{"key": fact.key, "text": one_line(fact.text, 100)} for fact in exchange.known],
        asked=one_line(exchange.asked, 1000),
        question=one_line(exchange.question.content, QUESTION_TOKENS),
        answer=one_line(exchange.answer, ANSWER_TOKENS),
        said_at=exchange.question.created_at,
        entity_types=settings.CREWKEEP_ENTITY_TYPES,
    )
    return [read_proposal(item) for item in as_list(reply["facts"])[:MAX_PROPOSALS]]


def _keep(lease: Lease[Learning], proposal: Proposal, exchange: Exchange) -> Fact:
    user, question = lease.job.user, exchange.question
    text = admit(proposal, said=question.content, asked=exchange.asked, recalled=exchange.known)
    details = proposal.details() | _times(proposal, question)
    verdict = _verdict(text, proposal, exchange)
    if relative := verdict.relative:
        # The versions of a fact share their scope and key, whatever the model calls them this time.
        details |= {"scope": relative.scope, "key": relative.key or details.get("key", "")}
    if verdict.repeats:
        text = verdict.repeats.text
    try:
        return remember(
            user=user, text=text, source=question, supersedes=verdict.contradicts, guard=lease.guard, **details
        )
    except InvalidInput as error:
        raise Refused(Reason.INVALID) from error


def _verdict(text: str, proposal: Proposal, exchange: Exchange) -> Verdict:
    user = exchange.question.user
    replaced = [
        fact
        for fact in exchange.known
        if fact in numbered(exchange.known, proposal.replaces)
        or (fact.type == FactType.PROFILE and fact.key and fact.key == proposal.key)
    ]
    if same := user.facts.active().exclude(scope=NOTES_SCOPE).filter(fingerprint=fingerprint(text)).first():
        return Verdict(repeats=same)
    verdict = judge(user=user, text=text)
    contradicts = [fact for fact in dict.fromkeys([*replaced, *verdict.contradicts]) if fact != verdict.repeats]
    return Verdict(repeats=verdict.repeats, contradicts=tuple(contradicts))


def _times(proposal: Proposal, question: Message) -> dict[str, Any]:
    if not TIME_WORDS.search(question.content):
        return {}
    # "Since today" means since it was said, or it would lose to what was said this morning.
    is_other_day = proposal.since and abs((proposal.since - question.created_at).total_seconds()) > 86400
    at = proposal.since if proposal.since and is_other_day else question.created_at
    return {"at": at, "expires_at": proposal.until if proposal.until and proposal.until > at else None}
