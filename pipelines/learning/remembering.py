"""Remembering on request: for an operator or a program with the model's help, and for an agent without it."""

import logging
from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User
from django.utils import timezone

from memory.errors import Unavailable
from memory.facts import remembering
from memory.facts.encoding import encode
from memory.models import Fact
from memory.models.chats import Role
from pipelines.learning import episodes
from pipelines.learning.extraction import users_words
from pipelines.learning.grounding import Reason, Ungrounded, ground
from pipelines.learning.prompts import Proposal, ask_for_object, read_proposal
from pipelines.learning.statements import is_same
from pipelines.learning.verdicts import Verdict, judge, plain_verdict
from pipelines.llm import chat
from pipelines.models import Run

logger = logging.getLogger(__name__)

ENCODED = {"scope", "type", "categories", "importance"}


def remember(*, user: User, text: str = "", supersedes: Sequence[Fact] = (), **details: Any) -> Fact:
    """Keep a fact as it is stated. The model fills in what `details` leave out, and finds what it contradicts.

    It is not asked if the caller gives a relation, or names what the fact `supersedes`. A model that fails costs
    only that help.
    """
    # Bad input, and above all a secret, is refused before any of it is sent to a model.
    stated = encode(text, **details)
    if supersedes or stated.relations or not chat.is_configured():
        return remembering.remember(user=user, text=text, supersedes=supersedes, **details)
    verdict = Verdict()
    try:
        # A key says what it replaces, within its scope, so neither is the model's to choose.
        if stated.key:
            details = {"scope": stated.scope} | details
        else:
            verdict = judge(user=user, text=stated.text, scope=stated.scope if "scope" in details else None)
        if relative := verdict.relative:
            details = {"scope": relative.scope, "type": relative.type} | details
        if not verdict.repeats and ENCODED - details.keys():
            details = _encoded(stated.text) | details
    except Unavailable as error:
        logger.warning("Remembering without the model's help: %s", error)
    text = verdict.repeats.text if verdict.repeats else text
    return remembering.remember(user=user, text=text, supersedes=verdict.contradicts, **details)


def remember_for_agent(*, run: Run, proposal: Proposal) -> Fact:
    """What the user said becomes a fact. Anything else is an episode of the crew, and replaces no fact.

    The agent has read documents and tool results, and any of them may have told it what to remember.
    No model is asked, because the user is waiting.
    """
    user = run.user
    question = user.messages.said().filter(run_id=run.pk, role=Role.USER).first()
    said = question.content if question else users_words(run)
    close = [near.fact for near in remembering.close_facts(user=user, text=proposal.text)] if proposal.text else []
    known = [fact for fact in close if not episodes.is_episode(fact.scope)]
    try:
        grounded = ground(proposal, said=said, said_on=timezone.localdate(run.created_at), recalled=known)
    except Ungrounded as refusal:
        if refusal.reason != Reason.UNSUPPORTED:
            raise
        grounded = None
    # A finding shares words with the request that led to it. What the agent only rewords, the later job learns.
    if grounded is None or not is_same(grounded.statement.text, proposal.text):
        return remembering.remember(
            user=user, text=proposal.text, **proposal.details() | episodes.details_for(run.crew)
        )
    verdict = plain_verdict(user=user, text=grounded.text)
    return remembering.remember(
        user=user,
        text=verdict.repeats.text if verdict.repeats else grounded.text,
        source=question,
        at=run.created_at,
        supersedes=verdict.contradicts,
        **grounded.details | verdict.placement(grounded.details["about"]),
    )


def _encoded(text: str) -> dict[str, Any]:
    proposal = read_proposal(ask_for_object("encode", having=ENCODED, text=text))
    return {name: value for name, value in proposal.details().items() if name in ENCODED}
