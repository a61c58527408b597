"""Loaded before Django, so that no setting of the developer's reaches a test."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("CREWKEEP_", "OPENAI_", "OTEL_")) or (name.startswith("AWS_") and name != "AWS_CA_BUNDLE"):
        del os.environ[name]

# Tests start hundreds of processes, each of which would compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

home = tempfile.mkdtemp(prefix="crewkeep-test-")
atexit.register(shutil.rmtree, home, ignore_errors=True)

os.environ.update(
    DJANGO_SETTINGS_MODULE="project.settings",
    CREWKEEP_HOME=home,
    CREWKEEP_EMBEDDER="none",
    CREWAI_STORAGE_DIR=f"{home}/crewai",
    PYTHON_DOTENV_DISABLED="1",
    AWS_EC2_METADATA_DISABLED="true",
    # A client that was given no address fails on loopback instead of calling a vendor.
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)
