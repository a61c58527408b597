"""What a crew learned from its own work. It is kept apart from what the user said, for that crew's later runs."""

import json
from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User

from memory.chats.summaries import without_secrets
from memory.errors import InvalidInput
from memory.facts.consolidation import consolidate
from memory.facts.encoding import encode
from memory.models import Fact, FactType
from memory.models.facts import NAME_LENGTH, enclosing_scopes, get_memory, writing
from memory.search.wording import words
from memory.text import one_line
from pipelines.models import Run

NOTES_SCOPE = "/agent-notes"
# Low enough for distillation to retire one that nobody recalls.
IMPORTANCE = 0.3
INPUT_TOKENS, RESULT_TOKENS = 25, 150


def scope_of(crew: str) -> str:
    return f"{NOTES_SCOPE}/{crew}"[:NAME_LENGTH]


def is_episode(scope: str) -> bool:
    return NOTES_SCOPE in enclosing_scopes(scope)


def is_for(crew: str, scope: str) -> bool:
    """Whether a run of this crew is given a fact of this scope. Notes directly in NOTES_SCOPE are for every crew."""
    return not is_episode(scope) or scope in (NOTES_SCOPE, scope_of(crew))


def latest_episodes(user: User, crew: str, count: int) -> list[Fact]:
    return list(user.facts.active().filter(scope=scope_of(crew)).order_by("-stated_at")[:count])


def details_for(crew: str) -> dict[str, Any]:
    return {"scope": scope_of(crew), "type": FactType.EPISODE, "importance": IMPORTANCE}


def keep_episode(*, run: Run, material: dict[str, object], output: str) -> None:
    """Note what the run was given and how its result begins. The job that indexes its messages embeds it."""
    given = (f"{name}: {one_line(_as_text(value), INPUT_TOKENS)}" for name, value in list(material.items())[:4])
    result = one_line(without_secrets(output[:10_000]), RESULT_TOKENS)
    text = f"{'; '.join(filter(None, map(without_secrets, given)))} → {result}".removeprefix(" → ")
    if not words(result):
        return
    memory = get_memory(user=run.user)
    with suppress(InvalidInput), writing(memory):
        consolidate(memory, encode(text, **details_for(run.crew)))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
