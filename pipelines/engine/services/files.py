"""A user's stored files, as crews and their tools write and read them."""

from django.utils import timezone

from memory import provenance
from memory.errors import InvalidInput
from pipelines.artifacts.drafts import check_draft
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import find_artifact, list_artifacts, read_text, save_artifact
from pipelines.engine.processes.workspace import artifact_name
from pipelines.execution import current
from pipelines.learning.prompts import one_line

PAGE_CHARACTERS = 8000
LISTED_FILES = 20
QUESTION_TOKENS = 40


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
    lines = [listed(file) for file in newest]
    if older := files.count() - len(lines):
        lines.append(f"There are {older} older files. Narrow the list to see them.")
    return "\n".join(lines) or "This user has no such file."


def listed(file: Artifact) -> str:
    line = f"{file.key} ({timezone.localtime(file.created_at):%Y-%m-%d %H:%M}, {file.size} bytes)"
    if file.kind == Artifact.Kind.REPORT:
        return f"{line}, a report on: {one_line(file.run.inputs['question'], QUESTION_TOKENS)}"
    return line
