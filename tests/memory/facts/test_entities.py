from datetime import UTC, datetime

import pytest

from memory.entities import Relation, entity_profile
from memory.errors import Conflict, InvalidInput
from memory.facts import editing
from memory.facts.distillation import distill, undo
from memory.facts.forgetting import forget
from memory.facts.remembering import merge_entities, remember
from memory.models import Entity
from memory.recall import recall
from memory.recall.index import Filters

JANUARY, FEBRUARY, MARCH = (datetime(2024, month, 10, tzinfo=UTC) for month in (1, 2, 3))
QUESTION = "Who manages the project that I work on?"


def relate(user, *parts, **details):
    return remember(user=user, relations=[Relation(*parts)], **details)


def names(user):
    return sorted(Entity.objects.filter(memory__user=user).values_list("name", flat=True))


def recalled(user, query, limit, **options):
    return {hit.text for hit in recall(user=user, query=query, limit=limit, **options)}


def neighbours(user, name):
    known = entity_profile(user.memory.entities.get(name=name), user.facts.all())
    return {(str(each.entity or "I"), each.predicate, each.is_subject) for each in known.neighbours}


@pytest.fixture
def projects(user):
    for number in range(12):
        relate(user, f"Manager{number}", "manages the project", f"Project{number}")
    relate(user, "I", "work on the project", "Apollo")


def test_recall_follows_a_relation_to_the_second_fact(user, other_user, projects):
    relate(user, "Tom", "manages", "Apollo")
    relate(other_user, "Eve", "manages", "Apollo")

    hits = recall(user=user, query=QUESTION, limit=2)

    assert [hit.text for hit in hits] == ["I work on the project Apollo", "Tom manages Apollo"]
    assert hits[1].parts.relation > 0
    assert sum(vars(hits[1].parts).values()) == pytest.approx(hits[1].score, abs=1e-4)


def test_recall_follows_two_steps_and_an_alias_in_the_other_script(user):
    relate(user, "I", "work on", "Apollo")
    relate(user, "Apollo", "is also called", "阿波罗")
    relate(user, "王芳", "负责", "阿波羅")
    relate(user, "王芳", "常驻", "成都")
    relate(user, "李雷", "常驻", "苏州")

    assert recalled(user, "What do I work on?", 10) == {"I work on Apollo", "王芳负责阿波羅", "王芳常驻成都"}


def test_a_relation_is_followed_only_while_it_holds_and_within_the_filters(user):
    relate(user, "I", "work on", "Apollo", at=JANUARY, scope="/me")
    relate(user, "Tom", "manages", "Apollo", at=JANUARY, key="apollo")
    relate(user, "Lena", "manages", "Apollo", at=MARCH, key="apollo")

    assert recalled(user, "What do I work on?", 5) == {"I work on Apollo", "Lena manages Apollo"}
    assert recalled(user, "What do I work on?", 5, as_of=FEBRUARY) == {"I work on Apollo", "Tom manages Apollo"}
    assert recalled(user, "What do I work on?", 5, filters=Filters(scope="/me")) == {"I work on Apollo"}
    assert neighbours(user, "Apollo") == {("I", "work on", True), ("Lena", "manages", True)}
    assert len(entity_profile(user.memory.entities.get(name="Apollo"), user.facts.all()).timeline) == 3


def test_a_fact_that_names_a_known_entity_is_linked_to_it(user):
    relate(user, "Mark", "leads", "Apollo")
    assert remember(user=user, text="Apollo is late, so mark the date").entities == ["Apollo"]


def test_forgetting_a_relation_removes_the_names_that_only_it_used(user):
    relate(user, "I", "work on", "Apollo")
    forget(user=user, id=relate(user, "Tom", "manages", "Apollo").pk)
    assert names(user) == ["Apollo"]


def test_a_corrected_text_does_not_keep_its_old_relation(user):
    fact = editing.edit(user=user, fact_id=relate(user, "Tom", "manages", "Apollo").pk, text="Lena manages Apollo")
    assert (fact.relations, fact.entities, neighbours(user, "Apollo")) == ([], ["Apollo"], set())


def test_a_merge_of_entities_is_a_fact_and_is_undone_with_it(user, other_user):
    relate(user, "Tom", "manages", "Apollo")
    relate(user, "Thomas", "sits in", "Leeds")
    relate(other_user, "Eve", "sits in", "York")
    tom, thomas, eve = (Entity.objects.get(name=name) for name in ("Tom", "Thomas", "Eve"))

    fact = merge_entities(kept=tom, other=thomas)

    assert neighbours(user, "Tom") == {("Apollo", "manages", False), ("Leeds", "sits in", False)}
    with pytest.raises(Conflict):
        merge_entities(kept=thomas, other=tom)
    with pytest.raises(InvalidInput):
        merge_entities(kept=tom, other=eve)
    editing.retire(user=user, fact_id=fact.pk)
    assert neighbours(user, "Tom") == {("Apollo", "manages", False)}


@pytest.mark.parametrize("suffix", ["jsonl", "md"])
def test_relations_and_aliases_survive_export_and_import(user, other_user, command, tmp_path, suffix):
    command("remember", "--user", "alice", "--relation", "Tom", "manages", "Apollo")
    command("remember", "--user", "alice", "--relation", "Tom", "又叫", "汤姆")
    command("export_memory", "--user", "alice", "--output", tmp_path / f"all.{suffix}")

    command("import_memory", tmp_path / f"all.{suffix}", "--user", other_user.username)

    assert neighbours(other_user, "汤姆") == {("Apollo", "manages", False)}


def test_distillation_moves_a_relation_to_the_survivor_and_undo_takes_it_back(user):
    relate(user, "Tom", "manages", "Apollo", at=JANUARY)
    survivor = remember(user=user, text="Tom also manages Apollo")

    assert distill().merged == 1
    assert neighbours(user, "Apollo") == {("Tom", "manages", True)}
    undo()
    survivor.refresh_from_db()
    assert survivor.relations == []


@pytest.mark.parametrize("parts", [("Tom", "", "Apollo"), ("Tom", "is", "TOM"), ("Tom", "has", "X", "wizard")])
def test_a_malformed_relation_is_refused(user, parts):
    with pytest.raises(InvalidInput):
        relate(user, *parts)
    assert names(user) == []


def test_a_merge_of_facts_keeps_the_pinned_one_unless_another_is_chosen(user):
    def pair(topic):
        pinned = remember(user=user, text=f"{topic} is at 14 Hill Road", pinned=True, at=JANUARY)
        return pinned, remember(user=user, text=f"{topic} is somewhere north", key=topic)

    pinned, vague = pair("Home")
    assert editing.merge(user=user, fact_ids=[pinned.pk, vague.pk]) == pinned
    remember(user=user, text="Home is in York", key="home")
    assert [fact.text for fact in user.facts.active()] == ["Home is in York"]

    pinned, vague = pair("Work")
    assert editing.merge(user=user, fact_ids=[pinned.pk, vague.pk], keep=vague.pk) == vague
