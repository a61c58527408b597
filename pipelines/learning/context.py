"""What memory adds to a prompt, within a budget of tokens. No model is asked, so the user does not wait for one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.template.loader import render_to_string
from django.utils import timezone

from memory import provenance
from memory.blocks import read_blocks
from memory.chats.conversations import Window, read_window
from memory.chats.state import note_sources
from memory.chats.summaries import extract_summary, sentences
from memory.errors import NotFound
from memory.models import Block, Conversation, FactType, Mention, Message, Summary
from memory.models.chats import Role
from memory.recall import recall
from memory.recall.hits import find_corrections
from memory.recall.index import Filters
from memory.recall.recollections import Recollection
from memory.secrets import find_secret
from memory.text import estimate_tokens, one_line
from pipelines.learning.episodes import NOTES_SCOPE, is_episode, is_for, latest_episodes
from pipelines.learning.statements import Statement

QUERY_TOKENS = 250
RECALLED_FACTS = 10
RECALLED_PASSAGES = 5
RECALLED_EPISODES, LATEST_EPISODES = 3, 2
MIN_PASSAGE_CONFIDENCE = 0.3
# These facts go into every prompt: "answer in Chinese" matters to any question and resembles none.
STANDING_FACTS = 5
STANDING_IMPORTANCE = 0.7
PREVIOUS_QUESTIONS = 3
# Less room than this holds nothing worth reading.
MIN_LINE_TOKENS = 12
OUTDATED = "(outdated: the user has since said otherwise)"
# The most that each part may take of the room that the parts before it have left.
SHARES = {
    "blocks": 0.6,
    "state": 0.25,
    "facts": 0.4,
    "episodes": 0.25,
    "summaries": 0.4,
    "recent": 0.75,
    "passages": 1.0,
}


@dataclass(frozen=True)
class Context:
    text: str
    # The user's latest questions in this conversation, oldest first, against which a follow-up is read.
    previous_questions: tuple[str, ...]


class ContextLine(NamedTuple):
    text: str
    # What a run has seen once this line is in its prompt.
    sources: Sequence[str] = ()


def gather(
    *,
    user: User,
    query: str,
    conversation: Conversation | None,
    run_id: UUID | None,
    history: list[Message] | None = None,
    crew: str = "",
    task: str = "",
    tokens: int | None = None,
    is_brief: bool = False,
) -> Context:
    """Core blocks, working state, facts, summaries, recent messages and older ones that bear on the query.

    `query` is what the user said. Facts are also recalled for `task`, and from the team memory of `crew`.
    A `history` takes the place of the conversation's own recent messages.
    A brief context leaves out other conversations in which the user only asked: they lead a small model astray.
    """
    if conversation and conversation.user_id != user.pk:
        raise NotFound("The conversation is not one of this user's.")
    window = _window(conversation, history)
    recent = [message for message in window.messages if run_id is None or message.run_id != run_id]
    query = one_line(query, QUERY_TOKENS)
    subject = " ".join(dict.fromkeys([query, one_line(task, QUERY_TOKENS)])).strip()
    is_long = len(window.messages) >= settings.CREWKEEP_WINDOW_MESSAGES
    with provenance.choosing():
        offered = {
            "blocks": [_block(block) for block in read_blocks(user=user)],
            "state": _state(conversation, window) if conversation else [],
            "facts": _facts(user, subject, run_id, crew),
            "episodes": _episodes(user, subject, run_id, crew),
            "summaries": _summaries(user, conversation, is_long=is_long, is_brief=is_brief),
            "recent": _recent(recent),
            "passages": _passages(user, query, run_id, shown=window.messages),
        }
    if is_brief:
        offered["passages"] = [line for line in offered["passages"] if not _is_only_a_question(line.text)]
    kept = fit(offered, settings.CREWKEEP_CONTEXT_TOKENS if tokens is None else tokens)
    questions = _questions(window, run_id)
    provenance.seen(source for lines in (*kept.values(), questions) for line in lines for source in line.sources)
    return Context(render(kept), tuple(line.text for line in questions))


def previous_questions(*, conversation: Conversation | None, run_id: UUID, history: list[Message] | None) -> list[str]:
    questions = _questions(_window(conversation, history), run_id)
    provenance.seen(source for line in questions for source in line.sources)
    return [line.text for line in questions]


def fit(parts: dict[str, list[ContextLine]], tokens: int) -> dict[str, list[ContextLine]]:
    """Each part's lines come most needed first. Those that fit are kept, and a long one is cut."""
    parts = {name: lines for name, lines in parts.items() if lines}
    room = tokens - estimate_tokens(render({name: [ContextLine("-")] for name in parts}))
    kept: dict[str, list[ContextLine]] = {}
    for position, (name, lines) in enumerate(parts.items(), start=1):
        share = room if position == len(parts) else int(room * SHARES[name])
        kept[name] = _take(lines, share)
        room -= sum(map(_cost, kept[name]))
    return kept


def render(parts: dict[str, list[ContextLine]]) -> str:
    texts = {name: [line.text for line in lines] for name, lines in parts.items() if lines}
    return render_to_string("learning/context.txt", texts).strip() if texts else ""


def dated(time: datetime, text: str) -> str:
    return f"[{timezone.localdate(time)}] {text}"


def describe(hit: Recollection) -> str:
    if hit.kind == "message":
        return dated(hit.created_at, _spoken(hit.speaker, hit.text, is_outdated=hit.outdated))
    if is_episode(hit.scope):
        return dated(hit.created_at, f"(an agent's note, not confirmed by the user) {hit.text}")
    return dated(hit.created_at, hit.text)


def _spoken(speaker: str, text: str, *, is_outdated: bool) -> str:
    return f"{OUTDATED} {speaker}: {text}" if is_outdated else f"{speaker}: {text}"


def _recent(messages: Sequence[Message]) -> list[ContextLine]:
    outdated = find_corrections(message.event_id for message in messages)
    return [
        ContextLine(
            _spoken(message.speaker, message.content, is_outdated=message.event_id in outdated), message.sources
        )
        for message in reversed(messages)
    ]


def _take(lines: Sequence[ContextLine], room: int) -> list[ContextLine]:
    # One long answer must not push out everything that was said before it.
    longest = max(room // min(len(lines), 4), MIN_LINE_TOKENS)
    fits_whole = sum(map(_cost, lines)) <= room
    taken = []
    for line in lines:
        if room < MIN_LINE_TOKENS and _cost(line) > room:
            break
        taken.append(ContextLine(one_line(line.text, (room if fits_whole else min(room, longest)) - 1), line.sources))
        room -= _cost(taken[-1])
    return taken


def _cost(line: ContextLine) -> int:
    return estimate_tokens(line.text) + 1


def _window(conversation: Conversation | None, history: list[Message] | None) -> Window:
    # The run is linked only to those of its messages that end up in the prompt.
    with provenance.choosing():
        window = read_window(conversation=conversation) if conversation else Window([], {}, {})
    return window if history is None else Window(history, window.state, window.state_authors)


def _questions(window: Window, run_id: UUID | None) -> list[ContextLine]:
    # A run that waited or is retried must not be read against the questions that came after its own.
    before = takewhile(lambda message: run_id is None or message.run_id != run_id, window.messages)
    asked = [message for message in before if message.role == Role.USER][-PREVIOUS_QUESTIONS:]
    return [ContextLine(one_line(message.content, QUERY_TOKENS), message.sources) for message in asked]


def _block(block: Block) -> ContextLine:
    return ContextLine(
        f"{block.label}: {' | '.join(block.text.splitlines())}", [provenance.block(block.label, block.version)]
    )


def _state(conversation: Conversation, window: Window) -> list[ContextLine]:
    return [
        ContextLine(
            f"{name}: {json.dumps(value, ensure_ascii=False)}",
            note_sources(conversation.pk, name, window.state_authors),
        )
        for name, value in window.state.items()
    ]


def _facts(user: User, query: str, run_id: UUID | None, crew: str) -> list[ContextLine]:
    texts = {}
    if query:
        own = Filters(exclude_scope=NOTES_SCOPE)
        hits = recall(
            user=user, query=query, kinds=["fact"], limit=RECALLED_FACTS, filters=own, team=crew, run_id=run_id
        )
        texts = {str(hit.id): dated(hit.created_at, hit.text) for hit in hits}
    standing = user.facts.active().filter(
        Q(pinned=True) | Q(type=FactType.PROFILE, importance__gte=STANDING_IMPORTANCE)
    )
    for fact in standing.order_by("-pinned", "-importance", "-stated_at")[:STANDING_FACTS]:
        texts.setdefault(str(fact.pk), dated(fact.valid_from, fact.text))
    return [ContextLine(text, [provenance.fact(id)]) for id, text in texts.items()]


def _episodes(user: User, query: str, run_id: UUID | None, crew: str) -> list[ContextLine]:
    """The crew's latest, and those that bear on the query."""
    if not user.facts.filter(scope__startswith=NOTES_SCOPE).exists():
        return []
    texts = {str(fact.pk): dated(fact.stated_at, fact.text) for fact in latest_episodes(user, crew, LATEST_EPISODES)}
    if query and (texts or user.facts.filter(scope=NOTES_SCOPE).exists()):
        notes = Filters(scope=NOTES_SCOPE)
        hits = recall(user=user, query=query, limit=10 * RECALLED_EPISODES, filters=notes, run_id=run_id)
        own = [hit for hit in hits if is_for(crew, hit.scope)][:RECALLED_EPISODES]
        texts = {hit.id: dated(hit.created_at, hit.text) for hit in own} | texts
    return [ContextLine(text, [provenance.fact(id)]) for id, text in texts.items()]


def _passages(user: User, query: str, run_id: UUID | None, *, shown: Sequence[Message]) -> list[ContextLine]:
    if not query:
        return []
    known = {message.content for message in shown}
    hits = recall(user=user, query=query, kinds=["message"], limit=3 * RECALLED_PASSAGES, run_id=run_id)
    hits = [hit for hit in hits if hit.confidence >= MIN_PASSAGE_CONFIDENCE and hit.text not in known]
    # An old answer may quote a policy that has changed. A message that became a fact is spoken for by that fact.
    learned = Mention.objects.filter(event_id__in=[hit.id for hit in hits]).values_list("event_id", flat=True)
    spoken_for = set(map(str, learned))
    own = [hit for hit in hits if hit.role == Role.USER and hit.id not in spoken_for]
    ids = {describe(hit): hit.id for hit in own if not find_secret(hit.text)}
    return [ContextLine(text, [provenance.message(id)]) for text, id in ids.items()][:RECALLED_PASSAGES]


def _is_only_a_question(text: str) -> bool:
    return all(sentence.endswith(("?", "？")) for sentence in sentences(text))


def _only_asked_in(conversation: Conversation) -> bool:
    said = conversation.messages.said().filter(role=Role.USER).order_by("-pk").values_list("content", flat=True)[:20]
    return bool(said) and all(map(_is_only_a_question, said))


def _summaries(user: User, conversation: Conversation | None, *, is_long: bool, is_brief: bool) -> list[ContextLine]:
    """This conversation's own summary, if the window may not show all of it, and that of the one before."""
    others = user.conversations.filter(active_at__isnull=False).order_by("-active_at", "-pk")
    lines: list[ContextLine] = []
    if conversation:
        others = others.exclude(pk=conversation.pk)
        # A short window says nothing of the messages that have moved to the archive.
        lines += _summary(conversation, up_to_date=is_long)
    # One in which the user said nothing holds a crew's work, which is no other crew's business.
    is_work = Q(session__startswith="run-") & ~Exists(
        Message.objects.filter(conversation=OuterRef("pk"), role=Role.USER)
    )
    previous = others.exclude(is_work).first()
    if previous and not (is_brief and _only_asked_in(previous)):
        lines += _summary(previous, up_to_date=True)
    return lines


def _summary(conversation: Conversation, *, up_to_date: bool) -> list[ContextLine]:
    """The stored summary, and perhaps an extract of whatever was said since: the user may not have waited for it."""
    stored = Summary.objects.filter(conversation=conversation).first() or Summary()
    since = conversation.messages.said().filter(pk__gt=stored.last_message_id).order_by("-pk")[:100]
    text, time = stored.text, stored.created_at
    messages = list(since)[::-1] if up_to_date else []
    if messages:
        for message in messages:
            message.content = message.content[:2000]
        text, time = extract_summary(text, messages, settings.CREWKEEP_SUMMARY_WORDS), messages[-1].created_at
    if not text:
        return []
    # Imported messages may be older than the summary that they are added to.
    times = [message.created_at for message in messages] + ([stored.created_at] if stored.pk else [])
    return [
        ContextLine(
            dated(time, _with_outdated_marked(text, conversation)), [provenance.summary(conversation.pk, max(times))]
        )
    ]


def _with_outdated_marked(summary: str, conversation: Conversation) -> str:
    """A summary has no link to its messages, so a sentence is marked if it holds most words of a corrected fact."""
    mentions = conversation.mentions.filter(fact__valid_until__lte=timezone.now()).select_related("fact")
    outdated = find_corrections(mention.event_id for mention in mentions if mention.event_id)
    corrected = [Statement(each.fact.quote or each.fact.text) for each in mentions if each.event_id in outdated]

    def repeats(sentence: Statement, old: Statement) -> bool:
        return 3 * len(sentence.terms & old.terms) > 2 * len(old.terms) and bool(sentence.denied) == bool(old.denied)

    if not corrected:
        return summary
    return " ".join(
        f"{OUTDATED} {sentence}" if any(repeats(Statement(sentence), old) for old in corrected) else sentence
        for sentence in sentences(summary)
    )
