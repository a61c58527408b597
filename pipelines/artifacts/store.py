"""Storing and finding the files that runs make.

A key holds its content's digest, so an object never changes. Repeating a write does nothing, and a worker that lost
its lease cannot overwrite its successor's file. A row is written only after its object.
"""

import hashlib
import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory import provenance, storage
from memory.errors import InvalidInput, NotFound, TooLarge
from memory.jobs.job import UNFINISHED
from memory.jobs.lease import Lease, LeaseLost
from memory.knowledge.parsing import parse
from memory.text import decode, storable
from memory.users import owner_of
from pipelines.artifacts.models import MAX_KEY_LENGTH, Artifact
from pipelines.llm.replies import without_fence
from pipelines.models import Run

TEXT_TYPES = {
    ".csv": "text/csv; charset=utf-8",
    ".json": "application/json",
    ".jsonl": "application/x-ndjson",
    ".md": "text/markdown; charset=utf-8",
    ".tsv": "text/tab-separated-values; charset=utf-8",
    ".txt": "text/plain; charset=utf-8",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}
# HTML and SVG are left out on purpose: a browser that opened one from the bucket would run its scripts.
CONTENT_TYPES = TEXT_TYPES | {".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document"}

DEFAULT_STEM = "output"
MAX_FOLDERS = 3
# In UTF-8. File systems allow 255 bytes in a name, and S3 allows 1,024 in a key.
MAX_PART_BYTES = 120
EXTENSION = re.compile(r"\.(?:[a-z][a-z0-9]{0,7})$", re.IGNORECASE | re.ASCII)
BUCKET_ADDRESS = re.compile(r"^\s*[a-z][a-z0-9]*://[^/]*/", re.IGNORECASE)
WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


# What models send when they mean to fill the file in later, or copy the tool's schema.
PLACEHOLDER = re.compile(
    r"""
      [\W_]*
    | \W* (?: todo | tbd | n/a | none | null | undefined | string | text | data | placeholder
            | (?:file\s)?contents? | 内容 | 占位符? | 待补充 | 待定 | 略 ) \W*
    | (?: todo: | lorem\sipsum | (?:在此|此处)(?:填|插入|输入) ) .*
    | \W* (?:\w+\s){0,5} (?: contents? | data | json | text | report | results? | output ) \s (?:goes\s)? here \W*
    | <[^<>]*> | \$?\{+ [\w\s.-]* \}+ | \[ \s* [^\W\d] [^\[\]",]* \]
    """,
    re.IGNORECASE | re.VERBOSE,
)
MAX_PLACEHOLDER_LENGTH = 200
# The start of a cell that a spreadsheet would run, under any separator that it may assume. A number is left alone.
FORMULA = re.compile(r"""((?:^|[,;\t\r\n]) ?"?)(?=[=@]|[-+](?![\d.]*%?"?(?:$|[,;\t\r\n])))""")


FOLDERS: dict[str, str] = {Artifact.Kind.REPORT: "reports/%Y/%m", Artifact.Kind.FILE: "artifacts/%Y/%m/%d"}


class DamagedFile(storage.StorageError):
    pass


@dataclass(frozen=True)
class FileDraft:
    name: str
    content: bytes


def save_artifact(
    *,
    run: Run,
    name: str,
    content: bytes,
    kind: str = Artifact.Kind.FILE,
    path: str = "",
    lease: Lease[Run] | None = None,
) -> Artifact:
    """Store the file, in place of one that this run stored under the same name. Call it outside a transaction."""
    limit = settings.CREWKEEP_MAX_ARTIFACT_MB
    if len(content) > limit * 2**20:
        raise TooLarge(f"The file has {len(content):,} bytes, and CREWKEEP_MAX_ARTIFACT_MB allows {limit} MB.")
    name, sha256 = clean_name(name), hashlib.sha256(content).hexdigest()
    if same := run.artifacts.filter(name=name, path=path, sha256=sha256, is_withheld=False).first():
        return same
    key = f"{run_prefix(run, kind)}{owner_of(run.user.username)}/{sha256[:12]}/{name}"
    fields = {"kind": kind, "key": key, "content_type": content_type(name), "size": len(content), "sha256": sha256}
    storage.write(key, content, content_type=content_type(name))
    try:
        with lease.guard() if lease else transaction.atomic():
            replaced = run.artifacts.filter(name=name).exclude(key=key).first()
            artifact, _ = run.artifacts.update_or_create(
                name=name,
                defaults=fields
                | {"path": path, "user_id": run.user_id, "is_withheld": False, "created_at": timezone.now()},
            )
    except LeaseLost:
        # The run may have been cancelled or erased during the write. A run that goes on may want this very object.
        if not run.row().filter(Q(status__in=UNFINISHED) | Q(artifacts__key=key)).exists():
            _discard(key)
        raise
    if replaced:
        _discard(replaced.key)
    return artifact


def drop_artifact(artifact: Artifact, *, lease: Lease[Run]) -> None:
    """For a file that the run which wrote it has deleted again."""
    with lease.guard():
        artifact.delete()
    _discard(artifact.key)


def list_artifacts(*, user: User, containing: str = "") -> QuerySet[Artifact]:
    """Newest first. The text is looked for in the key, so it may be part of a name, `reports/` or a run's id."""
    text = storable(containing).strip()[:MAX_KEY_LENGTH]
    files = user.artifacts.filter(key__icontains=text).order_by("-created_at", "-pk")
    # Whatever a run reads can reach a model.
    return files.filter(is_withheld=False) if provenance.author() else files


def find_artifact(*, user: User, reference: int | str) -> Artifact:
    """The user's file with this id or key, or their newest one of this name."""
    text = storable(str(reference)).strip()
    is_id = text.isdecimal() and len(text) < 19
    match = Q(pk=int(text)) if is_id else Q(key=text) | Q(name=clean_name(text))
    if artifact := list_artifacts(user=user).filter(match).first():
        return artifact
    raise NotFound(f"{user.username} has no file {text[:200]!r}. List the files to see their names.")


def read_artifact(artifact: Artifact) -> bytes:
    content = storage.read(artifact.key)
    if hashlib.sha256(content).hexdigest() != artifact.sha256:
        raise DamagedFile(f"{artifact.key} is damaged: it is not the file that was stored.")
    provenance.seen(artifact.sources)
    return content


def read_text(artifact: Artifact) -> str:
    content = read_artifact(artifact)
    if artifact.name.endswith(".docx"):
        return "\n\n".join(clause.text for clause in parse(content, artifact.filename)[0].clauses)
    return decode(content)


def run_prefix(run: Run, kind: str) -> str:
    """Where the run's files of this kind go. It is dated by the run, in UTC, so every attempt agrees on it."""
    return f"{run.created_at:{FOLDERS[kind]}}/{run.pk}/"


def check_draft(*, name: str, content: str) -> FileDraft:
    """A model may store only text of a known type, with something real in it.

    Each refusal is worded for the model, which may then try again.
    """
    content = without_fence(storable(content))
    text = content.strip()
    if not text or (len(text) <= MAX_PLACEHOLDER_LENGTH and PLACEHOLDER.fullmatch(text)):
        raise InvalidInput("Nothing was stored: the content is empty or a placeholder. Send the complete real content.")
    name = clean_name(name, default_extension=_likely_extension(text))
    extension = PurePosixPath(name).suffix
    if extension not in TEXT_TYPES:
        raise InvalidInput(f"Nothing was stored: {extension} files are not allowed. Use {', '.join(TEXT_TYPES)}.")
    fault = _json_fault(text) if extension == ".json" else ""
    if fault:
        raise InvalidInput(f"Nothing was stored: the content is not valid JSON ({fault}).")
    if extension in {".csv", ".tsv"}:
        content = FORMULA.sub(r"\1'", content)
    return FileDraft(name, content.encode())


def clean_name(name: str, *, default_extension: str = ".txt") -> str:
    """A relative path that is safe as the end of a storage key, whoever wrote the name and in whatever script.

    It always has a name and an extension, and cleaning it again changes nothing.
    """
    path = BUCKET_ADDRESS.sub("", unicodedata.normalize("NFC", name).replace("\\", "/"))
    *folders, file = path.split("/")
    file = file.strip().rstrip(".")
    extension = EXTENSION.search(file)
    stem = _clean_part(file[: extension.start()] if extension else file) or DEFAULT_STEM
    # Without dots, a folder can neither climb out nor share its name with a file.
    folders = [_clean_part(folder.replace(".", "-")) for folder in folders]
    folders = [folder for folder in folders if folder]
    return "/".join([*folders[-MAX_FOLDERS:], stem + (extension[0].lower() if extension else default_extension)])


def content_type(name: str) -> str:
    return CONTENT_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")


def _clean_part(part: str) -> str:
    # Thai vowels and tones are marks, which `\w` would drop.
    kept = "".join(char if char in "._" or unicodedata.category(char)[0] in "LMN" else "-" for char in part)
    kept = re.sub(r"[-.]{2,}", "-", kept).strip("-.")
    kept = kept.encode()[:MAX_PART_BYTES].decode(errors="ignore").rstrip("-.")
    return _clean_part(f"_{kept}") if WINDOWS_DEVICE.match(kept) else kept


def _likely_extension(text: str) -> str:
    if text.startswith(("{", "[")) and not _json_fault(text):
        return ".json"
    return ".md" if text.startswith("#") else ".txt"


def _json_fault(text: str) -> str:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""


def _discard(key: str) -> None:
    # No row points to it, so an object left behind costs only its space.
    with suppress(storage.StorageError):
        storage.delete(key)
