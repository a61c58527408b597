"""Asks the model how a new statement stands to the facts that are close to it."""

from dataclasses import dataclass

from django.contrib.auth.models import User

from memory.facts.remembering import close_facts
from memory.facts.wording import fingerprint
from memory.models import Fact
from pipelines.learning.prompts import ask_for_object
from pipelines.learning.proposals import numbered
from pipelines.learning.rules import NOTES_SCOPE
from pipelines.learning.support import may_be_same


@dataclass(frozen=True)
class Verdict:
    repeats: Fact | None = None
    contradicts: tuple[Fact, ...] = ()

    @property
    def relative(self) -> Fact | None:
        """The fact whose place the statement takes. An agent's note has none to give: the user's word outranks it."""
        facts = [self.repeats, *self.contradicts]
        return next((fact for fact in facts if fact and fact.scope != NOTES_SCOPE), None)


def judge(*, user: User, text: str, scope: str | None = None) -> Verdict:
    """Costs a model call only if something is close without being the same. A scope limits what is compared."""
    close = [near.fact for near in close_facts(user=user, text=text) if scope in (None, near.fact.scope)]
    if same := next((fact for fact in close if fact.fingerprint == fingerprint(text)), None):
        return Verdict(repeats=same)
    if not close:
        return Verdict()
    reply = ask_for_object("judge", having={"same", "contradicts"}, text=text, facts=close)
    contradicts = numbered(close, reply.get("contradicts"))
    repeats = [
        fact
        for fact in numbered(close, reply.get("same"))
        if fact not in contradicts and fact.scope != NOTES_SCOPE and may_be_same(text, fact.text)
    ]
    return Verdict(repeats=next(iter(repeats), None), contradicts=tuple(contradicts))
