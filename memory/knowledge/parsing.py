"""Reads a file into clauses with the reader for its format, and refuses what cannot be read.

Uploads are read in a process of their own, which is ended when a file takes too much memory or time. A process takes
a moment to start, so one that has done its work waits a little for the next file.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path, PurePath
from typing import Any

import psutil
from django.conf import settings
from django.utils.module_loading import import_string

from memory.errors import CrewkeepError, InvalidInput, TooLarge
from memory.knowledge import progress
from memory.knowledge.prose import name_some, shorten
from memory.knowledge.readers.documents import ParsedDocument, RunningText, ScannedPage
from memory.knowledge.readers.inline import UNREADABLE
from memory.knowledge.readers.limits import MEGABYTE, SETTINGS, check_size, load_text

# Documents that an earlier number stored are read again. Raise it whenever the same file would give better clauses.
READERS_VERSION = 2

# Readers are named, not imported, so that a command which reads no file loads none of their libraries.
_BINARY_READERS = {
    ".pdf": "pdf.read_pdf",
    ".docx": "word.read_word",
    ".odt": "opendocument.read_opendocument",
    ".pptx": "powerpoint.read_powerpoint",
    **dict.fromkeys((".xlsx", ".xlsm"), "excel.read_excel"),
    ".xls": "excel_97.read_excel_97",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"), "pictures.read_picture"),
}
_TEXT_READERS = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html.read_html"),
    **dict.fromkeys((".md", ".markdown"), "markdown.read_markdown"),
    ".txt": "text.read_text",
    **dict.fromkeys((".csv", ".tsv"), "delimited.read_delimited"),
    ".jsonl": "jsonl.read_jsonl",
}
_READERS = _BINARY_READERS | _TEXT_READERS
_SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".wps": ".docx", ".ods": ".xlsx", ".ppt": ".pptx", ".odp": ".pptx"}

SUFFIXES = frozenset(_READERS)

IDLE_SECONDS = 20
POLL_SECONDS = 0.02
# A process that has grown past this is not kept, as the memory would count against the next file.
KEPT_MEGABYTES = 250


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
    suffix = PurePath(filename).suffix.lower()
    read = import_string(f"memory.knowledge.readers.{_READERS[suffix]}")
    source, doubts = load_text(data) if suffix in _TEXT_READERS else (data, [])
    content: RunningText | list[ParsedDocument] = read(source)
    documents = [split(content)] if isinstance(content, RunningText) else content
    if not any(document.clauses for document in documents):
        warnings = documents[0].warnings if documents else ()
        raise InvalidInput(" ".join(["The file is empty: it has no text.", *warnings]))
    return [replace(each, warnings=(*each.warnings, *doubts, *_gaps(each))) for each in documents]


def _gaps(document: ParsedDocument) -> list[str]:
    labels = [shorten(clause.label, 40) for clause in document.clauses if UNREADABLE in clause.text]
    warning = f"A character could not be read, and stands as {UNREADABLE}, in: {name_some(labels)}."
    return [warning] if labels else []


def parse_within_limits(data: bytes, filename: str) -> list[ParsedDocument]:
    """Like `parse`, but in the other process. Its progress is reported here."""
    return _in_other_process(parse, data, filename)


def mark_within_limits(data: bytes, pages: range, *, before: str, quote: str, scans: list[ScannedPage]) -> bytes:
    """A PNG of the page of a PDF that has the quote, with the quote marked."""
    return _in_other_process(_mark, data, pages, before, quote, scans)


def _mark(data: bytes, pages: range, before: str, quote: str, scans: list[ScannedPage]) -> bytes:
    from memory.knowledge.readers.pdf.marking import marked_pages  # Only the other process loads PDFium.

    return marked_pages(data, pages, before, quote, scans)


def _in_other_process(function: Callable[..., Any], *arguments: Any) -> Any:
    parser = _idle_parser() or _Parser()
    try:
        result = parser.call(function, arguments)
    except BaseException:
        parser.end()
        raise
    parser.release()
    if isinstance(result, Exception):
        raise result
    return result


class _Parser:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # -P and a bare environment: a file is read with neither the working folder's code nor any secret in reach.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=_environment(),
                start_new_session=True,
            )
        self.connection = Connection(ours.detach())
        self.owner = os.getpid()
        self.timer = threading.Timer(0, self.end)

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """The process sends a tuple for each report of progress, and then its result or its error."""
        limits = {name: getattr(settings, name) for name in SETTINGS}
        try:
            self.connection.send((function, arguments, limits))
            message = self._next_message()
            while isinstance(message, tuple):
                progress.report(*message)
                message = self._next_message()
        except (EOFError, ConnectionError):
            raise InvalidInput("The file made its reader crash. It may be corrupt, so export it again.") from None
        return message

    def release(self) -> None:
        """Keep the process for the next file, unless it has died or grown too large."""
        if not 0 < self._megabytes() <= KEPT_MEGABYTES:
            return self.end()
        self.timer = threading.Timer(IDLE_SECONDS, _retire, [self])
        self.timer.daemon = True
        with _lock:
            _idle.append(self)
        return self.timer.start()

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def _next_message(self) -> Any:
        megabytes, seconds = settings.CREWKEEP_MAX_PARSING_MB, settings.CREWKEEP_MAX_PARSING_SECONDS
        deadline = time.monotonic() + seconds
        while not self.connection.poll(POLL_SECONDS):
            if self._megabytes() > megabytes:
                raise TooLarge(
                    f"Reading the file takes more than {megabytes:,} MB of memory. "
                    "Split it, or raise CREWKEEP_MAX_PARSING_MB."
                )
            if time.monotonic() > deadline:
                raise TooLarge(
                    f"Reading the file takes more than {seconds:g} seconds. "
                    "Split it, or raise CREWKEEP_MAX_PARSING_SECONDS."
                )
        return self.connection.recv()

    def _megabytes(self) -> float:
        try:
            return psutil.Process(self.process.pid).memory_info().rss / MEGABYTE
        except psutil.NoSuchProcess:
            return 0


_idle: list[_Parser] = []
_lock = threading.Lock()


def _idle_parser() -> _Parser | None:
    with _lock:
        while _idle:
            parser = _idle.pop()
            parser.timer.cancel()
            # A forked worker must not talk to its parent's process.
            if parser.owner == os.getpid() and parser.process.poll() is None:
                return parser
    return None


def _retire(parser: _Parser) -> None:
    with _lock:
        if parser in _idle:
            _idle.remove(parser)
            parser.end()


@atexit.register
def _end_idle() -> None:
    while parser := _idle_parser():
        parser.end()


def _environment() -> dict[str, str]:
    kept = ("PATH", "HOME", "TMPDIR", "LANG", "LC_", "LD_", "DYLD_", "PYTHON", "OMP_")
    environment = {name: value for name, value in os.environ.items() if name.startswith(kept)}
    # It must find the same code as this process, however that was installed.
    source = Path(__file__).parents[__name__.count(".")]
    paths = filter(None, [environment.get("PYTHONPATH"), None if source.name == "site-packages" else str(source)])
    return environment | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}


def _serve(connection: Connection) -> None:
    settings.configure()
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    with progress.listening(lambda *report: connection.send(report)), suppress(EOFError, ConnectionError):
        while True:
            connection.send(_answer(*connection.recv()))


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...], limits: dict[str, int]) -> Any:
    for name, limit in limits.items():
        setattr(settings, name, limit)
    try:
        return function(*arguments)
    except CrewkeepError as error:
        return error
    except Exception as error:  # A library's own exception may not survive the way back.
        return InvalidInput(f"The file could not be read: {type(error).__name__}: {error}")


def _end_with_parent(parent: int) -> None:
    """The parent enforces the limits, so this process must not outlive it."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
