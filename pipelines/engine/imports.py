"""Imports the code of crews that live in folders of their own.

One process runs many crews. Each must get its own `crew.py` and `tools.py`, as they are on disk now.
"""

import importlib
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

lock = threading.RLock()
# For each folder, the modules imported from it, with their files and when those were last changed.
imported: dict[Path, dict[str, tuple[Path, int]]] = {}


def locate(file: Path) -> tuple[Path, str]:
    """The folder to import from, which is above any packages, and the file's module name there."""
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    return root, ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


@contextmanager
def importing_from(root: Path) -> Iterator[None]:
    with lock:
        if str(root) in sys.path and root not in imported:
            # An installed package is Python's own business.
            yield
            return
        mine = imported.setdefault(root, {})
        if any(changed_at(file) != stamp for file, stamp in mine.values()):
            unload(root)
        prefer(root)
        before = set(sys.modules)
        try:
            yield
        finally:
            remember(root, set(sys.modules) - before)


def import_file(file: Path, name: str) -> ModuleType:
    module = sys.modules.get(name)
    spec = module.__spec__ if module else importlib.util.find_spec(name.partition(".")[0])
    if "." in name or (spec and spec.origin == str(file)):
        return importlib.import_module(name)
    # The name is taken, as `project` or `test` would be, so the file goes by another.
    alias = f"crewkeep_crew_{name}"
    if getattr(sys.modules.get(alias), "__file__", None) != str(file):
        spec = importlib.util.spec_from_file_location(alias, file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return sys.modules[alias]


def prefer(root: Path) -> None:
    """Put the folder after Python's own, so that it hides nothing, but before those of other crews."""
    others = [other for other in imported if other != root]
    for other in others:
        if any(provides(root, name) for name in imported[other]):
            unload(other)
    folders = [str(folder) for folder in (root, *others)]
    sys.path[:] = [*(entry for entry in sys.path if entry not in folders), *folders]


def provides(root: Path, name: str) -> bool:
    top = name.partition(".")[0]
    return (root / top).is_dir() or (root / f"{top}.py").is_file()


def remember(root: Path, names: set[str]) -> None:
    for name in names:
        module = sys.modules.get(name)
        # A folder without __init__.py is a package too, and has no file.
        place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", None) or [""]))
        file = Path(place)
        if file.is_relative_to(root) and "site-packages" not in file.relative_to(root).parts:
            imported[root][name] = file, changed_at(file)


def unload(root: Path) -> None:
    for name in imported[root]:
        sys.modules.pop(name, None)
    imported[root].clear()
    importlib.invalidate_caches()


def changed_at(file: Path) -> int:
    return file.stat().st_mtime_ns if file.is_file() else 0
