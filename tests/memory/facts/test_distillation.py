import pytest

from memory.errors import Conflict, Unavailable
from memory.facts.distillation import Undone, distill, undo
from memory.facts.editing import edit, pin
from memory.facts.remembering import remember
from memory.models import Distillation, Fact
from tests.support.memories import JANUARY, MARCH, active, recalled

TEAS = ["I like green tea in the morning", "I like green tea after lunch", "I like green tea with jasmine"]


def remember_long_ago(user, text, **details):
    fact = remember(user=user, text=text, at=JANUARY, **details)
    Fact.objects.filter(pk=fact.pk).update(created_at=JANUARY)


def snapshot():
    return [row | {"revision": None} for row in Fact.objects.order_by("pk").values()]


@pytest.fixture
def cluttered(user):
    remember(user=user, text="I prefer window seats", categories=["travel"], importance=0.8)
    remember(user=user, text="I prefer a window seat")
    remember(user=user, text="I am on leave", at=JANUARY, expires_at=MARCH)
    remember_long_ago(user, "The lift was slow", importance=0.1)
    for text in TEAS:
        remember(user=user, text=text)


def test_it_merges_retires_and_condenses(user, cluttered):
    report = distill(condense=lambda facts: "Green tea, all day")

    assert (report.merged, report.expired, report.unused, report.condensed) == (1, 1, 1, 3)
    assert active(user) == ["Green tea, all day", "I prefer a window seat"]
    assert recalled(user, "seat", category="travel") == ["I prefer a window seat"]
    assert sorted(fact.text for fact in user.facts.get(text="Green tea, all day").merged_from.all()) == sorted(TEAS)
    assert distill(condense=lambda facts: "Again").changes == []


def test_a_dry_run_reports_the_same_and_changes_nothing(cluttered):
    before = snapshot()
    preview = distill(dry_run=True, condense=lambda facts: "Green tea, all day")

    assert (snapshot(), preview.id, Distillation.objects.count()) == (before, None, 0)
    assert distill(condense=lambda facts: "Green tea, all day").changes == preview.changes


def test_undo_puts_everything_back(user, cluttered):
    before = snapshot()
    report = distill(condense=lambda facts: "Green tea, all day")

    assert undo() == Undone(restored=6, skipped=0)
    assert snapshot() == before
    assert sorted(recalled(user, "tea")) == sorted(TEAS)
    with pytest.raises(Conflict):
        undo(distillation_id=report.id)


def test_undo_does_not_bring_back_what_was_corrected_since(user, cluttered):
    distill(condense=lambda facts: "Green tea, all day")
    edit(user=user, fact_id=user.facts.get(text="Green tea, all day").pk, text="No more tea")

    assert undo() == Undone(restored=3, skipped=3)
    assert recalled(user, "tea") == ["No more tea"]


def test_pinned_facts_are_left_alone(user, cluttered):
    for fact in user.facts.all():
        pin(user=user, fact_id=fact.pk)

    assert distill(condense=lambda facts: "Green tea, all day").changes == []


def test_an_old_fact_stays_if_it_matters_or_is_used(user):
    remember_long_ago(user, "I am allergic to peanuts")
    remember_long_ago(user, "The lift was slow", importance=0.1)
    remember(user=user, text="Old news, just imported", at=JANUARY, importance=0.1)
    recalled(user, "lift")

    assert distill().changes == []


@pytest.mark.parametrize(
    "pair",
    [
        ("我喜欢靠窗的座位", "我不喜欢靠窗的座位"),
        ("Ann reports to Bob", "Bob reports to Ann"),
        ("I work in Suzhou", "I worked in Suzhou"),
        ("I chose plan A", "I chose the plan"),
    ],
)
def test_facts_that_only_look_alike_are_not_merged(user, with_embedder, pair):
    for text in pair:
        remember(user=user, text=text)

    assert distill().changes == []


def test_users_are_never_mixed(user, other_user, with_embedder):
    for owner in (user, other_user):
        for text in (*TEAS, "My car is a red hatchback"):
            remember(user=owner, text=text)
    groups = []
    distill(condense=groups.append)

    assert [{fact.user for fact in group} for group in groups] == [{user}, {other_user}]
    assert [[fact.text for fact in group] for group in groups] == [TEAS, TEAS]


def test_a_fact_that_changes_while_the_model_thinks_is_not_condensed(user, cluttered):
    def condense(facts):
        edit(user=user, fact_id=facts[0].pk, text="I have given up mornings")
        return "Green tea, all day"

    assert distill(condense=condense).condensed == 0


def test_a_user_who_is_erased_while_the_model_thinks_does_not_stop_the_others(user, other_user, cluttered):
    remember(user=other_user, text="On leave", at=JANUARY, expires_at=MARCH)

    def condense(facts):
        user.delete()

    assert [change.owner for change in distill(condense=condense).changes] == ["bob"]


def test_a_failing_model_is_reported_and_the_rest_is_done(cluttered):
    def condense(facts):
        raise Unavailable("The model is down.")

    report = distill(condense=condense)
    assert (report.merged, report.errors) == (1, ["Facts were not condensed: The model is down."])
