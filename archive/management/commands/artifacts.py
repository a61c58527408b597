from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from archive.forgetting.jobs import forget
from memory.errors import Conflict, InvalidInput
from memory.facts.forgetting import Choice
from memory.management.base import CrewkeepCommand
from memory.users import DEFAULT_USER, find_user
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import find_artifact, list_artifacts, read_artifact


class Command(CrewkeepCommand):
    help = "List, fetch or delete the reports and files that a user's runs stored."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", nargs="?", choices=["list", "get", "delete"], default="list")
        parser.add_argument("file", nargs="?", default="", help="An id, a key or a name. For list, part of a key.")
        parser.add_argument("--user", default=DEFAULT_USER)
        parser.add_argument("--limit", type=int, default=50, help="How many files to list, newest first.")
        parser.add_argument("--output", type=Path, default=Path(), help="The file or folder that get saves to.")

    def run(self, *, action: str, file: str, user: str, limit: int, output: Path, **options: Any) -> Any:
        owner = find_user(user)
        if action == "list":
            if limit < 1:
                raise InvalidInput("The limit must be 1 or more.")
            return [describe(artifact) for artifact in list_artifacts(user=owner, containing=file)[:limit]]
        if not file:
            raise InvalidInput(f"Name the file to {action}. `crewkeep artifacts list` shows them.")
        artifact = find_artifact(user=owner, reference=file)
        result = describe(artifact)
        if action == "get":
            return result | {"path": download(artifact, output)}
        forget(Choice(user=owner, file=artifact.pk))
        return result

    def show(self, result: Any) -> None:
        if isinstance(result, dict):
            self.say(f"Saved {result['path']}" if "path" in result else f"Deleted {result['key']}")
        elif result:
            self.table(["Id", "Name", "Size", "Created", "Run"], map(as_row, result))
        else:
            self.say("No files.")


def describe(artifact: Artifact) -> dict[str, Any]:
    fields = ("id", "kind", "name", "key", "content_type", "size", "sha256", "created_at")
    return {field: getattr(artifact, field) for field in fields} | {"run": artifact.run_id}


def as_row(file: dict[str, Any]) -> list[object]:
    created = f"{timezone.localtime(file['created_at']):%Y-%m-%d %H:%M}"
    return [file["id"], file["name"], filesizeformat(file["size"]), created, file["run"]]


def download(artifact: Artifact, output: Path) -> Path:
    path = output / artifact.filename if output.is_dir() else output
    content = read_artifact(artifact)
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise Conflict(f"{path} exists already. Choose another place with --output.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None
    return path
