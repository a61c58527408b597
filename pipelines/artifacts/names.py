"""File names that are safe as the end of a storage key, whoever wrote them."""

import re
import unicodedata
from pathlib import PurePosixPath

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


def clean_name(name: str, *, default_extension: str = ".txt") -> str:
    """A relative path with a name and an extension, in any script. Cleaning it again changes nothing."""
    path = BUCKET_ADDRESS.sub("", unicodedata.normalize("NFC", name).replace("\\", "/"))
    *folders, file = path.split("/")
    file = file.strip().rstrip(".")
    extension = EXTENSION.search(file)
    stem = _clean_part(file[: extension.start()] if extension else file) or DEFAULT_STEM
    # Without dots, a folder can neither climb out nor share its name with a file.
    folders = [part for folder in folders if (part := _clean_part(folder.replace(".", "-")))]
    return "/".join([*folders[-MAX_FOLDERS:], stem + (extension[0].lower() if extension else default_extension)])


def content_type(name: str) -> str:
    return CONTENT_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")


def _clean_part(part: str) -> str:
    # Thai vowels and tones are marks, which `\w` would drop.
    kept = "".join(char if char in "._" or unicodedata.category(char)[0] in "LMN" else "-" for char in part)
    kept = re.sub(r"[-.]{2,}", "-", kept).strip("-.")
    kept = kept.encode()[:MAX_PART_BYTES].decode(errors="ignore").rstrip("-.")
    return _clean_part(f"_{kept}") if WINDOWS_DEVICE.match(kept) else kept
