"""Erasure and deletion on a bucket that keeps old versions."""

import pytest
from django.contrib.auth.models import User

from archive.archiving import archive
from archive.erasure.jobs import erase_user
from memory import storage
from memory.users import owner_of
from pipelines.artifacts.store import save_artifact
from pipelines.models import Run
from tests.support.archives import say, stored_keys

pytestmark = pytest.mark.django_db(transaction=True)


class VersionedBucket:
    def __init__(self, client, name):
        self.client, self.name = client, name
        client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})

    def keys(self, containing=""):
        """One for each version and delete marker."""
        listing = self.client.list_object_versions(Bucket=self.name)
        entries = listing.get("Versions", []) + listing.get("DeleteMarkers", [])
        return sorted(entry["Key"] for entry in entries if containing in entry["Key"])

    def hide(self, key):
        """Delete as any S3 client does, which keeps the versions."""
        self.client.delete_object(Bucket=self.name, Key=key)


@pytest.fixture
def bucket(with_s3, settings):
    return VersionedBucket(with_s3.client(), settings.CREWKEEP_S3_BUCKET)


def store_files(user, bucket):
    """A report and an archive object that are there, and one of each that was deleted before."""
    run = Run.objects.create(user=user, crew="c", status="failed")
    say(user, "An early remark.")
    archive()
    segment = user.segments.get()
    earlier = segment.key.replace("/2024/", "/2023/")
    storage.write(earlier, b"an archive object that was rewritten")
    bucket.hide(earlier)
    draft = save_artifact(run=run, name="draft.md", content=b"a draft")
    bucket.hide(draft.key)
    draft.delete()
    save_artifact(run=run, name="report.md", content=b"a report")


def test_deleting_an_object_deletes_its_versions_and_leaves_no_marker(bucket):
    for key in ("reports/a.md", "reports/a.md", "reports/a.md.bak", "reports/a.md.bak"):
        storage.write(key, b"text")

    storage.delete("reports/a.md")

    assert bucket.keys() == ["reports/a.md.bak"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["alice", "renamed"])
def test_erasure_reaches_versions_of_objects_deleted_before_and_nobody_else_s(bucket, user, other_user, name):
    store_files(other_user, bucket)
    store_files(user, bucket)
    storage.write("backups/rotated", b"everybody's rows")
    bucket.hide("backups/rotated")
    storage.write("backups/kept", b"everybody's rows")
    kept = bucket.keys(owner_of("bob"))
    User.objects.filter(pk=user.pk).update(username=name)

    receipt = erase_user(name=name)

    assert bucket.keys(owner_of("alice")) == []
    assert bucket.keys("backups/") == ["backups/kept"]
    assert (bucket.keys(owner_of("bob")), len(kept)) == (kept, 6)
    assert (receipt.removed["old_versions"], receipt.remaining) == (3, ())


@pytest.mark.slow
@pytest.mark.parametrize("refused", ["?versions", "?versionId="], ids=["listing", "deleting"])
def test_the_receipt_says_when_versions_remain(faulty_s3, bucket, user, other_user, command, refused):
    for each in (user, other_user):
        store_files(each, bucket)
    faulty_s3.choose = lambda method, path: "fail" if refused in path else None

    assert "may remain in the bucket" in command("erase_user", "alice", "--yes")["remaining"][0]
    assert "may remain in the bucket" in command("erase_user", "bob", "--yes", json=False)

    assert bucket.keys(owner_of("alice"))
    assert stored_keys("artifacts/") == stored_keys("chat-archive/") == []


def test_a_bucket_without_versions_needs_no_permission_for_them(faulty_s3, user):
    faulty_s3.choose = lambda method, path: "fail" if "?version" in path else None

    assert erase_user(name="alice").remaining == ()
