"""Everything that is kept of one person, from every tier, under the names by which runs are linked to it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.auth.models import User

from archive.cold.history import history
from memory import provenance
from memory.errors import InvalidInput, NotFound
from memory.models import Conversation, Fact, Mention, Message
from memory.models.chats import Role
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import DamagedFile, read_text
from pipelines.models import Reading, Run


def conversation_name(conversation: Conversation) -> str:
    """With its time, because after a restore the same number may be another conversation's."""
    return f"conversation:{conversation.pk}:{conversation.created_at.timestamp()}"


def texts_in(value: Any) -> Iterator[str]:
    """The strings and numbers of a JSON value, keys included."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from texts_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif value is not None:
        yield str(value)


def text_of(value: Any) -> str:
    return "\n".join(texts_in(value))


def text_of_file(file: Artifact) -> str:
    # A picture has no text, and a missing or damaged file has none that anybody can read.
    with suppress(InvalidInput, NotFound, DamagedFile):
        return f"{file.name}\n{read_text(file)}"
    return file.name


class Note(NamedTuple):
    """An entry of a conversation's working state."""

    name: str
    text: str
    value: str
    author: UUID | None


class HeldFacts:
    """The facts of one memory, oldest first, with the times that each was stated."""

    def __init__(self, **owner: Any) -> None:
        facts = Fact.objects.filter(**{f"memory__{name}": value for name, value in owner.items()}).oldest_first()
        self.facts = {provenance.fact(fact.pk): fact for fact in facts.iterator()}
        self.mentions: dict[str, list[Mention]] = defaultdict(list)
        for mention in Mention.objects.filter(fact__in=facts.order_by()).iterator():
            self.mentions[provenance.fact(mention.fact_id)].append(mention)

    def authors(self, name: str) -> set[str]:
        """The runs that first wrote a fact, if it is only a note of agents, which no person has stated."""
        mentions = self.mentions.get(name, [])
        if not all(mention.run_id and not mention.event_id for mention in mentions):
            return set()
        return {provenance.run(str(mention.run_id)) for mention in mentions if mention.at == mentions[0].at}


class Holdings:
    """Read once, so that the cost of a plan is in proportion to the person's history, however much it forgets."""

    def __init__(self, user: User) -> None:
        self.user = user
        self.memory = HeldFacts(user=user)
        # Nobody can read a damaged object, and it must not keep a person from forgetting. The job reports it.
        with provenance.recording(None):
            said = history(user=user, traces=True, skip_damaged=True)
        self.messages = {provenance.message(message.event_id): message for message in said}
        self.conversations = user.conversations.in_bulk()
        self.summaries = {summary.conversation_id: summary for summary in user.summaries.all()}
        self.blocks = {provenance.block(each.label, each.version): each for each in user.blocks.order_by("version")}
        self.files = {provenance.file(file.key): file for file in user.artifacts.all()}
        self.reminders = {provenance.message(reminder.event_id): reminder for reminder in user.reminders.all()}
        self.runs = {provenance.run(run.pk): run for run in user.runs.order_by("created_at").iterator()}
        self.readings: dict[str, set[str]] = defaultdict(set)
        for run_id, sources in Reading.objects.filter(run__user=user).values_list("run", "sources").iterator():
            self.readings[provenance.run(run_id)].update(sources)

        # The person's own messages, by the run that they started and by their conversation.
        self.questions: dict[str, list[str]] = defaultdict(list)
        self.typed_in: dict[int, list[str]] = defaultdict(list)
        # For a run, the message that gave its output to the person.
        self.answers: dict[str, str] = {}
        for name, message in self.messages.items():
            if is_typed(message):
                self.typed_in[message.conversation_id].append(name)
                if message.run_id:
                    self.questions[provenance.run(message.run_id)].append(name)
            elif is_answer(message):
                run = self.run_of(message)
                if run and message.content == run.output:
                    self.answers[provenance.run(run.pk)] = name

    @property
    def notes(self) -> Iterator[Note]:
        for conversation in self.conversations.values():
            for label, value in conversation.state.items():
                author = conversation.state_authors.get(label)
                text = f"{label.replace('_', ' ')}: {text_of(value)}"
                yield Note(provenance.note(conversation.pk, label), text, text_of(value), author and UUID(author))

    @property
    def saved_links(self) -> Iterator[tuple[str, str]]:
        """Those that earlier forgettings have cut."""
        for links in self.user.forgettings.values_list("decision__links", flat=True).iterator():
            for source, products in (links or {}).items():
                yield from ((source, product) for product in products)

    def run_of(self, message: Message) -> Run | None:
        return self.runs.get(provenance.run(message.run_id)) if message.run_id else None


def is_typed(message: Message) -> bool:
    """Whether these are the person's own words."""
    return message.role == Role.USER and not message.is_trace


def is_answer(message: Message) -> bool:
    """Whether a run wrote it for the person."""
    return bool(message.run_id) and not message.is_trace and not is_typed(message)
