"""The graph of what went into what, for one person. Following it from a forgotten thing finds all that it reached."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from uuid import uuid4

from archive.cold.decision import Decision
from archive.forgetting.holdings import Holdings, is_typed
from memory import provenance
from memory.chats.summaries import sentences
from memory.facts.deletion import condensed_into
from memory.models.chats import Role

Link = tuple[str, str]
# Given a run's name and a text that it wrote, says whether that is only what the user said, and still says.
IsUsersOwn = Callable[[str, str], bool]
COMPOSED = ("summary:", "block:")
# What is written again without the forgotten part keeps its name, so a saved link gives the former text another.
REWRITTEN = (*COMPOSED, "sentence:", "note:")


def sentence_name(label: str, sentence: str) -> str:
    return f"sentence:{provenance.digest(label)}:{provenance.digest(sentence)}"


class Links:
    def __init__(self, holdings: Holdings, *, is_users_own: IsUsersOwn) -> None:
        self._saved = set(holdings.saved_links)
        self._products: dict[str, list[str]] = defaultdict(list)
        for links in (
            self._saved,
            _given_to_runs(holdings),
            _written_by_runs(holdings),
            _noted_by_runs(holdings, is_users_own),
            _in_blocks(holdings),
            _in_summaries(holdings),
            _in_outside_chats(holdings),
        ):
            for source, product in links:
                self._products[source].append(product)

    def follow(self, start: Iterable[str]) -> set[str]:
        """The names in `start`, and everything that was made from them, however indirectly."""
        reached = set(start)
        waiting = list(reached)
        while waiting:
            new = set(self._products.get(waiting.pop(), ())) - reached
            reached |= new
            waiting += new
        return reached

    def cut_by(self, decision: Decision, reached: set[str]) -> dict[str, list[str]]:
        """The links that no row will show once the decision is applied, by their source.

        A later forgetting needs them: a message that goes for one of its facts has also spread the others.
        """
        once = uuid4().hex[:12]
        rewritten = (name for name in reached if name.startswith(REWRITTEN))
        former = {name: f"former:{once}:{number}" for number, name in enumerate(rewritten)}
        changed = {*decision.changed, *former} - decision.marked
        cut = defaultdict(list)
        for source, products in self._products.items():
            for product in set(products):
                is_dead_end = product in decision.removed and product not in self._products
                # The parts that stay are still linked to the summaries and blocks that runs have read.
                is_cut = source in changed or (product in changed and not product.startswith(COMPOSED))
                if is_cut and not is_dead_end and (source, product) not in self._saved:
                    cut[former.get(source, source)].append(former.get(product, product))
        return dict(cut)


def _given_to_runs(holdings: Holdings) -> Iterator[Link]:
    for name, sources in holdings.readings.items():
        yield from ((source, name) for source in sources)
    for name, run in holdings.runs.items():
        if run.parent_id:
            yield provenance.run(run.parent_id), name
    for name, questions in holdings.questions.items():
        yield from ((question, name) for question in questions)


def _written_by_runs(holdings: Holdings) -> Iterator[Link]:
    for name, message in holdings.messages.items():
        if message.run_id and not is_typed(message):
            yield provenance.run(message.run_id), name
    for name, file in holdings.files.items():
        yield provenance.run(file.run_id), name
    for name, reminder in holdings.reminders.items():
        if reminder.run_id:
            yield provenance.run(reminder.run_id), name


def _noted_by_runs(holdings: Holdings, is_users_own: IsUsersOwn) -> Iterator[Link]:
    """What agents keep for later prompts. The mark does not pass through a note that only holds the user's words."""
    for name, fact in holdings.memory.facts.items():
        for author in holdings.memory.authors(name):
            if not is_users_own(author, fact.text):
                yield author, name
        if condensed := condensed_into(fact):
            yield name, provenance.fact(condensed)

    for note in holdings.notes:
        if note.author and not is_users_own(provenance.run(note.author), note.value):
            yield provenance.run(note.author), note.name

    earlier: dict[str, set[str]] = defaultdict(set)
    for block in holdings.blocks.values():
        written = set(sentences(block.text))
        for sentence in written - earlier[block.label] if block.run_id else ():
            if not is_users_own(provenance.run(str(block.run_id)), sentence):
                yield provenance.run(str(block.run_id)), sentence_name(block.label, sentence)
        earlier[block.label] = written


def _in_blocks(holdings: Holdings) -> Iterator[Link]:
    for name, block in holdings.blocks.items():
        yield from ((sentence_name(block.label, sentence), name) for sentence in sentences(block.text))


def _in_summaries(holdings: Holdings) -> Iterator[Link]:
    """A summary was made from each message of its conversation up to its time, and so was each later one."""
    by_conversation: dict[int, dict[float, str]] = defaultdict(dict)
    for sources in holdings.readings.values():
        for source in sources:
            if source.startswith("summary:"):
                _, id, until = source.split(":")
                by_conversation[int(id)][float(until)] = source

    times = {conversation: sorted(names) for conversation, names in by_conversation.items()}
    for conversation, names in by_conversation.items():
        yield from pairwise(names[time] for time in times[conversation])
    for name, message in holdings.messages.items():
        read_at = times.get(message.conversation_id, [])
        position = bisect_left(read_at, message.created_at.timestamp())
        if position < len(read_at) and not message.is_trace and not message.is_withheld:
            yield name, by_conversation[message.conversation_id][read_at[position]]


def _in_outside_chats(holdings: Holdings) -> Iterator[Link]:
    """Nothing recorded what another program's model was given, so each reply counts as having seen the chat so far."""
    unanswered: dict[int, list[str]] = defaultdict(list)
    for name, message in holdings.messages.items():
        earlier = unanswered[message.conversation_id]
        is_reply = message.role in (Role.ASSISTANT, Role.TOOL) and not message.is_reminder
        if is_reply and not message.run_id:
            yield from ((source, name) for source in earlier)
            earlier.clear()
        earlier.append(name)
