"""An attempt's working folder: a scratch view of its project. What the run writes there becomes its artifacts."""

import os
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from itertools import islice
from pathlib import Path, PurePosixPath

from django.conf import settings
from django.utils import timezone

from memory.errors import TooLarge
from memory.jobs.lease import Lease
from memory.text import storable
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import clean_name, drop_artifact, read_artifact, save_artifact
from pipelines.engine.projects.layout import Project
from pipelines.journal.scopes import HandBack, digest
from pipelines.llm.keys import MASK, known_keys
from pipelines.models import Call, Run
from pipelines.runs.scratch import scratch_folder

# Past either figure, the rest of a project's files are linked, and each is copied only when the run writes to it.
COPIED_ENTRIES = 120
COPIED_BYTES = 16 * 2**20
# Past this one, whole folders are linked. `os.walk` does not look into those.
LISTED_ENTRIES = 20_000
MAX_WRITTEN_FILES = 1000
# The journal's name for a row that lists folders and deletions.
SHAPE = "working folder"
TEMPORARY = "Files that need not be kept belong in a folder from Python's `tempfile`."
# Neither copied nor kept.
BULKY = {".git", ".venv", "__pycache__", "node_modules", "venv", ".mypy_cache", ".ruff_cache"}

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
        self._at_start: dict[str, bool] = {}
        self._shape: dict[str, list[str]] = {"added": [], "removed": []}

    def lay_out(self) -> None:
        for name in ("work", "tmp", "crewai"):
            (self.scratch / name).mkdir()
        entries, size = 0, COPIED_BYTES
        # Breadth first, so that a folder of data does not use up the share of the files beside it.
        folders = deque([(self.project.root, self.folder)] if self.project.root else [])
        while folders:
            source, copy = folders.popleft()
            for entry in source.iterdir():
                target, entries = copy / entry.name, entries + 1
                if entry == Path(settings.CREWKEEP_HOME) or entry.name == "__pycache__":
                    continue
                # What the worker may not read, the run could not have read either.
                with suppress(PermissionError):
                    if entry.name in BULKY:
                        target.symlink_to(entry)
                    elif entry.is_dir() and not entry.is_symlink() and fits(entry, LISTED_ENTRIES - entries):
                        target.mkdir()
                        folders.append((entry, target))
                    elif entries <= COPIED_ENTRIES and entry.is_file() and entry.stat().st_size <= size:
                        shutil.copy2(entry, target)
                        size -= target.stat().st_size
                    else:
                        target.symlink_to(entry)
                        self.has_links = True
        self._settled, self._at_start = self._survey()

    def put_back(self, run: Run) -> None:
        """Write the files of earlier attempts. A fork starts with those that its parent's kept tasks wrote."""
        if run.origin == Run.Origin.FORK and run.parent:
            last = run.checkpoints.filter(finished_at__lt=run.created_at).order_by("finished_at").last()
            if last:
                self._put_back(run.parent, until=last.finished_at)
        if run.attempt > 1:
            self._kept = self._put_back(run, until=timezone.now())
            self._settled |= {path: stamp_of((self.folder / path).stat()) for path in self._kept}

    def _put_back(self, run: Run, *, until: datetime) -> dict[str, Artifact]:
        shapes = run.calls.filter(kind=Call.Kind.VALUE, name=SHAPE, discarded=False, finished_at__lte=until)
        if shape := shapes.order_by("id").last():
            self._shape = {}
            for path in shape.result["added"]:
                make_writable(self.folder, self.folder / path).mkdir(parents=True, exist_ok=True)
            for path in shape.result["removed"]:
                discard(self.folder / path)
        artifacts = run.artifacts.exclude(path="").filter(is_withheld=False, created_at__lte=until)
        for artifact in artifacts:
            file = make_writable(self.folder, self.folder / artifact.path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(read_artifact(artifact))
        return {artifact.path: artifact for artifact in artifacts}

    def keep_files(self, lease: Lease[Run]) -> None:
        """Bring the run's artifacts in line with the folder."""
        files, others = self._survey()
        if not self.folder.is_dir():
            # Forgetting has removed it, which is not the run deleting its files.
            raise HandBack()
        changed = [path for path, stamp in files.items() if stamp != self._settled.get(path)]
        # A file that was copied in place of its link, as a database is when it is opened, may be unchanged.
        changed = [path for path in changed if path in self._kept or files[path] != self._original(path)]
        if len({*changed, *self._kept} & set(files)) > MAX_WRITTEN_FILES:
            raise TooLarge(f"The run wrote more than {MAX_WRITTEN_FILES:,} files. {TEMPORARY}")
        for path in set(self._kept) - set(files):
            drop_artifact(self._kept.pop(path), lease=lease)
        for path in changed:
            with suppress(FileNotFoundError):
                self._kept[path] = self._keep(path, files[path], lease)
        self._settled = files
        self._keep_shape(others, lease)

    def _keep_shape(self, now: dict[str, bool], lease: Lease[Run]) -> None:
        """The folders that the run has made, and what it has removed of the project's."""
        added = sorted(storable(path) for path, is_folder in now.items() if is_folder and path not in self._at_start)
        shape = {"added": added, "removed": sorted(map(storable, self._at_start.keys() - now.keys()))}
        if shape != self._shape:
            with lease.guard():
                key = digest(SHAPE, timezone.now())
                lease.job.calls.create(kind=Call.Kind.VALUE, name=SHAPE, key=key, result=shape, attempt=lease.attempt)
            self._shape = shape

    def _original(self, path: str) -> Stamp | None:
        original = self.project.root and self.project.root / path
        return stamp_of(original.stat()) if original and original.is_file() else None

    def _keep(self, path: str, stamp: Stamp, lease: Lease[Run]) -> Artifact:
        limit = settings.CREWKEEP_MAX_ARTIFACT_MB
        if stamp[0] > limit * 2**20:
            raise TooLarge(f"The run wrote {path}, which is over CREWKEEP_MAX_ARTIFACT_MB, {limit} MB. {TEMPORARY}")
        content = (self.folder / path).read_bytes()
        for key in known_keys():
            content = content.replace(key.encode(), MASK.encode())
        name = artifact_name(lease.job, path, [path])
        return save_artifact(run=lease.job, name=name, content=content, path=storable(path), lease=lease)

    def _survey(self) -> tuple[dict[str, Stamp], dict[str, bool]]:
        """The files with their stamps, and every entry with whether it is a folder."""
        files, everything, folders = {}, {}, [str(self.folder)]
        for folder in folders:
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in (entry for entry in entries if entry.name not in BULKY):
                    path = entry.path[len(folders[0]) + 1 :]
                    everything[path] = entry.is_dir(follow_symlinks=False)
                    if everything[path]:
                        folders.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        with suppress(FileNotFoundError):
                            files[path] = stamp_of(entry.stat())
        return files, everything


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


def discard(place: Path) -> None:
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)


def fits(folder: Path, entries: int) -> bool:
    with os.scandir(folder) as found:
        return next(islice(found, max(entries, 0), None), None) is None


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns
