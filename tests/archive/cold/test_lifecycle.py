import pytest
from django.core.management import CommandError

from memory import storage

THEIRS = {"ID": "their-logs", "Status": "Enabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 7}}


def put_their_rule():
    bucket = storage.backend()
    bucket.client.put_bucket_lifecycle_configuration(
        Bucket=bucket.bucket_name, LifecycleConfiguration={"Rules": [THEIRS]}
    )


def rules():
    bucket = storage.backend()
    return bucket.client.get_bucket_lifecycle_configuration(Bucket=bucket.bucket_name)["Rules"]


@pytest.fixture
def with_transitions(faulty_s3):
    """SeaweedFS takes no transitions, so the proxy keeps the rules in its place."""
    kept = []

    def put(body):
        kept.append(body)
        return 200, b""

    faulty_s3.choose = lambda method, path: (
        (put if method == "PUT" else (200, kept[-1])) if "?lifecycle" in path else None
    )


def test_the_rules_are_added_on_request_once_and_the_bucket_s_own_stay(command, with_transitions):
    put_their_rule()

    assert not command("lifecycle")["applied"]
    assert rules() == [THEIRS]
    command("lifecycle", "--apply", "--reports-days", 45)
    result = command("lifecycle", "--apply")

    assert (result["applied"], result["other_rules"]) == (True, ["their-logs"])
    theirs, *ours = rules()
    assert theirs == THEIRS
    assert [(rule["Filter"]["Prefix"], rule["Transitions"]) for rule in ours] == [
        ("policy-source/", [{"Days": 30, "StorageClass": "STANDARD_IA"}]),
        ("reports/", [{"Days": 90, "StorageClass": "STANDARD_IA"}]),
    ]


def test_a_server_without_transitions_is_named_as_such_and_keeps_its_rules(command, with_s3):
    put_their_rule()

    with pytest.raises(CommandError, match="does not take lifecycle rules"):
        command("lifecycle", "--apply")

    assert [rule["ID"] for rule in rules()] == ["their-logs"]


def test_a_server_that_accepts_the_rules_and_drops_them_is_not_believed(command, faulty_s3):
    faulty_s3.choose = lambda method, path: (200, b"") if method == "PUT" else None

    with pytest.raises(CommandError, match="did not keep"):
        command("lifecycle", "--apply")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "kept in a folder"),
        (["--storage-class", "glacier"], "opened at once"),
        (["--reports-days", 0], "between 1"),
    ],
)
def test_rules_that_cannot_work_are_refused(command, arguments, message):
    with pytest.raises(CommandError, match=message):
        command("lifecycle", "--apply", *arguments)
