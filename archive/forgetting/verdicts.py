"""Decides what becomes of each thing that the links reach: it goes, leaves a note, or is only kept from models."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from datetime import datetime
from functools import partial

from archive.cold.decision import Decision, is_note
from archive.forgetting.holdings import conversation_name, is_answer, is_typed, text_of, text_of_file
from archive.forgetting.links import Links, sentence_name
from archive.forgetting.origins import Origins
from archive.forgetting.wording import Particulars
from memory import provenance
from memory.chats.summaries import sentences
from memory.facts.forgetting import ForgottenItem
from memory.knowledge.models import Clause
from memory.models import Message
from memory.recall.recollections import SUMMARY_PREFIX
from pipelines.artifacts.models import Artifact
from pipelines.assistant.wording import CHINESE, ENGLISH
from pipelines.learning.grounding import is_in_users_words
from pipelines.models import Run
from pipelines.runs.submission import PREVIOUS_OUTPUT

# Every answer and report may hold the assistant's own sentences.
OWN_WORDING = "\n".join([*astuple(ENGLISH), *astuple(CHINESE)])


class Verdicts:
    """The decision for one person, and the same as two lists for people to read. Making them changes nothing."""

    def __init__(self, origins: Origins, particulars: Particulars) -> None:
        self.origins, self.particulars = origins, particulars
        self.holdings, self.selection, self.choice = origins.holdings, origins.selection, origins.choice
        self.removed: list[ForgottenItem] = []
        self.withheld: list[ForgottenItem] = []
        self._clause_texts: dict[str, str] = {}
        self._first_said: dict[int, dict[frozenset[str], datetime]] = {}

        links = Links(self.holdings, is_users_own=self._is_users_own)
        self.reached = links.follow(origins.names())
        marked = {name for name in self.reached if name.startswith("run:")}
        self.decision = Decision(
            # A source may be in no tier that can be read, and yet in a backup.
            removed=origins.messages | {provenance.fact(fact.pk) for fact in self.selection.team_facts},
            unlearned=origins.stating | origins.doubtful,
            marked=marked,
            cleared=marked | {provenance.run(self.holdings.files[name].run_id) for name in self.selection.files},
            inputs=dict(origins.inputs),
        )
        self._judge_facts()
        self._judge_messages()
        self._judge_runs()
        self._judge_files()
        self._judge_reminders()
        self._judge_notes()
        self._judge_blocks()
        self._judge_conversations()
        self._judge_logs()
        if not self.decision.is_empty:
            self.decision.links = links.cut_by(self.decision, self.reached)
            self.decision.reminders = {
                each.created_at.timestamp()
                for name, each in self.holdings.reminders.items()
                if name not in self.decision.removed and not each.run_id
            }

    def _judge_facts(self) -> None:
        memory = self.holdings.memory
        for name, fact in memory.facts.items():
            if name in self.reached:
                author = next((mention.run_id for mention in memory.mentions[name] if not mention.event_id), None)
                self._remove(name, ForgottenItem("fact", str(fact.pk), fact.text, author))

    def _judge_messages(self) -> None:
        for name, message in self.holdings.messages.items():
            run = provenance.run(str(message.run_id))
            # The id of a reminder that has lost its row stands for its run, which is lost too.
            author = message.event_id if message.is_reminder and name not in self.holdings.reminders else message.run_id
            item = ForgottenItem(_kind(message), str(message.event_id), message.content, author)
            if run in self.origins.asked or (message.is_trace and run in self.decision.cleared):
                self._remove(name, item)
            elif name in self.reached and name not in self.holdings.reminders:
                self._judge_message(name, message, item)

    def _judge_message(self, name: str, message: Message, item: ForgottenItem) -> None:
        if name in self.origins.messages:
            leaves_note = is_answer(message) and bool(self.choice.ids) and not is_note(message.content)
            if leaves_note:
                self._replace(name, item)
            else:
                self._remove(name, item)
        elif message.is_trace:
            if self.particulars.repeated_in(message.content):
                self._remove(name, item)
        elif name in self.origins.doubtful and is_typed(message):
            self._withhold(name, item)
        elif not is_note(message.content):
            if self._reply_goes(name, message):
                self._replace(name, item)
            else:
                self._withhold(name, item)

    def _judge_runs(self) -> None:
        for name, run in self.holdings.runs.items():
            if name in self.decision.cleared:
                self.removed.append(
                    ForgottenItem("journal" if run.is_finished else "run", str(run.pk), run.crew, run.pk)
                )
            if name in self.decision.marked:
                self._judge_inputs(name, run)
                self._judge_output(name, run)

    def _judge_inputs(self, name: str, run: Run) -> None:
        inputs = self.decision.inputs
        if PREVIOUS_OUTPUT in run.inputs and provenance.run(str(run.parent_id)) in self.decision.marked:
            inputs[name] = sorted({*inputs.get(name, ()), PREVIOUS_OUTPUT})
        if name in inputs and not self.holdings.questions[name]:
            text = text_of([run.inputs[label] for label in inputs[name]])
            self.removed.append(ForgottenItem("input", str(run.pk), text, run.pk))

    def _judge_output(self, name: str, run: Run) -> None:
        """The output shares the fate of the message that gave it to the person, and is listed only if none did."""
        output = text_of([run.output, run.data])
        if not output or is_note(output):
            return
        if answer := self.holdings.answers.get(name):
            stays = answer in self.decision.kept
        else:
            stays = not self._goes(name, lambda: output)
            (self.withheld if stays else self.removed).append(ForgottenItem("output", str(run.pk), output, run.pk))
        if stays:
            self.decision.kept.add(name)

    def _judge_files(self) -> None:
        for name, file in self.holdings.files.items():
            if name not in self.reached:
                continue
            run = provenance.run(file.run_id)
            holds_answer = (
                file.kind == Artifact.Kind.REPORT and self.holdings.answers.get(run) in self.decision.replaced
            )
            goes = name in self.selection.files or holds_answer or self._goes(run, partial(text_of_file, file))
            item = ForgottenItem("file", str(file.pk), file.name, file.run_id)
            self._remove_or_withhold(name, item, goes=goes)

    def _judge_reminders(self) -> None:
        for name, reminder in self.holdings.reminders.items():
            if name not in self.reached:
                continue
            run = provenance.run(str(reminder.run_id))
            is_certain = name not in self.origins.doubtful
            goes = name in self.origins.messages or (is_certain and self._goes(run, partial(str, reminder.text)))
            item = ForgottenItem("reminder", str(reminder.pk), reminder.text, reminder.run_id)
            self._remove_or_withhold(name, item, goes=goes)

    def _judge_notes(self) -> None:
        """A note is only for prompts, so there is no use in keeping one that no model may see."""
        for note in self.holdings.notes:
            is_marked = provenance.run(str(note.author)) in self.decision.marked
            if note.name in self.reached or (is_marked and self.particulars.repeated_in(note.text)):
                self._remove(note.name, ForgottenItem("note", note.name, note.text, note.author))
            elif is_marked:
                self.decision.spared.add(note.name)

    def _judge_blocks(self) -> None:
        listed: dict[tuple[str, str], ForgottenItem] = {}
        for name, block in self.holdings.blocks.items():
            parts = sentences(block.text)
            going = [index for index, part in enumerate(parts) if sentence_name(block.label, part) in self.reached]
            if going:
                self.decision.sentences[name] = [len(parts), *going]
            for index in going:
                listed.setdefault((block.label, parts[index]), ForgottenItem("note", name, parts[index], block.run_id))
        self.removed += listed.values()

    def _judge_conversations(self) -> None:
        holdings, decision = self.holdings, self.decision
        changed = decision.changed
        since = {id: holdings.summaries[id].created_at for id in self.selection.summaries}
        for name, message in holdings.messages.items():
            if name in changed and not message.is_trace and not message.is_withheld:
                id = message.conversation_id
                since[id] = min(message.created_at, since.get(id, message.created_at))
        decision.summaries = {str(id): time.timestamp() for id, time in since.items()}
        for id, summary in holdings.summaries.items():
            if id in since:
                self.removed.append(ForgottenItem("summary", f"{SUMMARY_PREFIX}{summary.pk}", summary.text))
        for conversation in holdings.conversations.values():
            if conversation_name(conversation) in self.selection.conversations:
                self._remove(conversation_name(conversation), ForgottenItem("conversation", conversation.session))

    def _judge_logs(self) -> None:
        """Recalls that found something forgotten, or that belong to a cleared run, go without being named here."""
        user, is_copied = self.holdings.user, self.origins.statements.copied_in
        for created_at, query in user.recalls.values_list("created_at", "query").iterator():
            if is_copied(query):
                self.decision.removed.add(f"recall:{created_at.timestamp()}")
        for entry_id, payload in user.rejected_messages.values_list("entry_id", "payload").iterator():
            if is_copied(payload):
                self._remove(f"rejected:{entry_id}", ForgottenItem("trace", entry_id, payload))

    def _remove_or_withhold(self, name: str, item: ForgottenItem, *, goes: bool) -> None:
        if goes:
            self._remove(name, item)
        else:
            self._withhold(name, item)

    def _remove(self, name: str, item: ForgottenItem) -> None:
        self.decision.removed.add(name)
        self.removed.append(item)

    def _replace(self, name: str, item: ForgottenItem) -> None:
        self.decision.removed.discard(name)
        self.decision.replaced.add(name)
        self.removed.append(item)

    def _withhold(self, name: str, item: ForgottenItem) -> None:
        self.decision.kept.add(name)
        self.withheld.append(item)

    def _is_users_own(self, run: str, text: str) -> bool:
        said = self.origins.words_that_stay(run)
        return is_in_users_words(text, said=said) and not self.particulars.repeated_in(text)

    def _reply_goes(self, name: str, reply: Message) -> bool:
        if self.choice.keep_messages:
            return False
        if self.holdings.run_of(reply) or self.choice.delete_withheld:
            return self._goes(provenance.run(str(reply.run_id)), lambda: reply.content)
        if name in self.origins.copies or name in self.origins.doubtful:
            return name in self.origins.copies
        said = self._said_in(reply.conversation_id)
        found = self.particulars.found_in(reply.content)
        return any(particular not in said or said[particular] > reply.created_at for particular in found)

    def _goes(self, run: str, read: Callable[[], str]) -> bool:
        """Whether something that a marked run wrote is deleted. It is read only if that depends on what it says."""
        if run in self.origins.asked or self.choice.delete_withheld:
            return True
        return self.particulars.repeated_in(read(), other_sources=partial(self._other_sources, run))

    def _other_sources(self, run: str) -> Iterator[str]:
        holdings = self.holdings
        yield OWN_WORDING
        yield self.origins.words_that_stay(run)
        sources = holdings.readings.get(run, set()) - self.reached
        yield from self._clauses(provenance.ids("clause", sources))
        for name in sources:
            if name in holdings.memory.facts:
                yield holdings.memory.facts[name].text
            elif name in holdings.messages:
                yield holdings.messages[name].content
            elif name in holdings.blocks:
                yield holdings.blocks[name].text

    def _said_in(self, conversation_id: int) -> dict[frozenset[str], datetime]:
        """For replies with no run: when each particular first came up in the person's words that stay."""
        if conversation_id not in self._first_said:
            first = self._first_said[conversation_id] = {}
            for name in reversed(self.holdings.typed_in[conversation_id]):
                message = self.holdings.messages[name]
                if name not in self.origins.messages:
                    first |= dict.fromkeys(self.particulars.held_by(message.content), message.created_at)
        return self._first_said[conversation_id]

    def _clauses(self, ids: list[str]) -> list[str]:
        unread = [id for id in ids if id not in self._clause_texts]
        for clause in Clause.objects.filter(pk__in=unread).select_related("version__document") if unread else ():
            parts = [clause.version.document.name, *clause.path, clause.label, clause.text]
            self._clause_texts[str(clause.pk)] = "\n".join(parts)
        return [self._clause_texts.get(id, "") for id in ids]


def _kind(message: Message) -> str:
    if message.is_trace:
        return "trace"
    return "message" if is_typed(message) else "answer"
