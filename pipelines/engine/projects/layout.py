"""Finds a project's folder and its way in, from its files alone.

A source is a folder, a JSON or YAML definition, `FILE.py`, `FILE.py:NAME` or `MODULE:NAME`.
"""

import importlib.util
import io
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from memory.errors import InvalidInput
from memory.text import decode

DEFINITIONS = ("crew.jsonc", "crew.json", "flow.yaml", "flow.yml")
# The scripts that `crewai run` starts, and the functions that they usually name.
SCRIPTS = ("run_crew", "kickoff", "run_flow")
FUNCTIONS = ("run", "kickoff", "main")
MAIN_FILES = ("main.py", "flow.py", "crew.py", "app.py")
KINDS = "Give a CrewAI project's folder, FILE.py, FILE.py:NAME or MODULE:NAME."


@dataclass(frozen=True)
class EntryPoint:
    """A file, or an installed module, and perhaps a name in it."""

    file: Path | None = None
    module: str = ""
    name: str = ""

    @property
    def is_definition(self) -> bool:
        return self.file is not None and self.file.suffix != ".py"

    def __str__(self) -> str:
        return f"{self.file or self.module}:{self.name}".removesuffix(":")


@dataclass(frozen=True)
class Project:
    # None for a crew in an installed package.
    root: Path | None
    entry: EntryPoint

    @classmethod
    def of(cls, source: str) -> "Project":
        entry = parse(source)
        try:
            if entry.file is None:
                return cls(None, entry)
            if entry.file.is_dir():
                return cls(entry.file, entry_of(entry.file))
            if not entry.file.is_file():
                raise InvalidInput(f"there is no such file or folder. {KINDS}")
            return cls(root_of(entry.file), entry)
        except (InvalidInput, OSError) as error:
            raise InvalidInput(f"Cannot load the crew in {source}: {error}") from None

    @property
    def path(self) -> list[Path]:
        """Where its own modules are found: as `python FILE` would find them, and as its installed package would."""
        if self.root is None or self.entry.file is None:
            return []
        places = [above_packages(self.entry.file), self.root / "src", self.root]
        return [place for place in dict.fromkeys(places) if place.is_dir()]

    @cached_property
    def environment(self) -> dict[str, str]:
        if self.root is None or not (self.root / ".env").is_file():
            return {}
        values = dotenv_values(stream=io.StringIO(read_text(self.root / ".env"), newline=None))
        # A template's blank line must not hide the key that the operator gave Crewkeep.
        return {name: value for name, value in values.items() if value}

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return manifest_in(self.root) if self.root else {}


def parse(source: str) -> EntryPoint:
    place, colon, name = source.rpartition(":")
    if not (colon and name.isidentifier()) or Path(source).exists():
        return EntryPoint(file=Path(source))
    return EntryPoint(file=Path(place), name=name) if place.endswith(".py") else EntryPoint(module=place, name=name)


def absolute(source: str) -> str:
    """The source as a worker will find it, whatever its working folder."""
    try:
        entry = parse(source)
        file = entry.file or local_module(entry.module)
        return str(EntryPoint(file.expanduser().resolve(), name=entry.name) if file else entry)
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidInput(f"Cannot find the crew in {source[:200]}: {error}") from None


def local_module(module: str) -> Path | None:
    """The file of a module that is in the working folder or its `src`, and is not installed."""
    if not all(map(str.isidentifier, module.split("."))):
        return None
    installed = importlib.util.find_spec(module.partition(".")[0])
    if installed and installed.origin and "site-packages" in installed.origin:
        return None
    return module_in(Path(), module)


def module_in(root: Path, module: str) -> Path | None:
    places = [Path(root, folder, *module.split(".")) for folder in ("src", ".")]
    files = [file for place in places for file in (place.with_suffix(".py"), place / "__init__.py")]
    return next(filter(Path.is_file, files), None)


def above_packages(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def root_of(file: Path) -> Path:
    """A script that merely lies somewhere inside another project does not belong to it."""
    owners = (folder.parent for folder in file.parents if folder.name == "src")
    return next((owner for owner in owners if (owner / "pyproject.toml").is_file()), above_packages(file))


def entry_of(root: Path) -> EntryPoint:
    manifest = manifest_in(root)
    tools = manifest.get("tool", {})
    if definition := tools.get("crewai", {}).get("definition"):
        if not (root / definition).is_file():
            raise InvalidInput(f"pyproject.toml names the definition {definition}, and there is no such file.")
        return EntryPoint(root / definition)
    for name in DEFINITIONS:
        if (root / name).is_file():
            return EntryPoint(root / name)
    scripts = manifest.get("project", {}).get("scripts") or tools.get("poetry", {}).get("scripts", {})
    named = [scripts[name] for name in SCRIPTS if name in scripts]
    for script in (*named, *(script for script in scripts.values() if str(script).partition(":")[2] in FUNCTIONS)):
        module, _, function = str(script).partition(":")
        if file := module_in(root, module):
            return EntryPoint(file, name=function)
    for pattern in (*MAIN_FILES, *(f"{folder}/{name}" for folder in ("src", "src/*") for name in MAIN_FILES), "*.py"):
        files = list(root.glob(pattern))
        if len(files) == 1:
            return EntryPoint(files[0])
    raise InvalidInput(f"it has no crew.jsonc, flow.yaml, main.py or script in pyproject.toml to start from. {KINDS}")


def manifest_in(root: Path) -> dict[str, Any]:
    file = root / "pyproject.toml"
    try:
        return tomllib.loads(read_text(file)) if file.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{file} is not valid TOML: {error}.") from None


def read_text(file: Path) -> str:
    try:
        return decode(file.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read {file}: {error.strerror}.") from None
