import json
from datetime import timedelta
from itertools import groupby

import numpy as np
import pytest
from django.core.management import CommandError

from memory.jobs.worker import drain, work
from memory.knowledge import embedding, mirror
from memory.knowledge.ingestion import ingest
from memory.knowledge.maintenance import check_index, chroma_problem
from memory.knowledge.models import ChromaCollection, Clause, Reindex, Version
from memory.knowledge.retrieval import search
from memory.search import chroma
from memory.users import OPERATOR
from tests.support.embedding_server import MODEL

PARAPHRASE = "Can I claim back a cab ride?"


@pytest.fixture
def server(with_chroma, with_embedder, load, handbook):
    load(handbook, "handbook.md", "--effective", "2020-01-01")
    return with_chroma


@pytest.fixture
def answered(monkeypatch):
    """The collections that have answered a query."""
    names, nearest = [], chroma.nearest

    def spy(name, *arguments):
        found = nearest(name, *arguments)
        names.append(name)
        return found

    monkeypatch.setattr(chroma, "nearest", spy)
    return names


def holds_what_is_in_force():
    clauses = Clause.objects.filter(version__in=Version.objects.in_force())
    wanted = {embedding.digest(piece) for clause in clauses for piece in embedding.pieces(clause.label, clause.text)}
    return set(chroma.digests(ChromaCollection.live().name).tolist()) == wanted


@pytest.mark.slow
def test_chroma_gives_the_results_of_exact_search(server, answered, settings):
    hits = search(PARAPHRASE, user=OPERATOR)
    settings.CREWKEEP_CHROMA_URL = ""

    assert hits == search(PARAPHRASE, user=OPERATOR)
    assert (hits[0].clause, answered) == ("Article 2", [ChromaCollection.live().name])


@pytest.mark.slow
def test_chroma_keeps_only_the_versions_in_force(server, load, command, handbook):
    load(handbook.replace("300", "500"))
    assert holds_what_is_in_force()

    for action in ("rollback", "retire", "restore"):
        command("documents", action, "handbook.md")
        assert holds_what_is_in_force()
    assert ChromaCollection.objects.count() == 1


def test_new_text_is_served_before_chroma_has_it(server, answered, first, handbook):
    ingest(content=handbook.replace("Taxi fares", "Spectacles").encode(), filename="handbook.md", user=OPERATOR)

    assert "Spectacles" in first("Who pays for my eyeglasses?").text
    assert (answered, chroma_problem()) == ([], None)


def test_a_restricted_reader_gets_nothing_hidden_from_chroma(server, answered, load, command, user):
    command("collections", "restrict", "board", "directors")
    load("Article 1 Directors may claim back any cab ride.", "pay.md", "--collection", "board")

    assert {hit.document for hit in search(PARAPHRASE, user=user)} == {"handbook.md"}
    assert answered


def test_a_full_reindex_switches_to_a_verified_collection_and_drops_the_old_one_later(
    server, answered, command, first, monkeypatch
):
    old, put, meanwhile = ChromaCollection.live(), chroma.put, []
    monkeypatch.setattr(chroma, "put", lambda *arguments: (meanwhile.append(first(PARAPHRASE).clause), put(*arguments)))

    command("reindex", "--full")

    assert meanwhile == [first(PARAPHRASE).clause] == ["Article 2"]
    assert answered == [old.name, ChromaCollection.live().name]
    assert (mirror.drop_retired(), chroma.count(old.name)) == (0, 4)
    monkeypatch.setattr(mirror, "GRACE", timedelta(0))
    assert mirror.drop_retired() == 1
    with pytest.raises(chroma.LostCollection):
        chroma.count(old.name)


def test_a_collection_that_fails_verification_is_not_switched_to(server, command, monkeypatch):
    old, put = ChromaCollection.live(), chroma.put
    monkeypatch.setattr(chroma, "put", lambda name, batch, vectors: put(name, batch[1:], vectors[1:]))

    with pytest.raises(CommandError, match="does not hold"):
        command("reindex", "--full")
    assert ChromaCollection.live() == old


def test_a_change_of_embedder_gets_a_new_collection(server, embedding_server, answered, command, first):
    command("reindex")

    assert first(PARAPHRASE).clause == "Article 2"
    assert answered == [ChromaCollection.objects.get(embedder="openai:served", state="live").name]


def test_losing_all_of_chroma_loses_nothing(server, first):
    server.empty()

    assert first(PARAPHRASE).clause == "Article 2"
    assert "lost" in chroma_problem()
    assert check_index().drifted
    assert drain() == []
    assert holds_what_is_in_force()
    assert (chroma_problem(), check_index().drifted) == (None, 0)


def test_drift_that_keeps_the_count_is_found_and_mended(server):
    name = ChromaCollection.live().name
    lost = chroma.digests(name)[:1]
    chroma.remove(name, lost)
    chroma.put(name, lost + 1, MODEL.embed_documents(["stray"]))

    assert check_index().drifted
    drain()
    assert holds_what_is_in_force()


def test_a_collection_that_something_else_wrote_to_is_replaced(server, first):
    import chromadb

    collection = chromadb.HttpClient(host=server.url).get_collection(ChromaCollection.live().name)
    collection.add(ids=["stray"], embeddings=MODEL.embed_documents([PARAPHRASE]))

    assert first(PARAPHRASE).clause == "Article 2"
    assert check_index().drifted
    drain()
    assert holds_what_is_in_force()


@pytest.mark.slow
def test_a_frozen_chroma_delays_one_search_and_fails_none(server, first, caplog):
    assert first(PARAPHRASE).clause == "Article 2"
    server.freeze()
    try:
        assert first(PARAPHRASE).clause == first(PARAPHRASE).clause == "Article 2"
    finally:
        server.kill()
    assert caplog.text.count("without Chroma") == 1
    assert "CREWKEEP_CHROMA_URL" in chroma_problem()


@pytest.mark.slow
def test_a_workers_update_waits_for_chroma_to_come_back(server, with_redis, handbook):
    server.kill()
    ingest(content=handbook.replace("300", "500").encode(), filename="handbook.md", user=OPERATOR)
    job = Reindex.objects.get(status="queued")
    work(Reindex, job.pk)

    server.start()
    assert job.row().filter(status="queued", attempt=1).update(due_at=None)
    work(Reindex, job.pk)

    assert holds_what_is_in_force()


SEARCH_UNTIL_UPDATED = """
import json, re, time
from memory.knowledge.models import ChromaCollection
from memory.knowledge.retrieval import search
from memory.users import OPERATOR

def limits():
    return sorted({re.search("limit (...)", hit.text)[1] for hit in search("What is the limit?", user=OPERATOR)})

seen, fingerprint = [limits()], ChromaCollection.live().fingerprint
print("searching")
while ChromaCollection.live().fingerprint == fingerprint:
    seen.append(limits())
    time.sleep(0.01)
print("seen", json.dumps([*seen, limits()]), "done")
"""


def test_while_a_worker_replaces_a_document_another_machine_sees_all_old_then_all_new(distributed):
    distributed.env["CREWKEEP_EMBEDDER"] = MODEL.name
    text = "\n\n".join(f"Article {n} Grade {n} has the limit 300." for n in range(1, 30))
    (distributed.folder / "limits.md").write_text(text)
    distributed.worker("--queue", "background", "--concurrency", 1)
    distributed.run("ingest", "limits.md")
    distributed.run("reindex")
    reader = distributed.start(
        "shell", "--no-imports", "-c", SEARCH_UNTIL_UPDATED, CREWKEEP_HOME=str(distributed.folder / "other")
    ).wait_for_output("searching")

    content = text.replace("300", "500").encode()
    distributed.python(
        "from memory.knowledge.ingestion import upload; from memory.users import OPERATOR\n"
        f"upload(content={content}, filename='limits.md', user=OPERATOR)"
    )

    seen = json.loads(reader.wait_for_output("done").output.split("seen")[1].split("done")[0])
    assert [limits for limits, _ in groupby(seen)] == [["300"], ["500"]]


@pytest.mark.exhaustive
def test_long_vectors_go_in_requests_that_chroma_takes(with_chroma):
    vectors = np.zeros((2000, 4096), dtype=np.float32)
    vectors[:, 0] = np.arange(2000)
    vectors[:, 1] = 1
    chroma.create("long-vectors")

    chroma.put("long-vectors", np.arange(2000), vectors)

    assert chroma.count("long-vectors") == 2000
    chroma.drop("long-vectors")
