"""What one forgetting does to one person's data, as names and numbers. These fields are a stored format.

It holds no words of theirs, so it can stay in the ledger. Applying it twice changes nothing more, and it applies to
the rows of an older backup as it did to those that it was made from.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from archive.cold.objects import Record
from archive.models import SegmentKind
from memory import provenance
from memory.text import is_chinese
from pipelines.models import Call

BLANK = "[forgotten]"
NOTE = "This answer was removed when something was forgotten."
CHINESE_NOTE = "此回答已随被遗忘的内容一并删除。"
# No blanked call is ever replayed. An agent's role may have had an input filled into it.
BLANK_CALL = {"request": BLANK, "result": BLANK, "agent": "", "discarded": True}


def note_for(answer: str) -> str:
    """What stands in the place of a removed answer."""
    return CHINESE_NOTE if is_chinese(answer) else NOTE


def is_note(text: str) -> bool:
    return text in (NOTE, CHINESE_NOTE)


@dataclass
class Decision:
    removed: set[str] = field(default_factory=set)
    # Answers that leave a note in their place.
    replaced: set[str] = field(default_factory=set)
    # What the marked runs made that stays readable, and is kept from models. All else that they made goes.
    kept: set[str] = field(default_factory=set)
    # Their notes that hold only the person's words, and so may still go into prompts.
    spared: set[str] = field(default_factory=set)
    # The messages from which nothing more is learned.
    unlearned: set[str] = field(default_factory=set)
    # The runs that saw something forgotten.
    marked: set[str] = field(default_factory=set)
    # Those, and the runs whose journal only holds a copy of it.
    cleared: set[str] = field(default_factory=set)
    # For each conversation whose summary is made again, by its id, the time of the first message that is the reason.
    summaries: dict[str, float] = field(default_factory=dict)
    # For a run, the inputs to blank.
    inputs: dict[str, list[str]] = field(default_factory=dict)
    # For a version of a block, its number of sentences and then the positions of those that go.
    sentences: dict[str, list[int]] = field(default_factory=dict)
    # The person's own reminders that stay, by the time at which each was set.
    reminders: set[float] = field(default_factory=set)
    # For a name, what was made from it, where the rows that show this go. Later forgettings follow these links too.
    links: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return self == Decision()

    @property
    def changed(self) -> set[str]:
        return self.removed | self.replaced | self.kept

    def to_json(self) -> dict[str, Any]:
        return {name: sorted(value) if isinstance(value, set) else value for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored | {name: set(value) for name, value in stored.items() if isinstance(value, list)})

    def touches(self, source: str) -> bool:
        """Whether a run that was given this source has seen something that is now forgotten or withheld."""
        if source.startswith("summary:"):
            _, conversation, until = source.split(":")
            return float(until) >= self.summaries.get(conversation, math.inf)
        return any(source in names for names in (self.removed, self.replaced, self.kept, self.marked, self.sentences))

    def records(self, kind: str, records: Sequence[Record]) -> list[Record]:
        """The records of an archive object as this decision leaves them."""
        if kind == SegmentKind.JOURNAL:
            return [self._journal(record) for record in records]
        if kind == SegmentKind.TRACE:
            records = [record for record in records if provenance.run(record["run_id"]) not in self.cleared]
        return [self._message(each) for each in records if provenance.message(each["event_id"]) not in self.removed]

    def _message(self, message: Record) -> Record:
        name = provenance.message(message["event_id"])
        if name in self.replaced:
            return message | {"content": note_for(message["content"]), "withheld": True}
        return message | {"withheld": True} if name in self.kept else message

    def _journal(self, journal: Record) -> Record:
        if provenance.run(journal["run_id"]) not in self.cleared:
            return journal
        return journal | {
            "calls": [_blank_call(call) for call in journal["calls"]],
            "events": [event | {"detail": event["detail"] and BLANK} for event in journal["events"]],
        }


def _blank_call(call: Record) -> Record:
    # The name of a tool that does not exist is the model's own word.
    return call | BLANK_CALL | ({"name": BLANK} if call["outcome"] == Call.Outcome.INVALID else {})
