"""`remember` for an operator or a program, with the model's help where one is set."""

import logging
from collections.abc import Sequence
from typing import Any

from django.contrib.auth.models import User

from memory.errors import Unavailable
from memory.facts import remembering
from memory.facts.encoding import encode
from memory.models import Fact
from pipelines.learning.judging import Verdict, judge
from pipelines.learning.prompts import ask_for_object
from pipelines.learning.proposals import read_proposal
from pipelines.llm import chat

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


def _encoded(text: str) -> dict[str, Any]:
    proposal = read_proposal(ask_for_object("encode", having=ENCODED, text=text))
    return {name: value for name, value in proposal.details().items() if name in ENCODED}
