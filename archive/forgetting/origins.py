"""Where a forgotten thing began: the person's own words for it, in every place that they typed them.

This is the only use of wording to find anything. It is needed because nothing links a sentence to its repeats.
"""

from collections.abc import Iterator
from datetime import datetime

from archive.forgetting.holdings import Holdings, is_typed, text_of, text_of_file
from archive.forgetting.links import sentence_name
from archive.forgetting.selection import Selection
from archive.forgetting.wording import Particulars, Sentences, as_said_by_user, same_words, stands_for, statement_of
from memory import provenance
from memory.chats.summaries import sentences
from memory.facts.deletion import condensed_into
from memory.facts.forgetting import Choice
from memory.models import Fact, Message
from pipelines.learning.episodes import is_episode
from pipelines.learning.extraction import users_words
from pipelines.learning.grounding import find_statement
from pipelines.models import Run


class Origins:
    def __init__(self, holdings: Holdings, selection: Selection, choice: Choice) -> None:
        self.holdings, self.selection, self.choice = holdings, selection, choice
        self.facts = {name: holdings.memory.facts[name] for name in selection.facts}
        # The messages that stated a fact, whether or not they are kept.
        self.stating: set[str] = set()
        # The messages that go for what they are, whatever they say.
        self.messages = set(selection.messages)
        # Replies with no run that say a fact, as an imported one may.
        self.copies: set[str] = set()
        # Messages and reminders that may say a fact, or something else in the same words. They are withheld.
        self.doubtful: set[str] = set()
        # The runs whose questions go. All that they made goes too.
        self.asked = set(selection.asked)
        # For a run, its inputs that go.
        self.inputs: dict[str, list[str]] = {}

        # The person's words for the facts, some of which mean nothing outside their conversation.
        self._said: list[str] = list(selection.texts)
        statements = self._find_statements()
        self.statements = Sentences([*selection.texts, *(statements if selection.by_statement else ())])
        self._find_same_messages()
        self._find_doubtful_messages()
        self._find_asked_runs()

    def names(self) -> set[str]:
        """Everything from which the links are to be followed."""
        holdings, selection = self.holdings, self.selection
        names = {*self.facts, *self.messages, *self.inputs, *self.asked, *selection.files, *selection.saw}
        names.update(self.copies, self.doubtful, (provenance.fact(fact.pk) for fact in selection.team_facts))
        names.update(provenance.summary(id, holdings.summaries[id].created_at) for id in selection.summaries)
        names.update(provenance.run(each.run_id) for each in self._rows(self.messages) if each.run_id)
        return names | set(self._same_notes()) | set(self._lost_runs())

    def particulars(self) -> Particulars:
        selection = self.selection
        chosen = self._rows(selection.messages)
        # Answers that go with their questions are mostly the documents' words. One that was picked out may be more.
        picked = [message.content for message in chosen if self.choice.ids and not is_typed(message)]
        return Particulars(
            facts=[*(fact.text for fact in (*self.facts.values(), *selection.team_facts)), *selection.texts],
            statements=[*self._said, *(message.content for message in chosen if is_typed(message))],
            others=[*picked, *(text_of_file(self.holdings.files[name]) for name in selection.files)],
        )

    def words_that_stay(self, run: str) -> str:
        """What the person said to start this run, unless that goes."""
        if questions := self.holdings.questions[run]:
            return "\n".join(self.holdings.messages[name].content for name in questions if name not in self.messages)
        row = self.holdings.runs.get(run)
        return users_words(row) if row and run not in self.inputs else ""

    def _find_statements(self) -> list[str]:
        """Each fact's text, and the part of each source message that says the same."""
        still_said = self._still_said()
        statements = []
        for name, fact in self.facts.items():
            sources = set(self._sources_of(name, fact))
            self.stating |= sources
            if same_words(fact.text) in still_said:
                continue
            parts = [statement_of(fact.text, message.content) for message in self._rows(sources)]
            parts = [part for part in parts if same_words(part) not in still_said]
            self._said += [fact.text, *parts]
            statements += [fact.text, *(part for part in parts if stands_for(part, fact.text))]
        return statements

    def _still_said(self) -> set[tuple[str, ...]]:
        """What another fact of the person's goes on saying is not forgotten, wherever they have typed it."""
        memory = self.holdings.memory
        going = {*self.facts, *(provenance.fact(str(condensed_into(fact))) for fact in self.facts.values())}
        return {
            same_words(fact.text)
            for name, fact in memory.facts.items()
            if name not in going and fact.state in ("active", "future") and not memory.authors(name)
        }

    def _sources_of(self, name: str, fact: Fact) -> Iterator[str]:
        for mention in self.holdings.memory.mentions[name]:
            if mention.event_id:
                yield provenance.message(mention.event_id)
            elif mention.run_id:
                # An agent may keep a fact before the run's inputs have been logged as a message.
                for question in self.holdings.questions[provenance.run(mention.run_id)]:
                    if find_statement(fact.text, said=self.holdings.messages[question].content):
                        yield question

    def _find_same_messages(self) -> None:
        holdings, statements = self.holdings, self.statements
        for name, message in holdings.messages.items():
            if is_typed(message) and statements.stated_in(message.content):
                self.stating.add(name)
            elif message.is_trace and not holdings.run_of(message) and statements.copied_in(message.content):
                self.messages.add(name)
            elif self._is_unlinked_reply(name) and statements.stated_in(as_said_by_user(message.content)):
                self.copies.add(name)
        for name, reminder in holdings.reminders.items():
            if not reminder.run_id and statements.stated_in(reminder.text):
                self.messages.add(name)
        if not self.choice.keep_messages:
            self.messages |= self.stating

    def _is_unlinked_reply(self, name: str) -> bool:
        message = self.holdings.messages[name]
        has_links = self.holdings.run_of(message) or name in self.holdings.reminders
        return not (has_links or message.is_trace or is_typed(message))

    def _find_doubtful_messages(self) -> None:
        holdings, may_state = self.holdings, self.statements.perhaps_stated_in
        texts = {name: reminder.text for name, reminder in holdings.reminders.items() if not reminder.run_id}
        for name, message in holdings.messages.items():
            if is_typed(message) and not self.choice.keep_messages:
                texts[name] = message.content
            elif self._is_unlinked_reply(name):
                texts[name] = as_said_by_user(message.content)
        self.doubtful = {name for name, text in texts.items() if may_state(text)} - self.messages - self.copies
        # There is no doubt about "I like tea cakes" once it has been learned as a fact of its own.
        for name, fact in holdings.memory.facts.items() if self.doubtful else ():
            if name not in self.facts and may_state(fact.text) and not self.statements.stated_in(fact.text):
                self.doubtful.difference_update(self._sources_of(name, fact))
        if self.choice.delete_withheld:
            self.messages |= self.doubtful

    def _find_asked_runs(self) -> None:
        holdings = self.holdings
        self.asked.update(run for run, questions in holdings.questions.items() if self.messages.intersection(questions))
        # Oldest first, so that a chain of forks and follow-ups, which carry their parent's inputs, is taken whole.
        for name, run in holdings.runs.items():
            if run.parent_id and provenance.run(run.parent_id) in self.asked:
                self.asked.add(name)
            # A retry would give a withheld question to a model again.
            if name in self.asked or self.doubtful.intersection(holdings.questions[name]):
                self.inputs[name] = list(run.inputs)
                continue
            # What is not also a message, such as a document that the crew was given.
            logged = "\n".join(holdings.messages[question].content for question in holdings.questions[name])
            material = {label: text_of(value) for label, value in run.inputs.items() if text_of(value) not in logged}
            stating = [label for label, text in material.items() if self.statements.stated_in(text)]
            if stating:
                self.inputs[name] = stating

    def _same_notes(self) -> Iterator[str]:
        holdings, is_stated = self.holdings, self.statements.stated_in
        yield from (note.name for note in holdings.notes if is_stated(note.text))
        for block in holdings.blocks.values():
            yield from (sentence_name(block.label, text) for text in sentences(block.text) if is_stated(text))
        # A message may have given two facts, of which the second is the person's whole sentence. So may an agent.
        for name, fact in holdings.memory.facts.items():
            sources = {provenance.message(str(mention.event_id)) for mention in holdings.memory.mentions[name]}
            is_copy = holdings.memory.authors(name) or is_episode(fact.scope) or (sources and sources <= self.stating)
            if name not in self.facts and is_copy and is_stated(fact.text):
                yield name

    def _lost_runs(self) -> Iterator[str]:
        """A restore can bring back answers, reminders and files without their runs. A late one may have seen it."""
        began: list[datetime] = [fact.created_at for fact in (*self.facts.values(), *self.selection.team_facts)]
        began += [message.created_at for message in self._rows(self.messages) if not message.is_trace]
        if not began:
            return
        first = min(began)
        for name, message in self.holdings.messages.items():
            if message.created_at < first:
                continue
            if message.run_id and not self.holdings.run_of(message):
                yield provenance.run(message.run_id)
            elif message.is_reminder and name not in self.holdings.reminders:
                yield name
        for name, run in self.holdings.runs.items():
            if run.links == Run.Links.LOST and (run.finished_at or first) >= first:
                yield name

    def _rows(self, names: set[str]) -> list[Message]:
        return [self.holdings.messages[name] for name in names if name in self.holdings.messages]
