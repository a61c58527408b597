"""Random operations by several users, with every text marked by its owner."""

import random
import re
from contextlib import suppress
from datetime import timedelta

import pytest

from memory.blocks import read_blocks, replace_block
from memory.chats.summaries import summarise
from memory.errors import Conflict, InvalidInput, NotFound
from memory.facts import editing
from memory.facts.distillation import distill, undo
from memory.facts.exports import export_rows
from memory.facts.forgetting import forget
from memory.facts.history import timeline
from memory.facts.remembering import close_facts, remember
from memory.models import Fact
from memory.recall import recall
from memory.users import get_user
from tests.support.memories import JANUARY, say

# Names and scopes that are prefixes of one another.
NAMES = ["1", "12", "1/2", "张三"]
SCOPES = ["/", "/user/1", "/user/12"]
TOPICS = ["locker number", "a locker numbers", "window seat", "靠窗的座位"]


def text_of(user, rng):
    return f"{rng.choice(TOPICS)} {rng.randrange(3)} owner{user.pk}x"


def operations(user, rng):
    """Each takes its ids from anybody's memory, and returns whatever it shows."""
    facts = list(Fact.objects.order_by("created_at")) or [Fact()]
    fact, other = rng.choice(facts), rng.choice(facts)
    at, scope, text = JANUARY + timedelta(rng.randrange(50)), rng.choice(SCOPES), text_of(user, rng)
    return [
        *[lambda: remember(user=user, text=text, scope=scope, at=at, key=rng.choice(["", "", "a", "b"]))] * 5,
        *[lambda: recall(user=user, query=rng.choice(TOPICS), as_of=rng.choice([None, at]))] * 3,
        lambda: remember(user=user, text=text, source=say(user, text, session=rng.choice("ab"))),
        lambda: remember(user=user, text=text, supersedes=[fact], at=at),
        lambda: [summarise(conversation=conversation) for conversation in user.conversations.all()],
        lambda: close_facts(user=user, text=fact.text),
        lambda: editing.edit(user=user, fact_id=fact.pk, text=text),
        lambda: editing.merge(user=user, fact_ids=[fact.pk, other.pk]),
        lambda: rng.choice([editing.retire, editing.restore, editing.pin])(user=user, fact_id=fact.pk),
        lambda: timeline(user=user, fact_id=fact.pk),
        lambda: forget(user=user, **rng.choice([{"id": fact.pk}, {"id": other.pk}, {"scope": SCOPES[1]}])),
        lambda: (replace_block(user=user, label="profile", text=text), read_blocks(user=user)[0].text),
        lambda: distill(user=user, condense=lambda group: "; ".join(each.text for each in group)),
    ]


def owners(shown):
    return {int(pk) for pk in re.findall(r"owner(\d+)x", repr(shown))}


def check_invariants(user):
    assert owners(list(export_rows(user=user))) <= {user.pk}
    holding = list(user.facts.active())
    keys = [(fact.scope, fact.key) for fact in holding if fact.key]
    assert len(keys) == len(set(keys))
    found = recall(user=user, query=f"owner{user.pk}x", kinds=["fact"], limit=500, log=False)
    assert {hit.id for hit in found} == {str(fact.pk) for fact in holding}


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(2, 30))])
def test_no_mix_of_operations_shows_or_changes_another_users_memory(db, seed):
    rng = random.Random(seed)
    users = [get_user(name) for name in NAMES]
    seen = set()
    for step in range(200):
        user = rng.choice(users)
        others = Fact.objects.exclude(user=user).order_by("pk").values_list("pk", "revision")
        before = list(others.all())
        with suppress(NotFound, Conflict, InvalidInput):
            shown = owners(rng.choice(operations(user, rng))())
            assert shown <= {user.pk}
            seen |= shown
        assert list(others.all()) == before
        if step % 50 == 49:
            distill(condense=lambda group: "; ".join(fact.text for fact in group))
            with suppress(NotFound):
                undo()
        if step % 5 == 4:
            check_invariants(user)

    assert seen == {user.pk for user in users}
