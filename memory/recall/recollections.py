"""What a recall returns."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from uuid import UUID

from memory.models import Fact, Message, Summary

Remembered = Fact | Message | Summary
# No two kinds share an id, so one that is passed to `forget` can never name something else.
SUMMARY_PREFIX = "summary-"


class Kind(StrEnum):
    FACT = "fact"
    MESSAGE = "message"
    SUMMARY = "summary"


@dataclass(frozen=True)
class ScoreParts:
    """Why a hit ranked. The parts add up to its score."""

    keywords: float
    meaning: float
    context: float
    speaker: float
    date: float
    substance: float
    recency: float
    importance: float
    # What a message gains or loses by trading places with another at a second look.
    review: float = 0.0
    # Below zero for an outdated message, and above for what replaced it.
    correction: float = 0.0
    # What a fact gains by naming the same entity as a better hit.
    relation: float = 0.0


@dataclass(frozen=True)
class Recollection:
    id: str
    kind: Kind
    text: str
    created_at: datetime
    score: float
    # A score only orders the hits of one query. Confidence, from 0 to 1, says how well this one matches at all.
    confidence: float
    parts: ScoreParts
    source_id: str | None = None
    session: str = ""
    speaker: str = ""
    role: str = ""
    scope: str = ""
    key: str = ""
    type: str = ""
    categories: tuple[str, ...] = ()
    importance: float = 0.5
    is_team: bool = False
    # A message that stated a fact which has since been superseded.
    outdated: bool = False


@dataclass(frozen=True)
class Correction:
    """What replaced a message: the latest versions of its facts, and the messages that stated those."""

    facts: set[UUID] = field(default_factory=set)
    messages: set[UUID] = field(default_factory=set)
