"""The graph of what went into what, for one person. Following it from a forgotten thing finds all that it reached."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from archive.forgetting.holdings import Holdings, is_typed
from memory import provenance
from memory.chats.extracts import sentences
from memory.facts.deletion import condensed_into
from memory.models import Message
from memory.models.chats import Role
from pipelines.reminders.delivery import SPEAKER

Link = tuple[str, str]
# Given a run's name and a text that it wrote, says whether that is only what the user said, and still says.
IsUsersOwn = Callable[[str, str], bool]


def sentence_name(label: str, sentence: str) -> str:
    return f"sentence:{provenance.digest(label)}:{provenance.digest(sentence)}"


def follow(holdings: Holdings, start: Iterable[str], *, is_users_own: IsUsersOwn) -> set[str]:
    """The names in `start`, and everything that was made from them, however indirectly."""
    made_from = defaultdict(list)
    for links in (
        _given_to_runs(holdings),
        _written_by_runs(holdings),
        _noted_by_runs(holdings, is_users_own),
        _in_blocks(holdings),
        _in_summaries(holdings),
        _in_outside_chats(holdings),
    ):
        for source, product in links:
            made_from[source].append(product)

    reached = set(start)
    waiting = list(reached)
    while waiting:
        new = set(made_from.pop(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached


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
        mentions = holdings.memory.mentions[name]
        if mentions and all(mention.run_id and not mention.event_id for mention in mentions):
            author = provenance.run(str(mentions[0].run_id))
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
    """A summary was made from each message of its conversation up to its time, and so was each later one.

    A message that is withheld already went only into the summaries of runs that were cleared along with it.
    """
    said = [(name, message) for name, message in holdings.messages.items() if not message.is_trace]
    cleared = {name for name, run in holdings.runs.items() if run.cleared}
    yield from _through_summaries(
        holdings, [pair for pair in said if not pair[1].is_withheld], holdings.readings.keys()
    )
    yield from _through_summaries(holdings, [pair for pair in said if pair[1].is_withheld], cleared, prefix="earlier-")


def _through_summaries(
    holdings: Holdings, messages: list[tuple[str, Message]], readers: Iterable[str], *, prefix: str = ""
) -> Iterator[Link]:
    by_conversation: dict[int, dict[float, str]] = defaultdict(dict)
    for run in readers:
        for source in holdings.readings.get(run, ()):
            if source.startswith("summary:"):
                _, id, until = source.split(":")
                by_conversation[int(id)][float(until)] = prefix + source
                yield prefix + source, run

    times = {conversation: sorted(names) for conversation, names in by_conversation.items()}
    for conversation, names in by_conversation.items():
        yield from pairwise(names[time] for time in times[conversation])
    for name, message in messages:
        read_at = times.get(message.conversation_id, [])
        position = bisect_left(read_at, message.created_at.timestamp())
        if position < len(read_at):
            yield name, by_conversation[message.conversation_id][read_at[position]]


def _in_outside_chats(holdings: Holdings) -> Iterator[Link]:
    """Nothing recorded what another program's model was given, so each reply counts as having seen the chat so far."""
    unanswered: dict[int, list[str]] = defaultdict(list)
    for name, message in holdings.messages.items():
        earlier = unanswered[message.conversation_id]
        is_reply = message.role in (Role.ASSISTANT, Role.TOOL) and message.name != SPEAKER
        if is_reply and not message.run_id:
            yield from ((source, name) for source in earlier)
            earlier.clear()
        earlier.append(name)
