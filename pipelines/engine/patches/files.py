"""Keeps a run's data out of CrewAI's own files and off the console, where erasure and the archive cannot reach."""

import json
import uuid
from pathlib import PurePosixPath
from typing import Any

from crewai import Task, artifacts
from crewai.artifacts import Artifact, ArtifactStore, SavedArtifact
from crewai.events.utils.console_formatter import ConsoleFormatter
from crewai.utilities.task_output_storage_handler import TaskOutputStorageHandler
from crewai.utilities.tool_result_artifacts import ToolResultArtifactStore

from pipelines.artifacts.store import save_artifact
from pipelines.engine.patching import Original, around
from pipelines.execution import current
from pipelines.llm.keys import redact
from pipelines.runs.scratch import scratch_folder


def store(name: str, content: bytes) -> Any:
    execution = current()
    return execution.journal.scope.at_home(
        lambda: save_artifact(run=execution.run, name=name, content=content, lease=execution.lease)
    )


@around(TaskOutputStorageHandler, "__init__")
@around(TaskOutputStorageHandler, "update")
@around(TaskOutputStorageHandler, "reset")
@around(ConsoleFormatter, "print")
def do_nothing(original: Original, *args: Any, **kwargs: Any) -> None:
    pass


@around(ToolResultArtifactStore, "__init__")
def keep_long_results_in_scratch(original: Original, results: ToolResultArtifactStore) -> None:
    original(results, base_dir=scratch_folder(current().lease))


@around(Task, "_save_file")
def store_output_file(original: Original, task: Task, result: Any) -> None:
    """On the worker's disk, one user's report.md would overwrite another's."""
    text = json.dumps(result, ensure_ascii=False, indent=2) if isinstance(result, dict) else str(result)
    store(PurePosixPath(str(task.output_file)).name, redact(text).encode())


class RunArtifacts(ArtifactStore):
    def save(
        self, artifact_id: str, execution_id: str, artifact: Artifact, data: bytes, extension: str, content_type: str
    ) -> SavedArtifact:
        stored = store(f"{artifact.identifier}.{extension}", data)
        return SavedArtifact(
            **artifact.model_dump(),
            id=str(uuid.uuid5(current().run.pk, stored.key)),
            version=1,
            content_type=stored.content_type,
            size=stored.size,
            url=stored.key,
        )


@around(artifacts, "get_artifact_store")
def store_crewai_artifacts(original: Original) -> ArtifactStore:
    return RunArtifacts()
