"""Choose the reader for a file, and refuse what cannot be read."""

from dataclasses import replace
from pathlib import PurePath

from django.utils.module_loading import import_string

from memory.errors import InvalidInput
from memory.knowledge.prose import name_some, shorten
from memory.knowledge.readers.documents import ParsedDocument, RunningText
from memory.knowledge.readers.inline import UNREADABLE
from memory.knowledge.readers.limits import check_size

# Documents that an earlier number stored are read again. Raise it whenever the same file would give better clauses.
READERS_VERSION = 2

# Readers are named, not imported, so that a command which reads no file loads none of their libraries.
_READERS = {
    ".pdf": "pdf.read_pdf",
    ".docx": "word.read_word",
    ".odt": "opendocument.read_opendocument",
    ".pptx": "powerpoint.read_powerpoint",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html.read_html"),
    **dict.fromkeys((".md", ".markdown"), "markdown.read_markdown"),
    ".txt": "text.read_text",
    **dict.fromkeys((".xlsx", ".xlsm"), "excel.read_excel"),
    ".xls": "excel_97.read_excel_97",
    **dict.fromkeys((".csv", ".tsv"), "delimited.read_delimited"),
    ".jsonl": "jsonl.read_jsonl",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"), "pictures.read_picture"),
}
_SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".wps": ".docx", ".ods": ".xlsx", ".ppt": ".pptx", ".odp": ".pptx"}

SUFFIXES = frozenset(_READERS)


def check_file(filename: str, size: int) -> None:
    """Refuse a file by its name and size alone, so that a caller need not load it first."""
    suffix = PurePath(filename).suffix.lower()
    if suffix in _SAVE_AS:
        raise InvalidInput(f"A {suffix} file cannot be read. Open it and save it as {_SAVE_AS[suffix]}.")
    if suffix not in SUFFIXES:
        kind = f"The file type {suffix}" if suffix else "A file with no extension"
        raise InvalidInput(f"{kind} is not supported. Use one of {', '.join(_READERS)}.")
    if not size:
        raise InvalidInput("The file is empty.")
    check_size(size)


def parse(data: bytes, filename: str) -> list[ParsedDocument]:
    """The file's documents, each with at least one clause. Only JSON Lines can hold more than one document."""
    from memory.knowledge.clauses.splitter import split

    check_file(filename, 0 if data.isspace() else len(data))
    read = import_string(f"memory.knowledge.readers.{_READERS[PurePath(filename).suffix.lower()]}")
    content: RunningText | list[ParsedDocument] = read(data)
    documents = [split(content)] if isinstance(content, RunningText) else content
    if not any(document.clauses for document in documents):
        raise InvalidInput(
            " ".join(["The file is empty: it has no text.", *(documents[0].warnings if documents else ())])
        )
    return list(map(_with_gaps_named, documents))


def _with_gaps_named(document: ParsedDocument) -> ParsedDocument:
    labels = [shorten(clause.label, 40) for clause in document.clauses if UNREADABLE in clause.text]
    warning = f"A character could not be read, and stands as {UNREADABLE}, in: {name_some(labels)}."
    return replace(document, warnings=(*document.warnings, warning)) if labels else document
