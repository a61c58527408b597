"""Turns what a person chose to forget into the facts, messages and other things from which the links are followed."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from archive.forgetting.holdings import HeldFacts, Holdings, conversation_name
from memory import provenance
from memory.errors import InvalidInput, NotFound
from memory.facts.deletion import with_history
from memory.facts.forgetting import Choice
from memory.models import Fact
from memory.models.chats import clean_label
from memory.models.facts import clean_scope, enclosing_scopes
from memory.recall.recollections import SUMMARY_PREFIX
from pipelines.artifacts.store import find_artifact

MAX_DAYS = 100_000


@dataclass
class Selection:
    """All by name, except that summaries go by their conversation's id."""

    facts: set[str] = field(default_factory=set)
    messages: set[str] = field(default_factory=set)
    summaries: set[int] = field(default_factory=set)
    conversations: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    # Runs whose inputs go, and runs that are only known to have seen something.
    asked: set[str] = field(default_factory=set)
    saw: set[str] = field(default_factory=set)
    # Whether the user's identical sentences go too. They do for a fact, and not for one message among its equals.
    by_statement: bool = False
    # Those of a team whose crew this person has used.
    team_facts: list[Fact] = field(default_factory=list)
    # Forgotten words that no row holds any more.
    texts: list[str] = field(default_factory=list)


def check_choice(choice: Choice) -> None:
    given = [choice.ids or None, choice.scope, choice.older_than_days, choice.session, choice.file]
    if len(given) - given.count(None) != 1:
        raise InvalidInput("Say what to forget: one of an id, a scope, an age or a session.")
    if choice.conversations and choice.older_than_days is None:
        raise InvalidInput("Every old conversation can be forgotten only by age. For one, give its session.")
    if choice.keep_messages and (choice.conversations or choice.delete_withheld or choice.session is not None):
        raise InvalidInput("Messages cannot be both kept and deleted. Leave out one of the two options.")
    if choice.user is None and not (choice.session is choice.file is None):
        raise InvalidInput("A team has no conversations or files. Name a user.")


def select(choice: Choice, memory: HeldFacts, holdings: Holdings | None) -> Selection:
    """There are no holdings for a team."""
    selection = Selection()
    if choice.scope is not None:
        selection.facts = _in_scope(memory, choice.scope)
    elif choice.older_than_days is not None:
        cutoff = _cutoff(choice.older_than_days)
        selection.facts = {name for name, fact in memory.facts.items() if fact.stated_at < cutoff}
        if choice.conversations and holdings:
            select_said_before(selection, holdings, cutoff)
    elif choice.session is not None and holdings:
        _select_conversations(selection, holdings, _each(choice.session))
    elif choice.file is not None and holdings:
        files = [find_artifact(user=holdings.user, reference=reference) for reference in _each(choice.file)]
        selection.files = {provenance.file(file.key) for file in files}
    for id in choice.ids:
        if not _select_id(selection, str(id).strip(), memory, holdings):
            owner = choice.user or f"team {choice.team}"
            raise NotFound(
                f"There is nothing with the id {str(id)[:60]!r} in the memory of {owner}. `recall` shows the ids."
            )

    selection.by_statement = bool(selection.facts)
    chosen = [memory.facts[name].pk for name in selection.facts]
    selection.facts = set(map(provenance.fact, with_history(memory.facts.values(), chosen)))
    # These take no history along. The versions before them were learned elsewhere, or are among them.
    if holdings and selection.messages and choice.older_than_days is None:
        selection.facts |= _learned_only_from(selection.messages, holdings)
    return selection


def select_said_before(selection: Selection, holdings: Holdings, cutoff: datetime) -> None:
    selection.messages |= {name for name, message in holdings.messages.items() if message.created_at < cutoff}
    selection.summaries |= {id for id, summary in holdings.summaries.items() if summary.created_at < cutoff}


def _in_scope(memory: HeldFacts, scope: str) -> set[str]:
    if not scope.strip():
        raise InvalidInput("The scope is empty. To forget every fact, give the scope /.")
    scope = clean_scope(scope)
    return {name for name, fact in memory.facts.items() if scope in enclosing_scopes(fact.scope)}


def _cutoff(days: float) -> datetime:
    if not 0 <= days <= MAX_DAYS:
        raise InvalidInput(f"The age must be between 0 and {MAX_DAYS} days.")
    return timezone.now() - timedelta(days=days)


def _each(chosen: Any) -> list[Any]:
    return chosen if isinstance(chosen, list) else [chosen]


def _select_conversations(selection: Selection, holdings: Holdings, sessions: list[str]) -> None:
    wanted = {clean_label(session, "session") for session in sessions}
    chosen = {id: each for id, each in holdings.conversations.items() if each.session in wanted}
    if len(chosen) < len(wanted):
        raise NotFound(f"{holdings.user} has no conversation of that name. `crewkeep history` shows their sessions.")
    selection.conversations = set(map(conversation_name, chosen.values()))
    selection.summaries = chosen.keys() & holdings.summaries.keys()
    selection.messages = {name for name, message in holdings.messages.items() if message.conversation_id in chosen}
    selection.asked = {name for name, run in holdings.runs.items() if run.conversation_id in chosen}


def _select_id(selection: Selection, id: str, memory: HeldFacts, holdings: Holdings | None) -> bool:
    if number := re.fullmatch(rf"{SUMMARY_PREFIX}([0-9]{{1,18}})", id):
        summaries = holdings.summaries.values() if holdings else []
        found = {summary.conversation_id for summary in summaries if summary.pk == int(number[1])}
        selection.summaries |= found
        return bool(found)
    try:
        uuid = UUID(id)
    except ValueError:
        return False
    if provenance.fact(uuid) in memory.facts:
        selection.facts.add(provenance.fact(uuid))
    elif holdings and provenance.message(uuid) in holdings.messages:
        selection.messages.add(provenance.message(uuid))
    else:
        return False
    return True


def _learned_only_from(messages: set[str], holdings: Holdings) -> set[str]:
    """The facts for which these messages are the last sources that have not been forgotten."""
    forgotten = set(map(provenance.message, holdings.user.forgotten_messages.values_list("event_id", flat=True)))
    found = set()
    for name, mentions in holdings.memory.mentions.items():
        left = {provenance.message(str(mention.event_id)) for mention in mentions} - forgotten
        if left and left <= messages:
            found.add(name)
    return found
