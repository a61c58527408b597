from datetime import date, timedelta
from itertools import permutations

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memory.knowledge.index import current_catalog
from memory.knowledge.models import Clause, Document, Ingestion, Version
from memory.knowledge.models.documents import in_force
from memory.knowledge.retrieval import search
from memory.users import OPERATOR

pytestmark = pytest.mark.django_db

LIMITS = {"2018-01-01": "100", "2021-01-01": "200", "2024-07-01": "400"}


@pytest.fixture
def editions(load, handbook):
    def run(days=LIMITS):
        return [load(handbook.replace("300", LIMITS[day]), "handbook.md", "--effective", day) for day in days]

    return run


def in_days(days):
    return str(timezone.localdate() + timedelta(days=days))


def limits(as_of=None):
    day = as_of and date.fromisoformat(as_of)
    # The index and SQL each work out what is in force, and must agree.
    assert set(in_force(current_catalog().versions, day or timezone.localdate())) == set(Version.objects.in_force(day))
    return [hit.text.split()[6] for hit in search("hotel", user=OPERATOR, as_of=day)]


@pytest.mark.parametrize("order", list(permutations(LIMITS)))
def test_the_version_in_force_is_served_in_whatever_order_they_were_loaded(editions, order):
    editions(order)

    assert [limits(day) for day in ("2017-12-31", "2018-01-01", "2024-06-30", None)] == [[], ["100"], ["200"], ["400"]]


@pytest.mark.parametrize("age", [40, 3000])
def test_an_edition_that_may_be_older_than_an_undated_one_is_refused_until_that_has_a_date(
    load, command, handbook, age
):
    load(handbook)
    old, day = handbook.replace("300", "100"), in_days(-age)

    with pytest.raises(CommandError):
        load(old, "handbook.md", "--effective", day)

    assert "Version 1 of handbook.md was loaded with no date" in Ingestion.objects.latest("pk").error
    assert (limits(), Version.objects.count()) == (["300"], 1)

    command("documents", "date", "handbook.md", 1, in_days(-5))
    load(old, "handbook.md", "--effective", day)

    assert (limits(), limits(day)) == (["300"], ["100"])


def test_an_edition_with_a_recent_date_replaces_an_undated_one_and_says_so(load, handbook):
    load(handbook)

    outcome = load(handbook.replace("300", "400"), "handbook.md", "--effective", in_days(-20))

    assert limits() == ["400"]
    assert "Version 1 was loaded with no date" in outcome["warnings"][0]


def test_an_undated_text_can_be_loaded_again_with_its_date(load, editions, handbook):
    load(handbook)
    load(handbook, "handbook.md", "--effective", "2020-01-01")

    editions(["2018-01-01"])

    assert (limits(), limits("2019-01-01")) == (["300"], ["100"])


def test_dating_an_old_edition_does_not_put_it_after_an_undated_one(load, command, handbook):
    load(handbook)
    load(handbook.replace("300", "100"), "handbook.md", "--effective", in_days(400))

    with pytest.raises(CommandError, match="not known which text is newer"):
        command("documents", "date", "handbook.md", 2, "2018-01-01")

    assert (limits(), limits("2019-01-01")) == (["300"], [])


def test_loading_every_edition_again_changes_nothing(editions):
    editions()

    assert {outcome["status"] for outcome in editions()} == {"unchanged"}


def test_a_version_that_is_not_in_force_says_so_when_loaded(load, editions, handbook):
    _, older = editions(["2024-07-01", "2018-01-01"])
    tomorrow = str(timezone.localdate() + timedelta(days=1))
    future = load(handbook, "handbook.md", "--effective", tomorrow)

    assert "Version 1 stays in force" in older["warnings"][0]
    assert tomorrow in future["warnings"][0]
    assert (limits(), limits(tomorrow)) == (["400"], ["300"])


def test_a_rollback_serves_the_version_before_and_can_be_undone(editions, command):
    editions()

    rows = command("documents", "rollback", "handbook.md")

    assert [row["state"] for row in rows] == ["superseded", "in force", "rolled back"]
    assert limits() == limits("2024-08-01") == ["200"]
    assert [row["version"] for row in command("documents", "list")] == [2]
    command("documents", "restore", "handbook.md", 3)
    assert limits() == ["400"]


def test_the_only_version_is_not_rolled_back_by_default(load, command, handbook):
    load(handbook)

    with pytest.raises(CommandError, match="no earlier version"):
        command("documents", "rollback", "handbook.md")


def test_a_retired_document_is_found_only_as_of_earlier_days_and_keeps_its_clauses(editions, command):
    editions()

    command("documents", "retire", "handbook.md")

    assert (limits(), limits("2022-01-01")) == ([], ["200"])
    assert Clause.objects.count() == 12
    command("documents", "restore", "handbook.md")
    assert limits() == ["400"]


def test_a_new_text_brings_a_retired_document_back(load, command, handbook):
    load(handbook)
    command("documents", "retire", "handbook.md")

    assert load(handbook.replace("300", "500"))["version"] == 2
    assert limits() == ["500"]


@pytest.mark.parametrize("limit", ["100", "400"])
@pytest.mark.parametrize("options", [[], ["--effective", "2025-06-01"]])
def test_a_retired_text_that_is_still_in_its_folder_stays_retired(
    editions, command, handbook, tmp_path, limit, options
):
    editions()
    command("documents", "retire", "handbook.md", "--effective", "2025-01-01")
    (tmp_path / "policies").mkdir()
    (tmp_path / "policies/handbook.md").write_text(handbook.replace("300", limit))

    [outcome] = command("ingest", tmp_path / "policies", *options)

    assert (outcome["status"], limits()) == ("unchanged", [])
    assert "retired from 2025-01-01" in outcome["warnings"][0]


def test_a_retired_document_cannot_be_retired_again_from_a_later_day(editions, command):
    editions()
    command("documents", "retire", "handbook.md")

    with pytest.raises(CommandError, match="already retired"):
        command("documents", "retire", "handbook.md", "--effective", in_days(30))

    assert limits() == []


def test_a_retirement_that_is_still_to_come_can_be_put_off(editions, command):
    editions()

    for days in (10, 30):
        command("documents", "retire", "handbook.md", "--effective", in_days(days))

    assert [limits(in_days(days)) for days in (29, 30)] == [["400"], []]


def test_a_later_version_leaves_a_pending_retirement_in_sight(load, command, handbook):
    load(handbook)
    command("documents", "retire", "handbook.md", "--effective", in_days(10))

    outcome = load(handbook.replace("300", "500"), "handbook.md", "--effective", in_days(20))

    assert [limits(in_days(days)) for days in (9, 10, 20)] == [["300"], [], ["500"]]
    assert f"retired from {in_days(10)}" in " ".join(outcome["warnings"])
    assert str(Document.objects.get().retired_on) == command("documents", "list")[0]["retired_on"] == in_days(10)
    assert in_days(10) in command("documents", "list", json=False)


def test_a_retired_text_stays_out_of_force_until_the_version_that_ends_the_retirement(editions, command):
    editions(["2018-01-01"])
    command("documents", "retire", "handbook.md", "--effective", "2022-01-01")

    editions(["2024-07-01", "2021-01-01"])

    days = ("2020-01-01", "2021-12-31", "2022-01-01", "2024-06-30", None)
    assert [limits(day) for day in days] == [["100"], ["200"], [], [], ["400"]]


def test_a_retired_text_can_be_restored_while_its_successor_is_still_to_come(load, command, handbook):
    load(handbook, "handbook.md", "--effective", "2020-01-01")
    command("documents", "retire", "handbook.md")
    tomorrow = str(timezone.localdate() + timedelta(days=1))
    load(handbook.replace("300", "500"), "handbook.md", "--effective", tomorrow)
    assert (limits(), limits(tomorrow)) == ([], ["500"])

    rows = command("documents", "restore", "handbook.md")

    assert [row["state"] for row in rows] == ["in force", "scheduled"]
    assert (limits(), limits(tomorrow)) == (["300"], ["500"])
    with pytest.raises(CommandError, match="is not retired"):
        command("documents", "restore", "handbook.md")


def test_the_clauses_of_any_version_can_be_read(editions, command):
    editions()

    assert "100" in command("clauses", "handbook.md", 1)[0]["text"]
    assert "200" in command("clauses", "handbook.md", "--as-of", "2022-01-01")[0]["text"]
    with pytest.raises(CommandError, match="no version 9"):
        command("clauses", "handbook.md", 9)
    with pytest.raises(CommandError, match="no document named"):
        command("clauses", "absent.md")


def test_a_diff_follows_clauses_through_renumbering(load, command, handbook):
    load(handbook)
    load(
        "# Staff Handbook\n\nArticle 1 Trains come before planes.\n\nArticle 2 The hotel limit is 500 euros a night."
        "\n\nArticle 3 Taxi fares are  reimbursed against a receipt.\n\nArticle 4 Annual leave is twenty days."
    )

    changes = command("documents", "diff", "handbook.md")["changes"]

    assert [(row["change"], *(row[side] and row[side]["clause"] for side in ("old", "new"))) for row in changes] == [
        ("added", None, "Article 1"),
        ("changed", "Article 1", "Article 2"),
        ("renumbered", "Article 2", "Article 3"),
        ("removed", "Article 3", None),
    ]
    assert "+ Article 2 The hotel limit is 500" in command("documents", "diff", "handbook.md", json=False)


def test_two_editions_of_a_real_law_answer_each_for_its_time(shared_data, command, first):
    for year, day in (("2018", "2018-10-26"), ("2023", "2024-07-01")):
        command("ingest", shared_data / f"documents/zh_company_law_{year}.md", "--name", "公司法", "--effective", day)
    question = "有限责任公司的注册资本是什么？"

    assert first(question).clause == "第四十七条"
    assert first(question, as_of=date(2020, 1, 1)).clause == "第二十六条"
    changes = command("documents", "diff", "公司法")["changes"]
    assert {row["old"]["clause"]: row["new"]["clause"] for row in changes if row["change"] == "changed"}[
        "第二十六条"
    ] == "第四十七条"
