import json
import uuid

import pytest

from memory.facts.remembering import remember
from memory.jobs.lease import claim
from memory.jobs.worker import drain, work
from memory.knowledge import index
from memory.knowledge.index import Snapshot
from memory.knowledge.indexing import reindex, schedule
from memory.knowledge.maintenance import index_problem
from memory.knowledge.models import Document, IndexState, PieceEmbedding, Reindex, Version
from memory.knowledge.retrieval import search
from memory.recall.embeddings import stale_vectors
from memory.users import OPERATOR
from tests.support.embedding_server import MODEL

pytestmark = pytest.mark.django_db

PARAPHRASE = "Can I claim back a cab ride?"


@pytest.fixture
def indexed(monkeypatch):
    """The names of the versions that are tokenized from now on."""
    names, extended = [], Snapshot.extended

    def spy(snapshot, versions, embedder_name):
        names.extend(map(str, versions))
        return extended(snapshot, versions, embedder_name)

    monkeypatch.setattr(Snapshot, "extended", spy)
    return names


def as_a_new_process():
    index._current = None


def test_each_version_is_indexed_once_and_a_new_process_reads_the_disk(indexed, load, first, handbook):
    load(handbook)
    load("Article 1 Badges are worn.", "security.md")
    as_a_new_process()

    assert (first("taxi").document, first("badge").document) == ("handbook.md", "security.md")
    assert indexed == ["handbook.md v1", "security.md v1"]


def test_an_extended_index_ranks_as_one_built_anew(with_embedder, load, command, handbook):
    load("第一条 年假为十天。", "手册.txt")
    load(handbook)
    load(handbook.replace("300", "500"))
    before = search("hotel or taxi", user=OPERATOR)

    assert command("reindex", "--full") == {"embedded": 0, "memories": 0}
    assert search("hotel or taxi", user=OPERATOR) == before


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_damaged_index_is_built_again(load, first, settings, handbook, damage):
    load(handbook)
    as_a_new_process()
    damage(next(settings.CREWKEEP_HOME.glob("cache/clauses/*/rows.npy")))

    assert first("taxi").clause == "Article 2"


def test_search_works_where_the_index_cannot_be_written(load, first, settings, handbook):
    (settings.CREWKEEP_HOME / "cache").write_text("a file in the folder's place")
    load(handbook)

    assert first("taxi").clause == "Article 2"


def test_the_index_of_another_database_with_the_same_ids_is_not_used(load, first, handbook):
    load(handbook)
    Version.objects.update(index_token=uuid.uuid4())
    Version.objects.get().clauses.filter(position=4).update(text="Article 4 Unicorns are welcome.")
    IndexState.touch()

    assert first("unicorn").clause == "Article 4"


def test_a_document_deleted_behind_the_indexs_back_is_not_served(load, handbook):
    load(handbook)
    Document.objects.all().delete()

    assert search("taxi", user=OPERATOR) == []


@pytest.mark.parametrize("dimensions", [slice(0, 128), slice(None, None, -1)], ids=["another size", "the same size"])
def test_after_a_change_of_embedder_health_says_so_keywords_work_and_reindex_loses_nothing(
    embedding_server, settings, load, command, first, user, handbook, dimensions
):
    settings.CREWKEEP_EMBEDDER = MODEL.name
    load(handbook)
    remember(user=user, text="I live in Lyon")
    settings.CREWKEEP_EMBEDDER, embedding_server.dimensions = "openai:other", dimensions
    load("Article 1 Badges are worn.", "security.md")

    assert "crewkeep reindex" in index_problem()
    assert (first("taxi").clause, first("taxi").similarity) == ("Article 2", None)

    assert command("reindex") == {"embedded": 4, "memories": 1}
    assert (index_problem(), stale_vectors()) == (None, {})
    assert first(PARAPHRASE).clause == "Article 2"
    assert list(PieceEmbedding.objects.values_list("embedder", flat=True)) == ["openai:other"] * 5


@pytest.mark.parametrize("dimensions", [slice(0, 200), slice(128, 256)], ids=["another size", "the same size"])
def test_reindex_notices_another_model_under_the_same_name(
    embedding_server, load, command, first, handbook, dimensions
):
    load(handbook)
    embedding_server.dimensions = dimensions

    assert command("reindex")["embedded"] == 4
    assert first(PARAPHRASE).clause == "Article 2"


def test_while_the_embedder_is_down_keywords_serve(embedding_server, load, first, handbook, caplog):
    load(handbook)
    embedding_server.status = 401

    assert (first("taxi").clause, first("taxi").similarity) == ("Article 2", None)
    assert caplog.text.count("keywords alone") == 1


def test_changes_share_a_queued_update():
    assert schedule() == schedule() != reindex()


def test_one_job_writes_the_index_at_a_time():
    running = claim(Reindex.objects.create())
    IndexState.objects.create(pk=IndexState.ID, writer=running.job)
    waiting = schedule()

    drain()
    waiting.refresh_from_db()
    assert waiting.status == "queued"

    running.finish()
    waiting.row().update(due_at=None)
    work(Reindex, waiting.pk)
    waiting.refresh_from_db()
    assert waiting.status == "succeeded"


def test_a_cold_search_imports_neither_crewai_nor_chroma(crewkeep, handbook):
    (crewkeep.folder / "handbook.md").write_text(handbook)
    crewkeep.env["CREWKEEP_EMBEDDER"] = MODEL.name
    crewkeep.run("ingest", "handbook.md")

    done = crewkeep.run("search", PARAPHRASE, "--json", PYTHONPROFILEIMPORTTIME="1")

    assert json.loads(done.stdout)[0]["clause"] == "Article 2"
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert imported & {"onnxruntime", "crewai", "chromadb", "torch", "openai"} == {"onnxruntime"}
