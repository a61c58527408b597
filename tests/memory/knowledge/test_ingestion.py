import io
import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError

from memory import storage
from memory.jobs.job import cancel, requeue
from memory.jobs.worker import drain, work
from memory.knowledge import drafts, ingestion
from memory.knowledge.ingestion import ingest, outcomes, upload
from memory.knowledge.models import Clause, Document, Ingestion, PieceEmbedding, Version
from memory.knowledge.originals import discard_if_unused
from memory.users import OPERATOR
from tests.support.rights import let_upload

pytestmark = pytest.mark.django_db


def originals():
    return [stored.key for stored in storage.walk("policy-source/")]


def failing_ingest(*arguments):
    output = io.StringIO()
    with pytest.raises(CommandError):
        call_command("ingest", *map(str, arguments), "--json", stdout=output)
    return {row["document"]: row["error"] or row["status"] for row in json.loads(output.getvalue())}


def jsonl(*rows):
    return "".join(json.dumps({"document": name, "clause": label, "text": text}) + "\n" for name, label, text in rows)


def test_a_file_becomes_clauses_in_reading_order_and_its_original_is_kept(load, command, handbook):
    outcome = load(handbook)

    assert outcome == {
        "document": "handbook.md",
        "version": 1,
        "status": "ready",
        "clauses": 4,
        "error": None,
        "warnings": [],
    }
    clauses = command("clauses", "handbook.md")
    assert [clause["clause"] for clause in clauses] == ["Article 1", "Article 2", "Article 3", "Article 4"]
    assert clauses[2]["path"] == ["Absence"]
    assert [storage.read(key).decode() for key in originals()] == [handbook]


@pytest.mark.slow
def test_the_original_goes_to_the_bucket(with_s3, load, handbook):
    load(handbook, "员工 手册.md")

    assert storage.read(Version.objects.get().source_key).decode() == handbook


def test_the_same_bytes_again_change_nothing(load, handbook):
    load(handbook)

    assert load(handbook)["status"] == "unchanged"
    assert Version.objects.count() == len(originals()) == 1


def test_a_text_that_is_changed_back_is_served_again(load, first, handbook):
    for text in (handbook, handbook.replace("300", "500"), handbook):
        outcome = load(text)

    assert (outcome["status"], outcome["version"]) == ("ready", 3)
    assert "300" in first("hotel limit").text


def test_a_folder_is_walked_past_hidden_files_lock_files_and_bad_files(tmp_path, handbook):
    files = {"a.md": handbook, "deep/b.TXT": handbook, "empty.md": "", "photo.png": "x", "broken.docx": "x"}
    for name, text in (files | dict.fromkeys([".hidden.md", "~$lock.docx", ".git/c.md", "Thumbs.db"], "x")).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "in" / "deep" / "loop").symlink_to(tmp_path / "in")

    results = failing_ingest(tmp_path / "in", tmp_path / "absent.md")

    assert set(results) == {Path(name).name for name in files} | {"absent.md"}
    assert "empty" in results["empty.md"]
    assert "No such file" in results["absent.md"]
    assert sorted(Document.objects.values_list("name", flat=True)) == ["a.md", "b.TXT"]
    assert len(originals()) == 2


def test_two_files_of_one_name_in_a_folder_do_not_become_versions(tmp_path, handbook):
    for team in ("hr", "it"):
        (tmp_path / "in" / team).mkdir(parents=True)
        (tmp_path / "in" / team / "policy.md").write_text(handbook + team)

    assert "same name" in failing_ingest(tmp_path / "in")["policy.md"]
    assert Version.objects.count() == 1


def test_an_oversized_file_is_refused_before_it_is_stored(settings, tmp_path):
    settings.CREWKEEP_MAX_DOCUMENT_MB = 1
    (tmp_path / "big.txt").write_bytes(b"x" * 2**21)

    assert "CREWKEEP_MAX_DOCUMENT_MB" in failing_ingest(tmp_path / "big.txt")["big.txt"]
    assert not Ingestion.objects.exists()


def test_in_a_file_of_many_documents_only_the_changed_one_gets_a_version(load, command, tmp_path):
    load(jsonl(("a", "1", "Ten days."), ("a", "1", ""), ("b", "1", "Five days.")), "rules.jsonl")
    (tmp_path / "rules.jsonl").write_text(jsonl(("a", "1", "Ten days."), ("a", "1", ""), ("b", "1", "Six days.")))

    results = command("ingest", tmp_path / "rules.jsonl")

    assert [(row["document"], row["version"], row["status"]) for row in results] == [
        ("a", 1, "unchanged"),
        ("b", 2, "ready"),
    ]
    assert [row["clause"] for row in command("clauses", "a")] == ["1", "1"]


def test_a_failure_while_recording_leaves_nothing_of_the_file(monkeypatch):
    def fail_on_the_second(version):
        if version.document.name == "b":
            raise IntegrityError
        return []

    monkeypatch.setattr(drafts, "_not_in_force", fail_on_the_second)

    (outcome,) = ingest(
        content=jsonl(("a", "1", "Ten."), ("b", "1", "Five.")).encode(), filename="rules.jsonl", user=OPERATOR
    )

    assert outcome.status == "failed"
    assert not Document.objects.exists()
    assert originals() == []


def test_a_failing_embedder_leaves_the_old_version_in_force(embedding_server, load, handbook):
    load(handbook)
    embedding_server.status = 401

    (outcome,) = ingest(content=handbook.replace("300", "500").encode(), filename="handbook.md", user=OPERATOR)

    assert "HTTP 401" in outcome.error
    assert Version.objects.count() == len(originals()) == 1


def test_a_workers_upload_outlasts_an_outage_of_the_embedder(embedding_server, with_redis, handbook):
    job = upload(content=handbook.encode(), filename="handbook.md", user=OPERATOR)
    embedding_server.status = 503
    work(Ingestion, job.pk)

    embedding_server.status = 200
    assert job.row().filter(status="queued").update(due_at=None)
    work(Ingestion, job.pk)

    assert Clause.objects.count() == 4


def test_a_new_version_embeds_only_the_changed_clause_even_when_all_are_renumbered(embedding_server, load, handbook):
    load(handbook)
    embedding_server.texts.clear()
    for number in (4, 3, 2, 1):
        handbook = handbook.replace(f"Article {number}", f"Article {number + 1}")

    load(handbook.replace("Article 2", "Article 1 Trains come before planes.\n\nArticle 2"))

    assert embedding_server.texts == ["Trains come before planes."]


def test_chinese_is_not_embedded_by_an_english_model_and_a_better_one_is_suggested(with_embedder, load, first):
    outcome = load("第一条 差旅报销需要部门经理审批。\n\n第二条 年假为十天。", "手册.txt")

    assert "multilingual" in outcome["warnings"][0]
    assert not PieceEmbedding.objects.exists()
    assert first("报销").clause == "第一条"


def test_an_upload_waits_for_a_worker_and_then_shows_its_outcome(user, handbook):
    let_upload(user)
    job = upload(content=io.BytesIO(handbook.encode()), filename=r"C:\Users\me\handbook.md", user=user)
    assert outcomes(job) == []

    drain()

    job.refresh_from_db()
    assert (job.percent, outcomes(job)[0].document, outcomes(job)[0].clauses) == (100, "handbook.md", 4)


def test_a_cancelled_upload_adds_nothing_and_cannot_be_retried_once_its_file_is_pruned(handbook):
    job = upload(content=handbook.encode(), filename="handbook.md", user=OPERATOR)
    cancel(job)
    drain()
    discard_if_unused(job)
    requeue(job)

    assert "Upload it again" in drain()[0].error
    assert not Clause.objects.exists()


def test_a_stopping_worker_hands_the_upload_back_and_its_vectors_are_not_paid_for_twice(
    embedding_server, handbook, monkeypatch
):
    job = upload(content=handbook.encode(), filename="handbook.md", user=OPERATOR)
    with monkeypatch.context() as patch:
        patch.setattr(ingestion, "stop_requested", lambda: bool(embedding_server.texts))
        work(Ingestion, job.pk)
    assert not Version.objects.exists()

    drain()

    assert Clause.objects.count() == len(embedding_server.texts) == 4


def test_a_path_that_cannot_be_looked_at_is_explained(command):
    with pytest.raises(CommandError, match="Cannot read"):
        command("ingest", "x" * 300 + ".md")
