"""Keeps a run's data out of CrewAI's own files and out of the log, where erasure and the archive cannot reach."""

import json
import logging
import os
import tempfile
import uuid
from pathlib import Path
from typing import Any

import crewai
from crewai import Task
from crewai.artifacts import Artifact, ArtifactStore, SavedArtifact, set_artifact_store
from crewai.llms.base_llm import BaseLLM
from crewai.utilities.task_output_storage_handler import TaskOutputStorageHandler
from crewai.utilities.tool_result_artifacts import ToolResultArtifactStore

from pipelines.engine.patching import Original, around, is_managed
from pipelines.engine.projects.workspace import working_folder
from pipelines.engine.services.tools import store_file, store_output_file
from pipelines.execution import current
from pipelines.llm.keys import redact


@around(TaskOutputStorageHandler, "__init__")
@around(TaskOutputStorageHandler, "update")
@around(TaskOutputStorageHandler, "reset")
def do_nothing(original: Original, *args: Any, **kwargs: Any) -> None:
    """It keeps every input and output for `crewai replay`, which the journal replaces."""


@around(ToolResultArtifactStore, "__init__")
def keep_long_results_in_scratch(original: Original, results: ToolResultArtifactStore) -> None:
    """It would use /tmp, whatever TMPDIR says."""
    original(results, base_dir=Path(tempfile.gettempdir()))


@around(Task, "_save_file")
def keep_output_file(original: Original, task: Task, result: Any) -> None:
    """Outside the run's working folder it is not written, because one user's report.md would overwrite another's."""
    text = redact(json.dumps(result, ensure_ascii=False, indent=2) if isinstance(result, dict) else str(result))
    file = Path(os.path.abspath(str(task.output_file)))  # noqa: PTH100 (links are to stay)
    folder, path = working_folder.get(), ""
    if file.is_relative_to(folder):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8", newline="")
        path = str(file.relative_to(folder))
    current().journal.scope.on_worker(store_output_file, file.name, path, text.encode())


class RunArtifacts(ArtifactStore):
    """Stores what CrewAI calls artifacts as files of the run."""

    def save(
        self, artifact_id: str, execution_id: str, artifact: Artifact, data: bytes, extension: str, content_type: str
    ) -> SavedArtifact:
        stored = current().journal.scope.on_worker(store_file, f"{artifact.identifier}.{extension}", data)
        return SavedArtifact(
            **artifact.model_dump(),
            id=str(uuid.uuid5(current().run.pk, stored.key)),
            version=1,
            content_type=stored.content_type,
            size=stored.size,
            url=stored.key,
        )


set_artifact_store(RunArtifacts())


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """CrewAI logs an error's whole text, which may quote the user or the key. The run reports it, masked."""
    return not (is_managed.get() and record.pathname.startswith(crewai.__path__[0]))


logging.getLogger().addFilter(_is_worth_logging)
logging.getLogger("crewai.flow.runtime").addFilter(_is_worth_logging)
logging.getLogger(BaseLLM.__module__).addFilter(lambda record: "approximate input token" not in str(record.msg))
