"""What a model may put into memory."""

from collections.abc import Sequence
from enum import Enum

from django.conf import settings

from memory.errors import InvalidInput
from memory.facts.encoding import fold
from memory.facts.secrets import find_secret
from memory.facts.wording import gist
from memory.models import Fact, FactType
from pipelines.learning.proposals import Proposal
from pipelines.learning.support import supported_text

# Where an agent's own findings are kept, apart from what the user said.
NOTES_SCOPE = "/agent-notes"


class Reason(Enum):
    INVALID = "it is empty or too long"
    SECRET = "it looks like a secret"
    ENTITY_TYPE = "entities of that type are not kept"
    RECALLED = "it is known already, and the user did not say it again"
    UNSUPPORTED = "the user did not say it"


class Refused(InvalidInput):
    """It quotes nothing, because what was refused must not be kept in the reason either."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(f"Not remembered, because {reason.value}.")
        self.reason = reason


def admit(proposal: Proposal, *, said: str, asked: str = "", recalled: Sequence[Fact] = ()) -> str:
    """The text under which a proposal may be kept. `said` is the user's message, and `asked` what it replied to."""
    if not proposal.text or len(proposal.text) > settings.CREWKEEP_MAX_FACT_CHARS:
        raise Refused(Reason.INVALID)
    if find_secret(f"{proposal.key or ''}: {proposal.text}"):
        raise Refused(Reason.SECRET)
    is_entity = proposal.type == FactType.ENTITY or proposal.entity_type
    if is_entity and fold(proposal.entity_type or "") not in map(fold, settings.CREWKEEP_ENTITY_TYPES):
        raise Refused(Reason.ENTITY_TYPE)
    text = supported_text(proposal.text, said=said, asked=asked)
    # A known fact counts again only if the user said it again. Otherwise memory would keep confirming itself.
    if text != proposal.text and any(gist(fact.text) == gist(proposal.text) for fact in recalled):
        raise Refused(Reason.RECALLED)
    if text is None:
        raise Refused(Reason.UNSUPPORTED)
    if find_secret(text):
        raise Refused(Reason.SECRET)
    return text
