"""What Crewkeep's tools do: searching the policies, storing and reading the user's files, and setting reminders."""

from datetime import timedelta

from django.utils import timezone

from memory import provenance
from memory.errors import InvalidInput
from memory.text import one_line
from memory.times import parse_day, parse_time
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import check_draft, find_artifact, list_artifacts, read_text, save_artifact
from pipelines.engine.projects.workspace import artifact_name
from pipelines.evidence import describe, search_more
from pipelines.execution import current
from pipelines.reminders.delivery import gets_email
from pipelines.reminders.schedule import set_reminder, zone_of

PAGE_CHARACTERS = 8000
LISTED_FILES = 20
QUESTION_TOKENS = 40


def search_policies(query: str, as_of: str) -> str:
    day = parse_day(as_of) if as_of else None
    return describe(search_more(current(), query, day), day=day)


def store_file(name: str, content: bytes, path: str = "") -> Artifact:
    execution = current()
    return save_artifact(run=execution.run, name=name, content=content, path=path, lease=execution.lease)


def store_output_file(name: str, path: str, content: bytes) -> None:
    """It goes by its name without its folders, unless another file of the run has that."""
    store_file(artifact_name(current().run, path, [name, path]) if path else name, content, path)


def write_file(content: str, name: str) -> str:
    draft = check_draft(name=name, content=content)
    artifact = store_file(draft.name, draft.content)
    return f"Stored {artifact.size} bytes under the key {artifact.key}"


def read_file(name: str, offset: int) -> str:
    text = read_text(find_artifact(user=current().user, reference=name))
    if offset > len(text):
        raise InvalidInput(f"The file has only {len(text)} characters.")
    end = offset + PAGE_CHARACTERS
    more = f"\n\n[The file has {len(text)} characters. Read on with offset {end}.]" if end < len(text) else ""
    return text[offset:end] + more


def list_files(containing: str) -> str:
    files = list_artifacts(user=current().user, containing=containing)
    newest = list(files.select_related("run")[:LISTED_FILES])
    provenance.seen(source for file in newest for source in file.sources)
    lines = [_line_for(file) for file in newest]
    if older := files.count() - len(lines):
        lines.append(f"There are {older} older files. Narrow the list to see them.")
    return "\n".join(lines) or "This user has no such file."


def remind(text: str, at: str, in_minutes: int) -> str:
    if bool(at) == bool(in_minutes):
        raise InvalidInput("No reminder was set. Give exactly one of `at` and `in_minutes`.")
    execution = current()
    with timezone.override(zone_of(execution.user)):
        # Counted from the request, so that a repeated call names the same moment.
        due_at = parse_time(at) if at else execution.run.created_at + timedelta(minutes=in_minutes)
        when = f"{timezone.localtime(due_at):%A %Y-%m-%d %H:%M %Z}"
    with execution.lease.guard():
        set_reminder(user=execution.user, text=text, due_at=due_at, run=execution.run)
    where = "in the conversation and by e-mail" if gets_email(execution.user) else "in the conversation only"
    return f"The reminder is set for {when}. It will arrive {where}."


def _line_for(file: Artifact) -> str:
    line = f"{file.key} ({timezone.localtime(file.created_at):%Y-%m-%d %H:%M}, {file.size} bytes)"
    if file.kind == Artifact.Kind.REPORT:
        return f"{line}, a report on: {one_line(file.run.inputs['question'], QUESTION_TOKENS)}"
    return line
