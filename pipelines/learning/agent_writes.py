"""What an agent may remember while it runs. No model is asked, because the user is waiting."""

from django.utils import timezone

from memory.facts.remembering import close_facts, remember
from memory.models import Fact
from memory.models.chats import Role
from pipelines.learning import episodes
from pipelines.learning.grounding import Reason, Refused, ground
from pipelines.learning.judging import plain_verdict
from pipelines.learning.proposals import Proposal
from pipelines.learning.queue import users_words
from pipelines.learning.statements import Statement
from pipelines.models import Run


def remember_for_agent(*, run: Run, proposal: Proposal) -> Fact:
    """What the user said becomes a fact. Anything else is an episode of the crew, and replaces no fact.

    The agent has read documents and tool results, and any of them may have told it what to remember.
    """
    user = run.user
    question = user.messages.said().filter(run_id=run.pk, role=Role.USER).first()
    said = question.content if question else users_words(run)
    close = [near.fact for near in close_facts(user=user, text=proposal.text)] if proposal.text else []
    try:
        grounded = ground(proposal, said=said, said_on=timezone.localdate(run.created_at), recalled=close)
    except Refused as refusal:
        if refusal.reason != Reason.UNSUPPORTED:
            raise
        grounded = None
    if grounded is None or not _is_the_users(proposal, grounded.statement):
        return remember(user=user, text=proposal.text, **proposal.details() | episodes.details_for(run.crew))
    verdict = plain_verdict(user=user, text=grounded.text)
    return remember(
        user=user,
        text=verdict.repeats.text if verdict.repeats else grounded.text,
        source=question,
        at=run.created_at,
        supersedes=verdict.contradicts,
        **grounded.details | verdict.placement(),
    )


def _is_the_users(proposal: Proposal, statement: Statement) -> bool:
    """An agent's finding shares a word with the request that led to it, and must not be exchanged for that."""
    return statement.says(proposal.text) or (statement.is_personal and Statement(proposal.text).is_personal)
