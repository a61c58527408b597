"""Storage in an S3 bucket."""

import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from django.conf import settings
from storages.backends.s3 import S3Storage
from storages.utils import ReadBytesWrapper

from memory.errors import NotFound
from memory.storage.backend import StorageDown, StorageError, StoredObject, Versions

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# Larger files are uploaded in parts, and downloaded to disk.
PART_BYTES = 8 * 1024 * 1024
# Drafts and probes, which hold nothing personal in a bucket.
TEMPORARY = "tmp/"
# An object here asks docker/vacuum.sh to clear deleted bytes from SeaweedFS's disk. It deletes the object when done.
VACUUM_REQUESTS = "vacuum/"
VACUUM_SECONDS = 600

ADVICE = {
    "AccessDenied": "the credentials lack this permission. Check the bucket's policy",
    "NoSuchBucket": "the bucket does not exist. Check CREWKEEP_S3_BUCKET, or run `crewkeep init --create-bucket`",
    "SignatureDoesNotMatch": "the signature was refused. Check AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION",
    "InvalidAccessKeyId": "the access key is unknown. Check AWS_ACCESS_KEY_ID",
    "RequestTimeTooSkewed": "this machine's clock is wrong. Set it",
    # The reply to a HEAD request has no body, so its code is only the status.
    "403": "access was denied. Check the AWS_* credentials and the bucket's policy",
}

# A key, and the id of one of its versions.
Version = tuple[str, str]


class Bucket(S3Storage):
    def get_default_settings(self) -> dict[str, Any]:
        encryption = {
            "ServerSideEncryption": settings.CREWKEEP_S3_ENCRYPTION,
            "SSEKMSKeyId": settings.CREWKEEP_S3_KMS_KEY_ID,
        }
        addressing: Any = {"addressing_style": settings.CREWKEEP_S3_ADDRESSING_STYLE}
        return super().get_default_settings() | {
            "bucket_name": settings.CREWKEEP_S3_BUCKET,
            "endpoint_url": settings.CREWKEEP_S3_ENDPOINT_URL or None,
            "object_parameters": {name: value for name, value in encryption.items() if value},
            "transfer_config": TransferConfig(multipart_threshold=PART_BYTES, use_threads=False),
            "client_config": Config(
                signature_version="s3v4",
                s3=addressing,
                connect_timeout=min(5, settings.CREWKEEP_S3_TIMEOUT_SECONDS),
                read_timeout=settings.CREWKEEP_S3_TIMEOUT_SECONDS,
                retries={"mode": "standard", "total_max_attempts": 2},
                # Aliyun OSS and Tencent COS reject the checksum trailers that boto3 sends by default.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        }

    @cached_property
    def client(self) -> "S3Client":
        # A client is thread-safe. The storage's own connection is built anew for each thread, and tools get new ones.
        return self.connection.meta.client

    def put(self, key: str, file: IO[bytes], content_type: str) -> None:
        parameters = self.object_parameters | {"ContentType": content_type}
        # boto3 closes what it uploads, and the wrapper keeps the caller's file open.
        body = ReadBytesWrapper(file)
        self.client.upload_fileobj(body, self.bucket_name, key, ExtraArgs=parameters, Config=self.transfer_config)

    def fetch(self, key: str) -> IO[bytes]:
        try:
            body = self.client.get_object(Bucket=self.bucket_name, Key=key)["Body"]
        except self.client.exceptions.NoSuchKey:
            raise NotFound(f"Storage has no file {key}.") from None
        file = tempfile.SpooledTemporaryFile(PART_BYTES)  # noqa: SIM115
        file.writelines(body.iter_chunks(PART_BYTES))
        file.seek(0)
        return file

    def exists(self, name: str) -> bool:
        # A HEAD request cannot tell a missing object from a missing bucket.
        page = self.client.list_objects_v2(Bucket=self.bucket_name, Prefix=name, MaxKeys=1)
        return any(item["Key"] == name for item in page.get("Contents", []))

    def delete(self, name: str) -> None:
        if self._delete_or_hide(name):
            # A refusal must not stop the caller. Erasure tries again, and its receipt tells.
            self._delete_versions(name, lambda key: key == name)
        if settings.CREWKEEP_S3_VACUUM and not name.startswith(TEMPORARY):
            self._request_vacuum()

    def delete_versions(self, prefix: str, chosen: Callable[[str], bool]) -> Versions:
        versions = self._delete_versions(prefix, chosen)
        # Credentials that may not list versions cannot ask whether there are any, but the reply to a deletion tells.
        if versions.refused and not versions.deleted and not self._delete_or_hide(f"{TEMPORARY}versioning"):
            return Versions()
        return versions

    def reclaim(self) -> None:
        if not settings.CREWKEEP_S3_VACUUM:
            return
        request = self._request_vacuum()
        deadline = time.monotonic() + VACUUM_SECONDS
        while self.exists(request):
            if time.monotonic() > deadline:
                raise StorageError(
                    "SeaweedFS has not cleared deleted objects from its disk. Check that it has free space and that "
                    "docker/vacuum.sh runs beside it, as CREWKEEP_S3_VACUUM says. Then try again."
                )
            time.sleep(0.25)

    def walk(self, prefix: str) -> Iterator[StoredObject]:
        for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket_name, Prefix=prefix):
            for item in page.get("Contents", []):
                yield StoredObject(item["Key"], item["Size"], item["LastModified"])

    def create(self) -> bool:
        """Make the bucket, unless it is there already."""
        with self.explained("create", "the bucket"):
            try:
                self.client.list_objects_v2(Bucket=self.bucket_name, MaxKeys=1)
                return False
            except self.client.exceptions.NoSuchBucket:
                region = self.client.meta.region_name
                # AWS refuses to be told its default region.
                place: Any = {"CreateBucketConfiguration": {"LocationConstraint": region}}
                self.client.create_bucket(Bucket=self.bucket_name, **({} if region == "us-east-1" else place))
                return True

    def _delete_or_hide(self, key: str) -> bool:
        """Return whether the bucket keeps versions, and so has only hidden the object behind a marker."""
        return self.client.delete_object(Bucket=self.bucket_name, Key=key).get("DeleteMarker", False)

    def _delete_versions(self, prefix: str, chosen: Callable[[str], bool]) -> Versions:
        deleted = 0
        try:
            versions, markers = self._list_versions(prefix, chosen)
            for key, version in versions:
                self.client.delete_object(Bucket=self.bucket_name, Key=key, VersionId=version)
                deleted += 1
            # Last, because without its marker a version that is left would be the object again.
            for key, version in markers:
                self.client.delete_object(Bucket=self.bucket_name, Key=key, VersionId=version)
        except exceptions.ClientError as error:
            if is_outage(error):
                raise
            return Versions(deleted, refused=True)
        return Versions(deleted)

    def _list_versions(self, prefix: str, chosen: Callable[[str], bool]) -> tuple[list[Version], list[Version]]:
        """The versions that are not current, and the delete markers."""
        versions: list[Version] = []
        markers: list[Version] = []
        for page in self.client.get_paginator("list_object_versions").paginate(Bucket=self.bucket_name, Prefix=prefix):
            old = [item for item in page.get("Versions", []) if not item["IsLatest"]]
            versions += [(item["Key"], item["VersionId"]) for item in old if chosen(item["Key"])]
            markers += [
                (item["Key"], item["VersionId"]) for item in page.get("DeleteMarkers", []) if chosen(item["Key"])
            ]
        return versions, markers

    def _request_vacuum(self) -> str:
        key = f"{VACUUM_REQUESTS}{uuid.uuid4().hex}"
        self.client.put_object(Bucket=self.bucket_name, Key=key, **self.object_parameters)
        return key

    @contextmanager
    def explained(self, action: str, key: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.ClientError, exceptions.BotoCoreError, Boto3Error) as error:
            kind = StorageDown if is_outage(error) else StorageError
            raise kind(f"Cannot {action} {key} in S3 bucket {self.bucket_name}: {cause(error)}.") from error


def is_outage(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in {500, 502, 503, 504}
    return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)


def cause(error: Exception) -> str:
    match error:
        case exceptions.ClientError(response={"Error": {"Code": str(code)} as reply}):
            return f"{code}: {ADVICE.get(code) or reply.get('Message') or 'the server gave no reason'}".rstrip(".")
        case exceptions.ConnectTimeoutError() | exceptions.ReadTimeoutError():
            return "the request timed out. Check the server, or raise CREWKEEP_S3_TIMEOUT_SECONDS"
        case exceptions.ConnectionError() | exceptions.HTTPClientError():
            return "the server cannot be reached. Check CREWKEEP_S3_ENDPOINT_URL and that the server is running"
        case exceptions.NoCredentialsError() | exceptions.PartialCredentialsError():
            return "there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    return str(error).rstrip(".")
