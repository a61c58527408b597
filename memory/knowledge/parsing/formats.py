"""Choose the reader for a file, and refuse what cannot be read."""

from pathlib import PurePath

from django.utils.module_loading import import_string

from memory.errors import InvalidInput
from memory.knowledge.parsing.documents import ParsedDocument
from memory.knowledge.parsing.limits import check_size

# Readers are named, not imported, so that a command which reads no file loads none of their libraries.
_READERS = {
    ".pdf": "pdf.read_pdf",
    ".docx": "word.read_word",
    ".html": "html.read_html",
    ".htm": "html.read_html",
    ".xhtml": "html.read_html",
    ".md": "markdown.read_markdown",
    ".markdown": "markdown.read_markdown",
    ".txt": "text.read_text",
    ".xlsx": "excel.read_excel",
    ".xlsm": "excel.read_excel",
    ".csv": "delimited.read_delimited",
    ".tsv": "delimited.read_delimited",
    ".jsonl": "jsonl.read_jsonl",
}
_SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".wps": ".docx", ".xls": ".xlsx", ".ods": ".xlsx"}
_IMAGES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}

SUFFIXES = frozenset(_READERS)


def check_file(filename: str, size: int) -> None:
    """Refuse a file by its name and size alone, so that a caller need not load it first."""
    suffix = PurePath(filename).suffix.lower()
    if suffix in _SAVE_AS:
        raise InvalidInput(f"A {suffix} file cannot be read. Open it and save it as {_SAVE_AS[suffix]}.")
    if suffix in _IMAGES:
        raise InvalidInput("The file is an image, so OCR is needed. Run it through an OCR program and load the result.")
    if suffix not in SUFFIXES:
        kind = f"The file type {suffix}" if suffix else "A file with no extension"
        raise InvalidInput(f"{kind} is not supported. Use one of {', '.join(_READERS)}.")
    if not size:
        raise InvalidInput("The file is empty.")
    check_size(size)


def parse(data: bytes, filename: str) -> list[ParsedDocument]:
    """The file's documents, each with at least one clause. Only JSON Lines can hold more than one document."""
    check_file(filename, 0 if data.isspace() else len(data))
    read = import_string(f"{__package__}.readers.{_READERS[PurePath(filename).suffix.lower()]}")
    documents: list[ParsedDocument] = read(data)
    if not any(document.clauses for document in documents):
        raise InvalidInput("The file is empty: it has no text.")
    return documents
