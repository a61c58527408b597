import pytest
from django.core.management import CommandError

from memory import storage
from memory.errors import TooLarge
from memory.jobs.job import cancel, requeue
from memory.jobs.lease import LeaseLost, claim
from pipelines.artifacts.store import read_artifact, save_artifact
from pipelines.models import Run


@pytest.fixture
def run(user):
    return Run.objects.create(user=user, crew="sales-analysis")


def stored_keys():
    return [stored.key for stored in storage.walk("artifacts/")]


def test_new_content_under_one_name_replaces_the_old_file(run):
    save_artifact(run=run, name="main.py", content=b"one")

    second = save_artifact(run=run, name="main.py", content=b"two")

    assert list(run.artifacts.all()) == [second]
    assert stored_keys() == [second.key]
    assert read_artifact(second) == b"two"


def test_a_worker_that_lost_its_lease_cannot_touch_its_successors_file(run):
    stale = claim(Run.objects.get())
    cancel(run)
    requeue(run)
    kept = save_artifact(run=run, name="a.txt", content=b"new", lease=claim(Run.objects.get()))

    with pytest.raises(LeaseLost):
        save_artifact(run=run, name="a.txt", content=b"stale", lease=stale)

    assert run.artifacts.get().key == kept.key
    assert read_artifact(kept) == b"new"


def test_a_run_that_was_cancelled_during_a_write_leaves_no_file(run):
    lease = claim(run)
    cancel(run)

    with pytest.raises(LeaseLost):
        save_artifact(run=run, name="a.txt", content=b"late", lease=lease)

    assert stored_keys() == []


def test_an_oversized_file_is_refused_with_the_limit(run, settings):
    settings.CREWKEEP_MAX_ARTIFACT_MB = 1

    with pytest.raises(TooLarge, match="CREWKEEP_MAX_ARTIFACT_MB allows 1 MB"):
        save_artifact(run=run, name="a.txt", content=bytes(2**20 + 1))


def test_a_damaged_file_is_not_served(run):
    artifact = save_artifact(run=run, name="a.txt", content=b"right")
    storage.write(artifact.key, b"wrong")

    with pytest.raises(storage.StorageError, match="damaged"):
        read_artifact(artifact)


def test_the_command_lists_fetches_and_deletes_a_users_files(run, command, tmp_path):
    first, second = (save_artifact(run=run, name=name, content=name.encode()) for name in ("a.txt", "季度/报告.md"))

    assert [file["key"] for file in command("artifacts", "--user", "alice")] == [second.key, first.key]
    assert "a.txt" in command("artifacts", "list", run.pk, "--user", "alice", json=False)
    command("artifacts", "get", second.pk, "--user", "alice", "--output", tmp_path)
    assert (tmp_path / "报告.md").read_text(encoding="utf-8") == "季度/报告.md"
    with pytest.raises(CommandError, match="exists already"):
        command("artifacts", "get", second.key, "--user", "alice", "--output", tmp_path)
    command("artifacts", "delete", "a.txt", "--user", "alice")
    assert stored_keys() == [second.key]


def test_another_user_finds_the_file_by_neither_id_nor_key_nor_name(run, command, other_user):
    artifact = save_artifact(run=run, name="a.txt", content=b"private")

    assert command("artifacts", "--user", "bob") == []
    for reference in (artifact.pk, artifact.key, artifact.name):
        with pytest.raises(CommandError, match="bob has no file"):
            command("artifacts", "get", reference, "--user", "bob")
