import pytest

from memory.errors import Conflict, InvalidInput, NotFound
from memory.facts.editing import edit, merge, pin, restore, retire
from memory.facts.history import timeline
from memory.facts.remembering import remember, remember_for_team
from memory.models import Embedding
from memory.recall import recall
from memory.recall.index import Filters
from tests.support.memories import FEBRUARY, JANUARY, MARCH, active, recalled


def test_an_edit_is_a_new_version_with_its_own_vector(user, with_embedder):
    old = remember(user=user, text="I drive a bus", key="job", categories=["work"], pinned=True, at=JANUARY)
    new = edit(user=user, fact_id=old.pk, text="I am a surgeon")

    assert (new.key, new.categories, new.pinned) == ("job", ["work"], True)
    assert recalled(user, "doctor") == ["I am a surgeon"]
    assert recalled(user, "bus", as_of=MARCH) == ["I drive a bus"]
    assert Embedding.objects.count() == 2
    with pytest.raises(Conflict, match="superseded"):
        edit(user=user, fact_id=old.pk, text="I fly")


@pytest.mark.parametrize(
    "changes", [{"importance": 0.1}, {"scope": "/food"}, {"key": "other"}, {"key": ""}, {"text": "I like Tea"}]
)
def test_any_field_can_be_edited_and_one_version_stays_active(user, changes):
    old = remember(user=user, text="I like tea", key="drink")
    new = edit(user=user, fact_id=old.pk, **changes)

    assert {name: getattr(user.facts.active().get(), name) for name in changes} == changes
    assert timeline(user=user, fact_id=old.pk).versions == [old, new]


def test_an_edit_that_changes_nothing_makes_no_version(user):
    fact = remember(user=user, text="I like tea")

    assert edit(user=user, fact_id=fact.pk, text=" I like tea ") == fact
    with pytest.raises(InvalidInput, match="memory"):
        edit(user=user, fact_id=fact.pk, memory=None)


def test_a_retired_fact_is_not_recalled_until_it_is_restored(user):
    fact = remember(user=user, text="I like tea", at=JANUARY)
    assert recalled(user, "tea") == ["I like tea"]

    retire(user=user, fact_id=fact.pk)
    assert (recalled(user, "tea"), recalled(user, "tea", as_of=MARCH)) == ([], ["I like tea"])
    restore(user=user, fact_id=fact.pk)
    assert recalled(user, "tea") == ["I like tea"]


def test_a_superseded_fact_is_restored_as_the_newest_version(user):
    old = remember(user=user, text="I like tea", at=JANUARY)
    remember(user=user, text="I like coffee", supersedes=old, at=FEBRUARY, scope="/food")
    restore(user=user, fact_id=old.pk)

    assert (active(user), active(user, MARCH)) == (["I like tea"], ["I like coffee"])


def test_merging_keeps_the_keyed_fact_and_a_repeat_of_the_other_reinforces_it(user):
    keyed = remember(user=user, text="I like tea", key="drink")
    other = remember(user=user, text="Tea is my drink", categories=["food"])

    assert merge(user=user, fact_ids=[other.pk, keyed.pk]) == keyed
    assert remember(user=user, text="Tea is my drink") == keyed
    assert recalled(user, "tea", category="food") == ["I like tea"]
    with pytest.raises(Conflict, match="different keys"):
        merge(user=user, fact_ids=[keyed.pk, remember(user=user, text="I like cake", key="food").pk])


@pytest.mark.parametrize("operation", [edit, pin, retire, restore, timeline])
def test_no_operation_reaches_another_memory(user, other_user, operation):
    team_fact = remember_for_team(team="sales", text="We sell tea")
    for fact_id in (remember(user=other_user, text="I like tea").pk, team_fact.pk, "nonsense"):
        with pytest.raises(NotFound):
            operation(user=user, fact_id=fact_id)
    assert operation(team="sales", fact_id=team_fact.pk)


def test_a_timeline_shows_when_a_fact_was_recalled_but_not_an_operators_trial(user):
    fact = remember(user=user, text="I like tea")
    recall(user=user, query="tea, as a trial", log=False)
    assert timeline(user=user, fact_id=fact.pk).fact.recalled_at is None

    recall(user=user, query="tea")
    recall(user=user, query="tea, filtered out", filters=Filters(scope="/work"))
    seen = timeline(user=user, fact_id=fact.pk)
    assert [log.query for log in seen.recalls] == ["tea"]
    assert seen.fact.recalled_at
