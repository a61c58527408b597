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
from pipelines.learning.statements import is_same
from pipelines.models import Run


def remember_for_agent(*, run: Run, proposal: Proposal) -> Fact:
    """What the user said becomes a fact. Anything else is an episode of the crew, and replaces no fact.

    The agent has read documents and tool results, and any of them may have told it what to remember.
    """
    user = run.user
    question = user.messages.said().filter(run_id=run.pk, role=Role.USER).first()
    said = question.content if question else users_words(run)
    close = [near.fact for near in close_facts(user=user, text=proposal.text)] if proposal.text else []
    known = [fact for fact in close if not episodes.is_episode(fact.scope)]
    try:
        grounded = ground(proposal, said=said, said_on=timezone.localdate(run.created_at), recalled=known)
    except Refused as refusal:
        if refusal.reason != Reason.UNSUPPORTED:
            raise
        grounded = None
    # A finding shares words with the request that led to it. What the agent only rewords, the later job learns.
    if grounded is None or not is_same(grounded.statement.text, proposal.text):
        return remember(user=user, text=proposal.text, **proposal.details() | episodes.details_for(run.crew))
    verdict = plain_verdict(user=user, text=grounded.text)
    return remember(
        user=user,
        text=verdict.repeats.text if verdict.repeats else grounded.text,
        source=question,
        at=run.created_at,
        supersedes=verdict.contradicts,
        **grounded.details | verdict.placement(grounded.details["about"]),
    )
