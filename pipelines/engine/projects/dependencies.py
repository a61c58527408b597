"""Installs what a project declares into a folder of its own, beside Crewkeep's CrewAI and never in place of it.

A run's process has already imported CrewAI and Crewkeep's own libraries, so a project cannot have other versions of
those. Its other packages are resolved against them once, and each worker installs that exact list.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from django.conf import settings
from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from memory.errors import InvalidInput
from pipelines.engine.projects.layout import Project, read_text
from pipelines.journal.scopes import digest

Progress = Callable[[str], object]

CREWAI = ("crewai", "crewai-cli", "crewai-core")
TOOLS = "crewai-tools"
TIMEOUT_SECONDS = 1800
# An operator who has pointed pip at a mirror need not say it again for uv.
FROM_PIP = {
    "PIP_CERT": "SSL_CERT_FILE",
    "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS": "UV_FIND_LINKS",
    "PIP_INDEX_URL": "UV_DEFAULT_INDEX",
}
INDEX_OPTION = re.compile(r"-i\b|-f\b|--(extra-index-url|find-links|index-url|no-index)")
CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")


@dataclass(frozen=True)
class Resolution:
    packages: list[str]
    warnings: list[str]


def resolve(project: Project, progress: Progress) -> Resolution:
    """The exact packages that the project needs beyond Crewkeep's own."""
    file, declared = declared_by(project)
    if file is None:
        return Resolution([], [])
    overruled = [wanted for wanted in declared if is_overruled(wanted, file)]
    warnings = [f"{file} asks for {wanted}. It gets Crewkeep's {version_of(wanted)}." for wanted in overruled]
    wanted = [*(each for each in declared if name_of(each) not in CREWAI), *extras_of_crewai(declared)]
    if all(each in overruled or is_present(each) for each in wanted):
        return Resolution([], warnings)
    progress(f"Resolving the dependencies in {file}")
    lists = {
        "--constraints": [f"{name}=={version}" for name, version in shared().items()],
        "--overrides": [f"{TOOLS}<={shared()['crewai']}", *(at_our_version(each) for each in overruled)],
        "--excludes": CREWAI,
        # uv reads the project's own file too, for the indexes and repositories that it names.
        "": map(str, extras_of_crewai(declared) if file_is_standard(project, file) else wanted),
    }
    arguments = ["compile", "--no-header", "--no-annotate", *[str(file)] * file_is_standard(project, file)]
    pins = run_uv(project, arguments, lists, about=f"the dependencies in {file}").splitlines()
    # A line that starts with a hyphen is an option, or the project itself.
    return Resolution([pin for pin in pins if pin[:1].isalnum() and name_in(pin) not in shared()], warnings)


def installed(project: Project, packages: list[str], progress: Progress = lambda _: None) -> list[Path]:
    """The folder that holds these packages, if there are any. Projects that need the very same ones share it."""
    if not packages:
        return []
    name = digest(packages, sys.implementation.cache_tag, platform.machine())[:20]
    folder = Path(settings.CREWKEEP_HOME) / "dependencies" / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            progress(f"Installing {len(packages)} packages: {', '.join(packages)}")
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            arguments = ["install", "--no-deps", "--compile-bytecode", "--target", str(draft)]
            lists = {"--requirements": [*index_options(project), *packages]}
            run_uv(project, arguments, lists, about=f"the dependencies of {project.root}")
            draft.rename(folder)
    return [folder]


def declared_by(project: Project) -> tuple[Path | None, list[Requirement]]:
    """The file that declares the project's dependencies, and those of them that apply here."""
    if project.root is None or project.manifest.get("project", {}).get("name") == "crewkeep":
        return None, []
    poetry = project.manifest.get("tool", {}).get("poetry", {}).get("dependencies", {})
    file = project.root / "pyproject.toml"
    lines = project.manifest.get("project", {}).get("dependencies") or list(from_poetry(poetry))
    if not lines:
        file = project.root / "requirements.txt"
        lines = list(requirement_lines(file))
    try:
        declared = [Requirement(line) for line in lines]
    except (InvalidRequirement, TypeError) as error:
        raise InvalidInput(f"{file} has a dependency that cannot be read: {error}") from None
    return file if lines else None, [each for each in declared if not each.marker or each.marker.evaluate()]


def requirement_lines(file: Path, seen: frozenset[Path] = frozenset()) -> Iterable[str]:
    for line in read_text(file).splitlines() if file.is_file() and file not in seen else []:
        text = re.split(r"(?:^|\s)(?:#|--hash)", line)[0].strip(" \t\\")
        if included := re.match(r"(?:-r|--requirement)[\s=]*(.+)", text):
            yield from requirement_lines((file.parent / included[1]).resolve(), seen | {file})
        elif text[:1].isalnum():
            # A bare address has no name until it is fetched.
            yield f"unnamed @ {text}" if re.match(r"[\w+]+://", text) else text


def from_poetry(table: dict[str, object]) -> Iterable[str]:
    """Poetry's own ranges are read as their lowest version, or later."""
    for name, value in table.items():
        details = value if isinstance(value, dict) else {"version": value}
        lowest = re.search(r"^[\^~>=\s]*(\d[\d.]*\d|\d)", str(details.get("version", "")))
        if name != "python":
            yield f"{name}[{','.join(details.get('extras', []))}]" + (f">={lowest[1]}" if lowest else "")


def file_is_standard(project: Project, file: Path) -> bool:
    return file.suffix == ".txt" or bool(project.manifest.get("project", {}).get("dependencies"))


def index_options(project: Project) -> list[str]:
    file = (project.root or Path()) / "requirements.txt"
    return list(filter(INDEX_OPTION.match, read_text(file).splitlines())) if file.is_file() else []


def is_overruled(wanted: Requirement, file: Path) -> bool:
    """Whether Crewkeep's version stands in for the one that is asked for. Raises if it cannot."""
    name = name_of(wanted)
    version = shared().get("crewai" if name == TOOLS else name)
    if version is None or wanted.specifier.contains(version, prereleases=True):
        return False
    ours = Version(version)
    # A later release of the same major version promises to work like the one that was pinned.
    pinned = [Version(each.version.rstrip(".*")) for each in wanted.specifier if each.operator in ("==", "~=")]
    if name in (*CREWAI, TOOLS) or any(each.major == ours.major and each <= ours for each in pinned):
        return True
    raise InvalidInput(
        f"{file} asks for {wanted}, which conflicts with the {name} {version} that Crewkeep and CrewAI run on. "
        "Allow that version there."
    )


def extras_of_crewai(declared: list[Requirement]) -> list[Requirement]:
    extras = {extra for each in declared if name_of(each) == "crewai" for extra in each.extras}
    found = [each for each in needs("crewai", extras) if name_of(each) not in shared()]
    return [Requirement(TOOLS if name_of(each) == TOOLS else str(each).partition(";")[0]) for each in found]


def is_present(wanted: Requirement) -> bool:
    try:
        version = metadata.version(wanted.name)
    except metadata.PackageNotFoundError:
        return False
    extras = [each for each in needs(wanted.name, wanted.extras) if each not in needs(wanted.name, set())]
    return not wanted.url and wanted.specifier.contains(version, prereleases=True) and all(map(is_present, extras))


@cache
def shared() -> dict[str, str]:
    """The versions of all that Crewkeep needs, directly or not."""
    versions: dict[str, str] = {}
    waiting = [Requirement("crewkeep")]
    for wanted in waiting:
        versions[name_of(wanted)] = metadata.version(wanted.name)
        waiting += [each for each in needs(wanted.name, wanted.extras) if each not in waiting]
    return versions


def needs(name: str, extras: set[str]) -> list[Requirement]:
    listed = map(Requirement, metadata.requires(name) or [])
    return [
        each for each in listed if not each.marker or any(each.marker.evaluate({"extra": x}) for x in ("", *extras))
    ]


def name_of(wanted: Requirement) -> str:
    return canonicalize_name(wanted.name)


def name_in(pin: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", pin)[0])


def version_of(wanted: Requirement) -> str:
    name = name_of(wanted)
    return f"nearest {TOOLS}" if name == TOOLS else f"{name} {shared()[name]}"


def at_our_version(wanted: Requirement) -> str:
    name = name_of(wanted)
    return "" if name == TOOLS else f"{name}[{','.join(wanted.extras)}]=={shared()[name]}"


def run_uv(project: Project, arguments: list[str], lists: Mapping[str, Iterable[str]], *, about: str) -> str:
    """Each of the lists is written to a file, which is given after its option."""
    bridged = {ours: os.environ[theirs] for theirs, ours in FROM_PIP.items() if os.environ.get(theirs)}
    command = [find_uv_bin(), "pip", *arguments, "--python", sys.executable, "--color", "never", "--no-progress"]
    with tempfile.TemporaryDirectory() as folder:
        for number, (option, lines) in enumerate(lists.items()):
            file = Path(folder, f"{number}.txt")
            file.write_text("\n".join(lines), encoding="utf-8")
            command += [option, str(file)] if option else [str(file)]
        try:
            done = subprocess.run(
                command,
                cwd=project.root,
                env=bridged | dict(os.environ),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise InvalidInput(f"Cannot install {about} within {TIMEOUT_SECONDS // 60} minutes.") from None
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if not line.startswith(("Using ", "warning: Req"))]
        raise InvalidInput(f"Cannot install {about}: {CREDENTIALS.sub('', ' '.join(' '.join(lines).split()))[-2000:]}")
    return done.stdout
