import pytest
from django.core.management import CommandError

from memory import storage
from memory.jobs.worker import drain
from memory.knowledge.changes import changes_by_clause
from memory.knowledge.maintenance import reread_old_documents
from memory.knowledge.models import Clause, IndexState, Version
from pipelines.assistant.answers import open_citation
from pipelines.assistant.models import Citation
from pipelines.assistant.outdated import outdated_answers
from pipelines.assistant.questions import ask

RULES = "Article 1 Receipts are due within ~~60~~14 days.\n\nArticle 2 Hotels may cost 300 euros."
MISREAD = "Article 1 Receipts are due within 6014 days."


@pytest.fixture
def old(load):
    """A version as the first readers stored it."""
    load(RULES, "rules.md", "--effective", "2024-01-01")
    Clause.objects.filter(label="Article 1").update(text=MISREAD)
    Version.objects.update(readers_version=1, index_token="0" * 32)
    IndexState.touch()
    return Version.objects.get()


def test_the_schedule_reads_an_old_version_again_and_its_dates_and_citations_stay(old, user, first, command):
    ask(user=user, question="When are receipts due?")
    drain()
    citation, hotels = Citation.objects.get(), old.clauses.get(label="Article 2")

    assert reread_old_documents().versions == 1
    drain()

    new = Version.objects.get()
    assert (new.number, new.effective_on, new.created_at) == (old.number, old.effective_on, old.created_at)
    assert first("receipts").text == "Article 1 Receipts are due within 14 days."
    assert [row["clause"] for row in command("clauses", "rules.md")] == ["Article 1", "Article 2"]
    assert first("hotels").clause_id == hotels.pk
    assert open_citation(user=user, citation_id=citation.pk).clause.text == MISREAD
    assert outdated_answers() == []
    assert reread_old_documents().versions == 0


def test_a_later_change_is_followed_from_a_clause_that_was_read_again(old, load, command):
    misread = old.clauses.get(label="Article 1")
    assert command("reread") == {"reread": 1, "failed": []}

    load(RULES.replace("14", "7"), "rules.md")

    assert changes_by_clause(old, Version.objects.get(number=2))[misread].kind == "changed"


def test_a_version_that_cannot_be_read_again_keeps_its_clauses_until_the_command_succeeds(old, first, command):
    storage.delete(old.source_key)

    with pytest.raises(CommandError, match=r"rules\.md, version 1, keeps its earlier clauses\. Storage has no file"):
        command("reread")
    assert first("receipts").text == MISREAD
    assert reread_old_documents().versions == 0

    storage.write(old.source_key, RULES.encode())
    assert command("reread")["reread"] == 1


def test_each_document_of_a_file_of_ready_clauses_is_found_again(load, command):
    load("\n".join(f'{{"document": "{name}", "clause": "1", "text": "Pay {name}."}}' for name in "AB"), "all.jsonl")
    ids = set(Clause.objects.values_list("pk"))
    Version.objects.update(readers_version=1)

    assert command("reread") == {"reread": 2, "failed": []}
    assert set(Clause.objects.values_list("pk")) == ids
