"""What an agent may remember while it runs. No model is asked, because the user is waiting."""

from memory.facts.remembering import close_facts, remember
from memory.facts.wording import fingerprint
from memory.models import Fact, FactType
from memory.models.chats import Role
from pipelines.learning.proposals import Proposal
from pipelines.learning.queue import users_words
from pipelines.learning.rules import NOTES_SCOPE, Reason, Refused, admit
from pipelines.models import Run

NOTE_IMPORTANCE = 0.3


def remember_for_agent(*, run: Run, proposal: Proposal) -> Fact:
    """What the user said becomes a fact. Anything else is kept apart as the agent's note, where it replaces none.

    The agent has read documents and tool results, and any of them may have told it what to remember.
    """
    user = run.user
    question = user.messages.said().filter(run_id=run.pk, role=Role.USER).first()
    close = [near.fact for near in close_facts(user=user, text=proposal.text)]
    try:
        text = admit(proposal, said=question.content if question else users_words(run), recalled=close)
    except Refused as refusal:
        if refusal.reason != Reason.UNSUPPORTED:
            raise
        details = proposal.details() | {"scope": NOTES_SCOPE, "type": FactType.EPISODE, "importance": NOTE_IMPORTANCE}
        return remember(user=user, text=proposal.text, **details)
    details = proposal.details()
    if known := user.facts.active().exclude(scope=NOTES_SCOPE).filter(fingerprint=fingerprint(text)).first():
        details["scope"] = known.scope
    return remember(user=user, text=text, source=question, at=run.created_at, **details)
