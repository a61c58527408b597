"""After an upgrade of CrewAI, this lists the wrapped functions that have changed, so that their patches are reread.

`python -m tests.pipelines.engine.test_patches` records them as they now are.
"""

import hashlib
import importlib
import inspect
import json
import os
from pathlib import Path

import django

RECORD = Path(__file__).with_name("patched_sources.json")


def sources():
    importlib.import_module("pipelines.engine.patches")
    originals = importlib.import_module("pipelines.engine.patching").originals
    functions = {name: inspect.unwrap(original) for name, original in sorted(originals.items())}
    return {
        name: hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:16]
        for name, function in functions.items()
        # Every model class is wrapped alike, whichever have been imported.
        if function.__module__.startswith("crewai") and not name.endswith((".call", ".acall"))
    }


def test_no_patched_function_has_changed():
    recorded, found = json.loads(RECORD.read_text()), sources()

    assert [name for name in recorded | found if recorded.get(name) != found.get(name)] == []


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "project.settings"
    django.setup()
    RECORD.write_text(json.dumps(sources(), indent=2) + "\n")
