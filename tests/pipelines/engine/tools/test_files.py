import json

import pytest

from memory import storage
from memory.jobs import wait_for
from memory.jobs.job import requeue
from pipelines.artifacts.store import save_artifact
from pipelines.assistant.rendering import Paragraph, ParagraphStyle, to_word
from pipelines.models import Run
from tests.support.chat_server import ToolCall

WRITE = ToolCall("write_file", {"name": "sales.json", "content": '{"total": 3}'})


@pytest.fixture
def bucket(with_s3, settings):
    return {"Bucket": settings.CREWKEEP_S3_BUCKET}


def change_s3(settings, **values):
    for name, value in values.items():
        setattr(settings, f"CREWKEEP_S3_{name}", value)
    settings.STORAGES = dict(settings.STORAGES)


def test_a_file_stays_under_the_runs_prefix_with_its_name_and_type(use_tools, with_s3, bucket):
    arguments = {"name": "s3://other/../../ยอดขาย 销售", "content": {"总额": 3}, "bucket": "other"}

    run, [result] = use_tools(ToolCall("write_file", arguments))

    [stored] = storage.walk("")
    assert stored.key.startswith(f"artifacts/{run.created_at:%Y/%m/%d}/{run.pk}/")
    assert stored.key.endswith("/ยอดขาย-销售.json")
    assert result == f"Stored {stored.size} bytes under the key {stored.key}"
    fetched = with_s3.client().get_object(**bucket, Key=stored.key)
    assert (fetched["ContentType"], json.load(fetched["Body"])) == ("application/json", {"总额": 3})


def test_the_same_call_writes_once(use_tools, with_s3, bucket):
    with_s3.client().put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})

    run, results = use_tools(WRITE, WRITE)

    assert results[0] == results[1]
    assert len(with_s3.client().list_object_versions(**bucket)["Versions"]) == run.artifacts.count() == 1


def test_a_large_file_is_uploaded_in_parts_and_encrypted(with_s3, bucket, settings, user):
    change_s3(settings, ENCRYPTION="AES256")

    artifact = save_artifact(run=Run.objects.create(user=user), name="big.csv", content=b"1,2\n" * 2_500_000)

    head = with_s3.client().head_object(**bucket, Key=artifact.key)
    assert (head["ETag"].strip('"').rpartition("-")[2], head["ServerSideEncryption"]) == ("2", "AES256")
    assert storage.read(artifact.key) == b"1,2\n" * 2_500_000


def test_the_model_is_told_of_a_placeholder_and_may_try_again(use_tools):
    run, [refusal, success] = use_tools(ToolCall("write_file", {"name": None, "content": "<data>"}), WRITE)

    assert "Nothing was stored" in refusal
    assert success.startswith("Stored")
    assert list(run.calls.filter(kind="tool").order_by("id").values_list("outcome", flat=True)) == ["failed", "ok"]


@pytest.mark.slow
def test_a_denied_write_fails_the_run_and_a_retry_makes_it(use_tools, with_s3, bucket):
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:PutObject"}
    denial["Resource"] = f"arn:aws:s3:::{bucket['Bucket']}/*"
    with_s3.client().put_bucket_policy(**bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [denial]}))

    run, _ = use_tools(WRITE)

    assert (run.status, run.output, run.artifacts.count()) == ("failed", "", 0)
    assert "AccessDenied: the credentials lack this permission" in run.error
    with_s3.client().delete_bucket_policy(**bucket)
    requeue(run)
    assert wait_for(run).status == "succeeded"
    assert storage.read(run.artifacts.get().key) == b'{"total": 3}'


def test_a_bad_signature_fails_the_run(use_tools, with_s3, settings, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    change_s3(settings)

    assert "SignatureDoesNotMatch: the signature was refused" in use_tools(WRITE)[0].error


@pytest.mark.slow
def test_a_server_that_hangs_fails_the_run(use_tools, with_s3, settings):
    change_s3(settings, TIMEOUT_SECONDS=0.2)
    with_s3.freeze()

    assert "the request timed out" in use_tools(WRITE)[0].error


@pytest.mark.slow
def test_a_missing_bucket_fails_the_run(use_tools, with_s3, settings):
    use_tools(WRITE)
    change_s3(settings, BUCKET="never-made")

    # A read, because SeaweedFS makes the bucket that its administrator writes to.
    run, _ = use_tools(ToolCall("read_file", {"name": "sales.json"}))

    assert "NoSuchBucket: the bucket does not exist" in run.error


def test_files_of_earlier_runs_are_listed_and_read_but_only_the_users_own(use_tools, user, other_user):
    mine, theirs = (Run.objects.create(user=owner) for owner in (user, other_user))
    save_artifact(run=mine, name="long.txt", content=b"a" * 8000 + b"the end")
    save_artifact(
        run=mine, name="memo.docx", content=to_word([Paragraph(ParagraphStyle.BODY, "Sales rose by a tenth.")])
    )
    private = save_artifact(run=theirs, name="private.txt", content=b"4417")

    _, [listing, start, end, word, refusal] = use_tools(
        ToolCall("list_files", {"containing": None}),
        ToolCall("read_file", {"name": "long.txt"}),
        ToolCall("read_file", {"name": "long.txt", "offset": 8000}),
        ToolCall("read_file", {"name": "memo.docx"}),
        ToolCall("read_file", {"name": private.key}),
    )

    assert [line.split()[0].rpartition("/")[2] for line in listing.splitlines()] == ["memo.docx", "long.txt"]
    assert start.endswith("Read on with offset 8000.]")
    assert (end, word) == ("the end", "Sales rose by a tenth.")
    assert "alice has no file" in refusal


def test_a_listing_shows_a_file_written_since_the_last_one(use_tools):
    _, [before, _, after] = use_tools(ToolCall("list_files"), WRITE, ToolCall("list_files"))

    assert before == "This user has no such file."
    assert "sales.json" in after
