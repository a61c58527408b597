import json

import pytest
from django.core.management import CommandError
from hypothesis import given
from hypothesis import strategies as st

from memory.blocks import append_block, read_blocks
from memory.facts.editing import edit, merge, retire
from memory.facts.exports import as_markdown, export_rows
from memory.facts.imports import import_memory
from memory.facts.records import read_markdown, read_records
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from tests.support.memories import APRIL, FEBRUARY, JANUARY, MARCH, MAY, active, recalled


def without_ids(user):
    rows = list(export_rows(user=user))
    places = {row.get("id"): number for number, row in enumerate(rows)} | {None: None}
    return [row | {name: places[row.get(name)] for name in ("id", "superseded_by", "merged_into")} for row in rows]


@pytest.fixture
def history(user):
    remember(user=user, text="I work in Suzhou", key="city", scope="/work", at=JANUARY)
    remember(user=user, text="I work in Suzhou", key="city", scope="/work", at=FEBRUARY)
    remember(
        user=user, text="我调到成都了", key="city", scope="/work", at=MARCH, entities=["成都"], entity_type="place"
    )
    remember(user=user, text="I am on leave", at=JANUARY, expires_at=MARCH, categories=["hr"], pinned=True)
    edit(user=user, fact_id=remember(user=user, text="- *Odd* <b>text</b> -->\n\n# 1. two", at=MAY).pk, importance=0.9)
    retire(user=user, fact_id=remember(user=user, text="I like cake", at=APRIL).pk)
    merge(user=user, fact_ids=[remember(user=user, text=text).pk for text in ("I like tea", "Tea is my drink")])
    append_block(user=user, label="profile", text="Ann\nVegetarian")


@pytest.mark.parametrize("name", ["memory.jsonl", "memory.md"])
def test_an_export_comes_back_whole_and_a_second_import_changes_nothing(
    user, other_user, history, command, tmp_path, name
):
    before = list(export_rows(user=user))
    assert command("export_memory", "--user", "alice", "--output", tmp_path / name)["exported"] == 9

    assert command("import_memory", tmp_path / name, "--user", "bob")["imported"] == 9
    for owner in ("alice", "bob"):
        assert command("import_memory", tmp_path / name, "--user", owner)["unchanged"] == 9
    assert without_ids(other_user) == without_ids(user)
    assert list(export_rows(user=user)) == before


@pytest.mark.parametrize("as_array", [True, False])
def test_what_the_command_prints_can_be_imported(user, other_user, history, command, tmp_path, as_array):
    printed = command("export_memory", "--user", "alice", json=as_array)
    (tmp_path / "out").write_text(json.dumps(printed) if as_array else printed, encoding="utf-8")
    command("import_memory", tmp_path / "out", "--user", "bob")

    assert without_ids(other_user) == without_ids(user)


@given(st.text("ab1 \t\n\r\\`*_[]()<>&~|#!-+=.;:/我\u3000\u2028").map(str.strip).filter(bool))
def test_any_text_survives_markdown(text):
    [entry] = read_markdown("\n".join(as_markdown([{"text": text, "scope": "/a_b", "key": "-->"}])))

    assert (entry.record.text, entry.record.scope, entry.record.key) == (text, "/a_b", "-->")


def test_markdown_written_by_hand_is_read(user, command, tmp_path):
    notes = "---\ntitle: Ann\n---\n# Notes\n\nI like **tea**.\n\n## /work\n\n* 我在苏州工作\n1. ~~I drive a bus~~\n"
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "ANN.MD").write_bytes(notes.replace("\n", "\r\n").encode("utf-16"))

    assert command("import_memory", tmp_path / "notes", "--user", "alice")["imported"] == 3
    assert command("import_memory", tmp_path / "notes", "--user", "alice")["imported"] == 0
    assert sorted(user.facts.active().values_list("scope", "text")) == [("/", "I like tea."), ("/work", "我在苏州工作")]


def test_an_import_takes_its_place_in_time_and_is_embedded(user, tmp_path, with_embedder):
    remember(user=user, text="I am a surgeon", key="job", at=MARCH)
    (tmp_path / "old.jsonl").write_text('{"Text": "I drive a bus", "Key": "job", "created_at": "2024/1/10"}')
    import_memory(user=user, entries=read_records(tmp_path / "old.jsonl"))
    drain()

    assert active(user) == ["I am a surgeon"]
    assert recalled(user, "public transport", as_of=FEBRUARY) == ["I drive a bus"]


def test_a_broken_line_is_reported_with_its_number_and_the_rest_is_kept(user, command, tmp_path):
    lines = [
        '{"text": "I like tea"}',
        '{"text": "cut off',
        "",
        '{"scope": "/"}',
        '{"text": "x", "at": "01/02/2024"}',
        '{"text": "x", "importance": 7}',
        '{"text": "My password is hunter2"}',
        '{"text": "x", "format": 2}',
        '{"kind": "block", "label": "profile", "text": "Ann"}',
    ]
    (tmp_path / "m.jsonl").write_text("\n".join(lines))
    result = import_memory(user=user, entries=read_records(tmp_path / "m.jsonl"))

    assert [problem.place for problem in result.errors] == [f"line {number}" for number in (2, 4, 5, 6, 7, 8)]
    assert (active(user), len(read_blocks(user=user))) == (["I like tea"], 1)
    with pytest.raises(CommandError, match="6, starting with line 2"):
        command("import_memory", tmp_path / "m.jsonl")


@pytest.mark.parametrize(
    ("name", "message"), [("absent.md", "Cannot read"), ("", "neither"), ("memories.lance", "CrewAI")]
)
def test_a_path_with_no_memory_is_explained(command, tmp_path, name, message):
    if name.endswith(".lance"):
        (tmp_path / name).mkdir()
    with pytest.raises(CommandError, match=message):
        command("import_memory", tmp_path / name)


def test_a_crewai_memory_moves_in_without_other_peoples_private_records(user, command, tmp_path):
    from crewai.memory.storage.lancedb_storage import LanceDBStorage
    from crewai.memory.types import MemoryRecord

    def record(content, **details):
        return MemoryRecord(content=content, embedding=[0.1] * 4, created_at=MARCH.replace(tzinfo=None), **details)

    LanceDBStorage(tmp_path / "storage" / "memory").save(
        [
            record(
                "Acme pays late", scope="/crm", categories=["Billing"], importance=0.9, metadata={"entities": ["Acme"]}
            ),
            record("My locker is 4417", source="alice", private=True),
            record("My locker is 1200", source="bob", private=True),
            *(record(f"Note {number}") for number in range(20)),
        ]
    )
    result = command("import_memory", tmp_path / "storage", "--user", "alice")

    assert (result["imported"], result["left_out"]) == (22, 1)
    assert recalled(user, "locker") == ["My locker is 4417"]
    acme = user.facts.get(scope="/crm")
    assert (acme.categories, acme.entities, acme.importance, acme.valid_from) == (["billing"], ["Acme"], 0.9, MARCH)
    assert command("import_memory", tmp_path / "storage" / "memory", "--user", "alice")["unchanged"] == 22


def test_a_path_that_cannot_be_looked_at_is_explained(command):
    with pytest.raises(CommandError, match="Cannot read"):
        command("import_memory", "x" * 300 + ".md")
