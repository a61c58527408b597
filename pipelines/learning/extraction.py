"""Learning from an exchange, in a job that runs after the user has the answer.

The model proposes facts. Each is grounded in the user's own words, judged against what is known, and then kept.
"""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory.chats.conversations import add_message, get_conversation
from memory.errors import InvalidInput
from memory.facts.remembering import close_facts, remember
from memory.jobs.job import Status, enqueue, requeue
from memory.jobs.lease import Lease
from memory.models import Conversation, Fact, FactType, Message
from memory.models.chats import Role
from memory.recall.embeddings import index_later
from memory.text import one_line
from pipelines.learning.dates import names_day
from pipelines.learning.episodes import is_episode, keep_episode
from pipelines.learning.grounding import Grounded, Reason, Ungrounded, ground
from pipelines.learning.models import Learning
from pipelines.learning.prompts import Proposal, as_list, ask_for_line, ask_for_object, numbered, read_proposal
from pipelines.learning.statements import ME, statements_in
from pipelines.learning.verdicts import Verdict, judge
from pipelines.llm import chat
from pipelines.models import Crew, Run

STATEMENT_INPUTS = ("message", "question", "query", "user_message", "user_question", "user_query")


MAX_PROPOSALS = 20
MAX_KNOWN = 10
QUESTION_TOKENS = 3000
ANSWER_TOKENS = 400
STATEMENT_TOKENS = 100
NO_TOPIC = "none"


@dataclass(frozen=True)
class ExchangeToLearn:
    question: Message
    # What the assistant said just before, to which the question may be a reply.
    asked: str
    answer: str
    known: list[Fact]


@dataclass(frozen=True)
class Failure:
    """Learning that failed, as when the model was down or its reply was unusable."""

    user: str
    run: UUID
    error: str


def learn_from(*, run: Run, question: Message, answer: Message) -> None:
    """Queue the learning from an exchange. Call this in the transaction that finishes the run."""
    index_later(run.user)
    # A fork or a schedule repeats old words, which must not count as said today.
    if run.origin != Run.Origin.REQUEST or not chat.is_configured():
        return
    job, is_new = Learning.objects.get_or_create(
        question=question, defaults={"user": run.user, "run_id": run.pk, "answer": answer}
    )
    if is_new:
        enqueue(job)


def learn_from_run(*, run: Run, output: str) -> None:
    """For a crew's run. What the user said becomes a message, and the work on other inputs becomes an episode."""
    conversation = conversation_of(run)
    own = conversation.messages.shown().filter(Q(role=Role.USER) | Q(name=run.crew), run_id=run.pk)
    said = {message.role: message for message in own}
    question = said.get(Role.USER)
    spoken = _statement_inputs(run)
    words = _as_message(spoken) if run.origin == Run.Origin.REQUEST else ""
    if question is None and words:
        question = add_message(
            conversation=conversation, role=Role.USER, content=words, run_id=run.pk, at=run.created_at
        )
    answer = said.get(Role.ASSISTANT) or add_message(
        conversation=conversation, role=Role.ASSISTANT, content=output, name=run.crew, run_id=run.pk
    )
    material = {name: value for name, value in run.inputs.items() if name not in spoken}
    if (material or not spoken) and settings.CREWKEEP_AGENT_WRITES:
        keep_episode(run=run, material=material, output=output)
    if question is None:
        index_later(run.user)
    else:
        learn_from(run=run, question=question, answer=answer)


def perform(lease: Lease[Learning]) -> None:
    """The learning job. It is safe to repeat, because a message counts once for each fact that it states."""
    exchange = _read_exchange(lease.job)
    said, said_on = exchange.question.content, timezone.localdate(exchange.question.created_at)
    outcomes: list[dict[str, str]] = []
    proposals = _propose_by_statement(said) if chat.capacity().is_small else _propose(exchange)
    for proposal in proposals:
        try:
            grounded = ground(proposal, said=said, said_on=said_on, asked=exchange.asked, recalled=exchange.known)
            outcomes.append({"fact": str(_keep(lease, proposal, grounded, exchange).pk)})
            reasons = grounded.refusals
        except Ungrounded as refusal:
            reasons = [refusal.reason]
        outcomes += [{"refused": reason.name.lower()} for reason in reasons]
    lease.finish(outcomes=outcomes)


def conversation_of(run: Run) -> Conversation:
    """A run that was started outside any conversation is given one of its own."""
    if run.conversation is None:
        run.conversation = get_conversation(user=run.user, session=f"run-{run.pk}")
        run.row().update(conversation=run.conversation)
    return run.conversation


def users_words(run: Run) -> str:
    """What the user said to the crew. A follow-up's inputs are a model's, and a schedule or a fork only repeats."""
    return _as_message(_statement_inputs(run)) if run.origin == Run.Origin.REQUEST else ""


def failures(*, user: User | None = None) -> list[Failure]:
    return [Failure(*row) for row in _failed(user).values_list("user__username", "run_id", "error")]


def retry_failed(*, user: User | None = None) -> int:
    return sum(requeue(job) for job in _failed(user))


def _as_message(inputs: dict[str, str]) -> str:
    return "\n".join(inputs.values()).strip()[: settings.CREWKEEP_MAX_MESSAGE_CHARS]


def _statement_inputs(run: Run) -> dict[str, str]:
    """The inputs in which the user speaks. Any other is material, such as a CV, whose "I" is somebody else."""
    declared = Crew.objects.filter(name=run.crew).values_list("statement_inputs", flat=True).first() or []
    return {
        name: value
        for name, value in run.inputs.items()
        if isinstance(value, str) and (name.lower() in STATEMENT_INPUTS or name in declared)
    }


def _read_exchange(job: Learning) -> ExchangeToLearn:
    question = job.question
    before = question.conversation.messages.said().filter(pk__lt=question.pk).oldest_first().last()
    # Close facts let the model see a repeat. Keyed ones let it see a change, which is often worded quite differently.
    close = close_facts(user=job.user, text=one_line(question.content, 250), threshold=0.3, limit=MAX_KNOWN)
    standing = job.user.facts.active().filter(~Q(key="") | Q(type=FactType.PROFILE)).order_by("-stated_at")
    known = dict.fromkeys([*(near.fact for near in close), *standing[:MAX_KNOWN]])
    return ExchangeToLearn(
        question=question,
        asked=before.content[-1000:] if before and before.role == Role.ASSISTANT else "",
        answer=job.answer.content if job.answer and not job.answer.is_withheld else "",
        known=[fact for fact in known if not is_episode(fact.scope)],
    )


def _propose(exchange: ExchangeToLearn) -> list[Proposal]:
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
            # The model also gives relations to things that have no name, such as tea. Those are dropped.
            is_named = all(ME.fullmatch(part) or not part.islower() for part in parts[::2])
            relations = [dict(zip(("subject", "predicate", "object"), parts, strict=False))] if relation else []
            fields = {"text": statement.text, "categories": topics, "relations": relations if is_named else []}
            proposals.append(read_proposal(fields | {"entities": statement.names}))
    return proposals


def _keep(lease: Lease[Learning], proposal: Proposal, grounded: Grounded, exchange: ExchangeToLearn) -> Fact:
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
    # A key replaces the fact that holds it, so it is dropped if the verdict has spared that fact.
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
        raise Ungrounded(Reason.INVALID) from error


def _times(proposal: Proposal, grounded: Grounded, question: Message, verdict: Verdict) -> dict[str, Any]:
    """A date from the model is believed only if the user's words name it."""
    said_at = question.created_at

    def if_named(given: datetime | None) -> datetime | None:
        text, said_on = grounded.statement.text, timezone.localdate(said_at)
        return given if given and names_day(text, timezone.localdate(given), said_on=said_on) else None

    since, until = if_named(proposal.since), if_named(proposal.until)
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


def _failed(user: User | None) -> QuerySet[Learning]:
    failed = Learning.objects.filter(status=Status.FAILED).order_by("pk")
    return failed.filter(user=user) if user else failed
