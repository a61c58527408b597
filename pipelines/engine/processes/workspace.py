"""An attempt's working folder: a scratch view of its project. What the run writes there becomes its artifacts."""

import os
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path, PurePosixPath

from django.conf import settings

from memory.errors import TooLarge
from memory.jobs import Lease
from memory.text import storable
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.names import clean_name
from pipelines.artifacts.store import drop_artifact, read_artifact, save_artifact
from pipelines.engine.projects.layout import Project
from pipelines.journal.limits import HandBack
from pipelines.journal.scopes import digest
from pipelines.llm.keys import MASK, known_keys
from pipelines.models import Run
from pipelines.runs.scratch import scratch_folder

# Past either figure, the rest of a project is linked, and copied only when the run writes to it.
COPIED_ENTRIES = 120
COPIED_BYTES = 16 * 2**20
MAX_WRITTEN_FILES = 1000
TEMPORARY = "Files that need not be kept belong in a folder from Python's `tempfile`."
# Neither copied nor kept.
BULKY = {".git", ".venv", "__pycache__", "node_modules", "venv"}

# A file's size, and when it was last changed.
Stamp = tuple[int, int]

# Set in a run's own process.
working_folder: ContextVar[Path] = ContextVar("crewkeep_working_folder")


class Workspace:
    def __init__(self, project: Project, scratch: Path) -> None:
        self.project = project
        self.scratch = scratch
        self.folder = scratch / "work"
        self.has_links = False
        # The files that need no storing, by their paths: the project's own, and those that are stored as they are.
        self._settled: dict[str, Stamp] = {}
        self._kept: dict[str, Artifact] = {}

    def lay_out(self) -> None:
        for name in ("work", "tmp", "crewai"):
            (self.scratch / name).mkdir()
        entries, size = COPIED_ENTRIES, COPIED_BYTES
        # Breadth first, so that a folder of data does not use up the share of the files beside it.
        folders = deque([(self.project.root, self.folder)] if self.project.root else [])
        while folders:
            source, copy = folders.popleft()
            for entry in source.iterdir():
                target, entries = copy / entry.name, entries - 1
                if entry == Path(settings.CREWKEEP_HOME) or entry.name == "__pycache__":
                    continue
                # What the worker may not read, the run could not have read either.
                with suppress(PermissionError):
                    if entry.name in BULKY:
                        target.symlink_to(entry)
                    elif entries > 0 and entry.is_dir() and not entry.is_symlink() and fits(entry, entries):
                        target.mkdir()
                        folders.append((entry, target))
                    elif entries > 0 and entry.is_file() and entry.stat().st_size <= size:
                        shutil.copy2(entry, target)
                        size -= target.stat().st_size
                    else:
                        target.symlink_to(entry)
                        self.has_links = True
        self._settled = self._files()

    def put_back(self, run: Run) -> None:
        """Write the files of earlier attempts. A fork starts with those that its parent's kept tasks wrote."""
        earlier = [run.artifacts.all()] if run.attempt > 1 else []
        if run.origin == Run.Origin.FORK and run.parent_id:
            last = run.checkpoints.filter(finished_at__lt=run.created_at).order_by("finished_at").last()
            if last:
                earlier.insert(0, Artifact.objects.filter(run=run.parent_id, created_at__lte=last.finished_at))
        for artifacts in earlier:
            for artifact in artifacts.exclude(path="").filter(is_withheld=False):
                file = make_writable(self.folder, self.folder / artifact.path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(read_artifact(artifact))
                if artifact.run_id == run.pk:
                    self._settled[artifact.path], self._kept[artifact.path] = stamp_of(file.stat()), artifact

    def keep_files(self, lease: Lease[Run]) -> None:
        """Bring the run's artifacts in line with the folder."""
        files = self._files()
        if not self.folder.is_dir():
            # Forgetting has removed it, which is not the run deleting its files.
            raise HandBack()
        changed = [path for path, stamp in files.items() if self._settled.get(path) != stamp]
        if len({*changed, *self._kept} & set(files)) > MAX_WRITTEN_FILES:
            raise TooLarge(f"The run wrote more than {MAX_WRITTEN_FILES:,} files. {TEMPORARY}")
        for path in set(self._kept) - set(files):
            drop_artifact(self._kept.pop(path), lease=lease)
        for path in changed:
            with suppress(FileNotFoundError):
                self._kept[path] = self._keep(path, files[path], lease)
        self._settled = files

    def _keep(self, path: str, stamp: Stamp, lease: Lease[Run]) -> Artifact:
        if stamp[0] > (limit := settings.CREWKEEP_MAX_ARTIFACT_MB) * 2**20:
            raise TooLarge(f"The run wrote {path}, which is over CREWKEEP_MAX_ARTIFACT_MB, {limit} MB. {TEMPORARY}")
        content = (self.folder / path).read_bytes()
        for key in known_keys():
            content = content.replace(key.encode(), MASK.encode())
        name = artifact_name(lease.job, path, [path])
        return save_artifact(run=lease.job, name=name, content=content, path=storable(path), lease=lease)

    def _files(self) -> dict[str, Stamp]:
        files, folders = {}, [str(self.folder)]
        for folder in folders:
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and entry.name not in BULKY:
                        folders.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        with suppress(FileNotFoundError):
                            files[entry.path[len(folders[0]) + 1 :]] = stamp_of(entry.stat())
        return files


@contextmanager
def workspace_for(project: Project, name: object) -> Iterator[Workspace]:
    with scratch_folder(name) as scratch:
        workspace = Workspace(project, scratch)
        workspace.lay_out()
        yield workspace


def artifact_name(run: Run, path: str, wanted: list[str]) -> str:
    """The name that this path already has, or else the first wanted one that no other file of the run has."""
    taken = dict(run.artifacts.values_list("name", "path"))
    unique = PurePosixPath(path).with_name(f"{digest(path)[:8]}-{PurePosixPath(path).name}")
    names = [*(name for name in taken if taken[name] == path), *map(clean_name, [*wanted, str(unique)])]
    return next(name for name in names if taken.get(name, path) == path)


def make_writable(folder: Path, file: Path) -> Path:
    """Replace the links on the way to the file, so that writing to it cannot reach the project itself."""
    for place in reversed([file, *file.parents]):
        if place.is_relative_to(folder) and place.is_symlink() and not place.resolve().is_relative_to(folder):
            original = place.resolve()
            place.unlink()
            if original.is_file():
                shutil.copy2(original, place)
            elif original.is_dir():
                place.mkdir()
                for entry in original.iterdir():
                    (place / entry.name).symlink_to(entry)
    return file


def fits(folder: Path, entries: int) -> bool:
    with os.scandir(folder) as found:
        return next(islice(found, entries, None), None) is None


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns
