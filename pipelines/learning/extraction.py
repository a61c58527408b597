"""Learning from an exchange: the model proposes facts, and each is grounded, judged against what is known, and kept."""

from dataclasses import dataclass
from datetime import time, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from memory.errors import InvalidInput
from memory.facts.remembering import close_facts, remember
from memory.jobs import Lease
from memory.models import Fact, FactType, Message
from memory.models.chats import Role
from pipelines.learning.dates import names_day
from pipelines.learning.episodes import is_episode
from pipelines.learning.grounding import Grounded, Reason, Refused, ground
from pipelines.learning.judging import Verdict, judge
from pipelines.learning.models import Learning
from pipelines.learning.prompts import ask_for_line, ask_for_object, one_line
from pipelines.learning.proposals import Proposal, as_list, numbered, read_proposal
from pipelines.learning.statements import ME, statements_in
from pipelines.llm import chat

MAX_PROPOSALS = 20
MAX_KNOWN = 10
QUESTION_TOKENS = 3000
ANSWER_TOKENS = 400
STATEMENT_TOKENS = 100
NO_TOPIC = "none"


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
    said, said_on = exchange.question.content, timezone.localdate(exchange.question.created_at)
    outcomes: list[dict[str, str]] = []
    for proposal in _propose_by_statement(said) if chat.capacity().is_small else _propose(exchange):
        try:
            grounded = ground(proposal, said=said, said_on=said_on, asked=exchange.asked, recalled=exchange.known)
            outcomes.append({"fact": str(_keep(lease, proposal, grounded, exchange).pk)})
            reasons = grounded.refusals
        except Refused as refusal:
            reasons = [refusal.reason]
        outcomes += [{"refused": reason.name.lower()} for reason in reasons]
    lease.finish(outcomes=outcomes)


def _exchange(job: Learning) -> Exchange:
    question = job.question
    before = question.conversation.messages.said().filter(pk__lt=question.pk).oldest_first().last()
    # Close facts let the model see a repeat. Keyed ones let it see a change, which is often worded quite differently.
    close = close_facts(user=job.user, text=one_line(question.content, 250), threshold=0.3, limit=MAX_KNOWN)
    standing = job.user.facts.active().filter(~Q(key="") | Q(type=FactType.PROFILE)).order_by("-stated_at")
    known = dict.fromkeys([*(near.fact for near in close), *standing[:MAX_KNOWN]])
    return Exchange(
        question=question,
        asked=before.content[-1000:] if before and before.role == Role.ASSISTANT else "",
        answer=job.answer.content if job.answer and not job.answer.is_withheld else "",
        known=[fact for fact in known if not is_episode(fact.scope)],
    )


def _propose(exchange: Exchange) -> list[Proposal]:
    reply = ask_for_object(
        "extract",
        having={"facts"},
        known=[{"key": fact.key, "text": one_line(fact.text, 100)} for fact in exchange.known],
        asked=one_line(exchange.asked, 1000),
        question=one_line(exchange.question.content, QUESTION_TOKENS),
        answer=one_line(exchange.answer, ANSWER_TOKENS),
        said_at=timezone.localtime(exchange.question.created_at),
        entity_types=settings.CREWKEEP_ENTITY_TYPES,
    )
    return [read_proposal(item) for item in as_list(reply["facts"])[:MAX_PROPOSALS]]


def _propose_by_statement(said: str) -> list[Proposal]:
    """A small model writes no JSON. It is shown one statement at a time, and names its topic and its relation."""
    proposals = []
    for statement in statements_in(said)[:MAX_PROPOSALS]:
        topic, _, relation = ask_for_line("topic", one_line(statement.text, STATEMENT_TOKENS)).partition(";")
        topics = [] if topic.strip(" .").lower() == NO_TOPIC else [topic.strip(" .")]
        if topics or (statement.is_personal and statement.is_correction):
            parts = [part.strip(" .") for part in relation.split("|")]
            # It also relates what has no name, such as tea.
            is_named = all(ME.fullmatch(part) or not part.islower() for part in parts[::2])
            relations = [dict(zip(("subject", "predicate", "object"), parts, strict=False))] if relation else []
            fields = {"text": statement.text, "categories": topics, "relations": relations if is_named else []}
            proposals.append(read_proposal(fields | {"entities": statement.names}))
    return proposals


def _keep(lease: Lease[Learning], proposal: Proposal, grounded: Grounded, exchange: Exchange) -> Fact:
    user, question = lease.job.user, exchange.question
    key, about = grounded.details["key"], grounded.details["about"]
    holders = list(user.facts.active().filter(key=key)) if key else []
    scope = grounded.details.get("scope", "/")
    named = numbered(exchange.known, proposal.replaces)
    named += [fact for fact in holders if fact.type == FactType.PROFILE or fact.scope == scope]
    replaced, suspected = (named, []) if grounded.is_believed else ([], named)
    verdict = judge(
        user=user, text=grounded.text, about=about, replaced=replaced, suspected=suspected, topics=proposal.categories
    )
    details = grounded.details | _times(proposal, grounded, question, verdict)
    # The key would end its holder after all.
    if any(fact in named and fact not in (verdict.repeats, *verdict.contradicts) for fact in holders):
        details["key"] = ""
    details |= {"scope": "/" if is_episode(scope) else scope} | verdict.placement(about)
    try:
        return remember(
            user=user,
            text=verdict.repeats.text if verdict.repeats else grounded.text,
            source=question,
            supersedes=verdict.contradicts,
            guard=lease.guard,
            **details,
        )
    except InvalidInput as error:
        raise Refused(Reason.INVALID) from error


def _times(proposal: Proposal, grounded: Grounded, question: Message, verdict: Verdict) -> dict[str, Any]:
    """A date from the model is believed only if the user's words name it."""
    said_at = question.created_at
    since, until = (
        given
        if given and names_day(grounded.statement.text, timezone.localdate(given), said_on=timezone.localdate(said_at))
        else None
        for given in (proposal.since, proposal.until)
    )
    # "I fly tomorrow" is worth knowing today. Only a change waits for its day.
    is_plan = since and since > said_at and not verdict.contradicts
    # "Since today" means since it was said, or it would lose to what was said this morning.
    is_today = since and timezone.localdate(since) == timezone.localdate(said_at)
    at = since if since and not (is_plan or is_today) else said_at
    # However far back it is dated, a correction comes after what it corrects.
    corrected = [fact.stated_at + timedelta(microseconds=1) for fact in verdict.contradicts if fact.stated_at < said_at]
    at = max([at, *corrected])
    # What lasts until a day lasts through it.
    if until and timezone.localtime(until).time() == time.min:
        until += timedelta(days=1)
    return {"at": at, "expires_at": until if until and until > at else None}
