import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory import storage
from memory.errors import NotFound
from memory.storage import StorageError
from tests.support.processes import free_port


@pytest.fixture(params=["folder", "bucket"])
def any_storage(request):
    if request.param == "bucket":
        request.getfixturevalue("with_s3")


def change(settings, **values):
    for name, value in values.items():
        setattr(settings, name, value)
    settings.STORAGES = dict(settings.STORAGES)


def test_a_file_is_written_replaced_listed_and_deleted(any_storage):
    key = "reports/2026/年假 100%.md"
    storage.write(key, b"first")
    storage.write(key, b"second")
    storage.write("reports-old/other.md", b"other")

    assert storage.read(key) == b"second"
    assert [(item.key, item.size) for item in storage.walk("reports/")] == [(key, 6)]
    assert storage.exists(key)
    assert not storage.exists("reports/2026/年假")

    storage.delete(key)
    storage.delete(key)
    assert not storage.exists(key)
    with pytest.raises(NotFound, match="no file"):
        storage.read(key)


def test_a_large_file_comes_back_whole_and_stays_open(any_storage):
    file = io.BytesIO(os.urandom(9 * 1024 * 1024))

    storage.write("backups/large", file)

    assert storage.read("backups/large") == file.getvalue()


def test_a_write_that_fails_leaves_the_old_file_and_no_draft():
    class FullDisk(io.BytesIO):
        def read(self, *_):
            raise OSError(28, "No space left on device")

    storage.write("a.txt", b"old")
    with pytest.raises(StorageError, match="No space left"):
        storage.write("a.txt", FullDisk())

    assert storage.read("a.txt") == b"old"
    assert [item.key for item in storage.walk("")] == ["a.txt"]


def test_a_folder_goes_with_its_last_file(settings):
    for key in ("artifacts/run/kept.txt", "artifacts/run/ann/2026/pay.txt"):
        storage.write(key, b"text")

    storage.delete(key)

    assert sorted(path.name for path in (settings.MEDIA_ROOT / "artifacts").rglob("*")) == ["kept.txt", "run"]


def test_writers_that_keep_emptying_one_folder_do_not_fail_each_other():
    def churn(number):
        key = f"reports/2026/03/{number}"
        storage.write(key, b"text")
        listed = key in {item.key for item in storage.walk("reports/")}
        storage.delete(key)
        return listed

    with ThreadPoolExecutor(3) as writers:
        assert all(writers.map(churn, range(150)))


def test_a_missing_bucket_is_not_taken_for_a_missing_file(with_s3, settings):
    change(settings, CREWKEEP_S3_BUCKET="never-made")

    for action in (storage.read, storage.exists):
        with pytest.raises(StorageError, match="NoSuchBucket"):
            action("a.txt")


def test_a_bucket_is_created_once(with_s3, settings):
    change(settings, CREWKEEP_S3_BUCKET=f"{settings.CREWKEEP_S3_BUCKET}-new")

    assert [storage.backend().create(), storage.backend().create()] == [True, False]


def test_a_wrong_secret_is_explained(with_s3, settings, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    change(settings)

    with pytest.raises(StorageError, match="Check AWS_SECRET_ACCESS_KEY"):
        storage.write("a.txt", b"text")


def test_a_server_that_is_down_is_explained(with_s3, settings):
    change(settings, CREWKEEP_S3_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}")

    with pytest.raises(StorageError, match="cannot be reached"):
        storage.write("a.txt", b"text")


def test_a_server_that_hangs_times_out(with_s3, settings):
    change(settings, CREWKEEP_S3_TIMEOUT_SECONDS=0.2)
    with_s3.freeze()

    with pytest.raises(StorageError, match="timed out"):
        storage.read("a.txt")
