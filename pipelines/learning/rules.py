"""What a model may put into memory."""

from collections.abc import Sequence

from django.conf import settings

from memory.facts.encoding import fold
from memory.facts.secrets import find_secret
from memory.facts.wording import gist
from memory.models import Fact, FactType
from pipelines.learning.proposals import Proposal
from pipelines.learning.support import supported_text


class Refused(Exception):
    """It carries no text, because what was refused must not be kept as the reason either."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def admit(proposal: Proposal, *, said: str, asked: str = "", recalled: Sequence[Fact] = ()) -> str:
    """The text under which a proposal may be kept. `said` is the user's message, and `asked` what it replied to."""
    if not proposal.text or len(proposal.text) > settings.CREWKEEP_MAX_FACT_LENGTH:
        raise Refused("invalid")
    if find_secret(f"{proposal.key or ''}: {proposal.text}"):
        raise Refused("secret")
    is_entity = proposal.type == FactType.ENTITY or proposal.entity_type
    if is_entity and fold(proposal.entity_type or "") not in map(fold, settings.CREWKEEP_ENTITY_TYPES):
        raise Refused("entity_type")
    text = supported_text(proposal.text, said=said, asked=asked)
    # A known fact counts again only if the user said it again. Otherwise memory would keep confirming itself.
    if text != proposal.text and any(gist(fact.text) == gist(proposal.text) for fact in recalled):
        raise Refused("recalled")
    if text is None:
        raise Refused("unsupported")
    if find_secret(text):
        raise Refused("secret")
    return text
