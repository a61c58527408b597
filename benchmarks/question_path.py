"""How many source files a question runs through, from `ask` until its answer is stored.

A file counts if one of its functions is called. The user has a fact and an earlier exchange, and the process is warm.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

from django.test import override_settings

from benchmarks.harness import Figure
from memory.facts.remembering import remember
from memory.jobs.worker import drain, wait_for
from memory.users import get_user
from pipelines.assistant.questions import ask
from tests.support.assistant import HOTEL, LEAVE, Assistant
from tests.support.chat_server import ChatServer
from tests.support.installation import ROOT

PACKAGES = tuple(f"{ROOT / name}/" for name in ("project", "archive", "pipelines", "memory"))


def measure(data: Path) -> Iterator[Figure]:
    with ChatServer() as model, override_settings(**model.environment):
        assistant, user = Assistant(model), get_user("asker")
        assistant.load()
        remember(user=user, text="The user works in Berlin.")
        assistant.ask(user, "How many days of leave do I get?", LEAVE, session="trip")
        assistant.replies.append(HOTEL)
        run = None

        def question() -> None:
            nonlocal run
            run = wait_for(ask(user=user, question="What may a night in a hotel cost?", session="trip"))

        files = files_called_by(question)
        drain()
    if run is None or not run.answer.citations.exists():
        raise RuntimeError("The question got no cited answer.")
    for file, functions in sorted(files.items()):
        sys.stderr.write(f"{file.relative_to(ROOT)}: {' '.join(sorted(functions))}\n")
    folders = {file.parent for file in files}
    yield Figure("files that a question runs through", len(files), at_most=60, detail=f"in {len(folders)} folders")


def files_called_by(action: Callable[[], None]) -> dict[Path, set[str]]:
    called: dict[Path, set[str]] = {}

    def note(frame: FrameType, event: str, argument: object) -> None:
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGES):
            called.setdefault(Path(frame.f_code.co_filename), set()).add(frame.f_code.co_name)

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return called
