"""What the template process imports before it forks. Nothing of Crewkeep's, which reads its settings on import."""

import gc
import importlib
import os

from tests.support.certificates import parse_each_bundle_once

LIBRARIES = """
    boto3 boto3.s3.transfer celery.app.base celery.apps.worker celery.beat celery.concurrency.prefork celery.worker
    chromadb crewai crewai.llms.providers.openai.completion crewai.project django.contrib.admin
    django.core.management.commands.migrate django.core.management.commands.shell django.core.wsgi
    django.db.backends.postgresql.base django.db.backends.sqlite3.base django.template.defaulttags django_stubs_ext
    docx environ filelock httpx huggingface_hub kombu.transport.redis markdown_it numpy onnxruntime
    openai.resources.chat prometheus_client psycopg2.extras redis regex rich.progress rich.table tokenizers uvicorn
"""

# As Crewkeep's settings do before any of these is imported.
os.environ.update(
    ANONYMIZED_TELEMETRY="False",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
)
parse_each_bundle_once()
gc.disable()
for name in LIBRARIES.split():
    importlib.import_module(name)
# A collection in a fork would touch, and so copy, every page of these.
gc.freeze()
gc.enable()
