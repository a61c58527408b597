"""Lifecycle rules for the bucket. S3 replaces all of a bucket's rules at once, so the others are sent back too."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from memory import storage
from memory.errors import InvalidInput, Unavailable
from memory.knowledge import originals
from memory.storage.bucket import Bucket, cause

OURS = "crewkeep-"
# How servers say that they know no lifecycle rules, or no transition to that class.
UNSUPPORTED = {"NotImplemented", "MethodNotAllowed", "MalformedXML", "InvalidStorageClass", "InvalidRequest", "501"}
# An object in one of these must be thawed before it can be read, which Crewkeep does not do.
FROZEN_CLASSES = {"GLACIER", "DEEP_ARCHIVE", "ARCHIVE", "COLDARCHIVE", "DEEPCOLDARCHIVE"}
MAX_DAYS = 36_500

Rule = dict[str, Any]


@dataclass(frozen=True)
class Transition:
    id: str
    prefix: str
    days: int
    storage_class: str

    @property
    def rule(self) -> Rule:
        return {
            "ID": self.id,
            "Status": "Enabled",
            "Filter": {"Prefix": self.prefix},
            "Transitions": [{"Days": self.days, "StorageClass": self.storage_class}],
        }


@dataclass(frozen=True)
class Lifecycle:
    rules: tuple[Transition, ...]
    # Whether the bucket has these rules now.
    applied: bool
    other_rules: tuple[str, ...]


def transitions(*, originals_days: int, reports_days: int, storage_class: str) -> tuple[Transition, ...]:
    if not (0 < originals_days <= MAX_DAYS and 0 < reports_days <= MAX_DAYS):
        raise InvalidInput(f"An age must be between 1 and {MAX_DAYS:,} days.")
    if storage_class.upper() in FROZEN_CLASSES:
        raise InvalidInput(f"Files in {storage_class} cannot be opened at once. Choose a class such as STANDARD_IA.")
    return (
        Transition(f"{OURS}originals", originals.PREFIX, originals_days, storage_class),
        Transition(f"{OURS}reports", "reports/", reports_days, storage_class),
    )


def describe_lifecycle(*, wanted: tuple[Transition, ...]) -> Lifecycle:
    rules = _read(_bucket())["Rules"]
    present = {rule.get("ID"): (rule.get("Status"), rule.get("Transitions")) for rule in rules}
    applied = all(present.get(each.id) == ("Enabled", each.rule["Transitions"]) for each in wanted)
    return Lifecycle(wanted, applied, tuple(rule.get("ID", "") for rule in _others(rules, wanted)))


def apply_lifecycle(*, wanted: tuple[Transition, ...]) -> Lifecycle:
    bucket = _bucket()
    before = _read(bucket)
    _write(bucket, before | {"Rules": [*_others(before["Rules"], wanted), *(each.rule for each in wanted)]})
    after = describe_lifecycle(wanted=wanted)
    if not after.applied:
        raise Unavailable("This S3 server accepted the lifecycle rules but did not keep them. Crewkeep works without.")
    return after


def _others(rules: list[Rule], wanted: tuple[Transition, ...]) -> list[Rule]:
    return [rule for rule in rules if rule.get("ID") not in {each.id for each in wanted}]


def _bucket() -> Bucket:
    bucket = storage.backend()
    if not isinstance(bucket, Bucket):
        raise InvalidInput("Files are kept in a folder, which has no lifecycle rules. They need CREWKEEP_S3_BUCKET.")
    return bucket


def _read(bucket: Bucket) -> dict[str, Any]:
    with bucket.explained("read", "the lifecycle rules"):
        try:
            reply: Any = bucket.client.get_bucket_lifecycle_configuration(Bucket=bucket.bucket_name)
        except ClientError as error:
            if _code(error) != "NoSuchLifecycleConfiguration":
                _refuse_if_unsupported(error)
                raise
            reply = {}
    return {"Rules": []} | {name: value for name, value in reply.items() if name != "ResponseMetadata"}


def _write(bucket: Bucket, configuration: dict[str, Any]) -> None:
    options = dict(configuration)
    rules: Any = {"Rules": options.pop("Rules")}
    event = "before-sign.s3.PutBucketLifecycleConfiguration"
    bucket.client.meta.events.register(event, _add_md5, unique_id=event)
    with bucket.explained("write", "the lifecycle rules"):
        try:
            bucket.client.put_bucket_lifecycle_configuration(
                Bucket=bucket.bucket_name, LifecycleConfiguration=rules, **options
            )
        except ClientError as error:
            _refuse_if_unsupported(error)
            raise


def _add_md5(request: Any, **_: Any) -> None:
    """boto3 now sends a CRC in its place, and servers other than AWS still demand this header."""
    del request.headers["Content-MD5"]
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _refuse_if_unsupported(error: ClientError) -> None:
    if _code(error) not in UNSUPPORTED:
        return
    raise Unavailable(
        f"This S3 server does not take lifecycle rules that change the storage class ({cause(error)}). "
        "The bucket's rules are unchanged, and Crewkeep works without them. "
        "If the server has a remote tier, name it with --storage-class."
    ) from error
