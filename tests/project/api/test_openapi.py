"""Schemathesis makes requests from the OpenAPI document, sound and unsound, and checks each response against it."""

import pytest
import schemathesis
from bs4 import BeautifulSoup
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.knowledge.models import Document, Ingestion
from pipelines.assistant.questions import ask
from tests.support.http import QUESTION, Api

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def schema(db, settings, monkeypatch):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = settings.CREWKEEP_RUNS_PER_MINUTE = 0
    # No worker runs here, so `wait` would only sleep.
    # As Django's test client does, so that the end of a request leaves the test's transaction open.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def real_ids(user, handbook):
    """Random ids would reach nothing but 404."""
    user.is_superuser = True
    user.save()
    Ingestion.objects.update(user=user)
    run = ask(user=user, question=QUESTION, report="md")
    drain()
    return {
        "run_id": str(run.pk),
        "session": run.conversation.session,
        "event_id": str(user.messages.get(role="user").event_id),
        "memory_id": str(remember(user=user, text="I like tea").pk),
        "document_id": Document.objects.get().pk,
        "upload_id": Ingestion.objects.get().pk,
        "reference": str(run.artifacts.get().pk),
    }


@pytest.mark.slow
@pytest.mark.parametrize("examples", [4, pytest.param(150, marks=[pytest.mark.exhaustive, pytest.mark.timeout(3600)])])
def test_no_generated_request_breaks_the_server_or_the_document(schema, real_ids, user, examples):
    headers = {"Authorization": f"Bearer {Api(user).token}"}
    operations = [result.ok() for result in schema.get_all_operations()]
    succeeded = set()

    def try_out(operation):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=examples, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(case=cases, with_random_ids=st.booleans())
        def call(case, with_random_ids):
            if not with_random_ids:
                case.path_parameters = {name: real_ids[name] for name in case.path_parameters or {}}
                (case.query or {}).pop("user", None)
            if case.call_and_validate(headers=headers, checks=CHECKS).status_code < 300:
                succeeded.add(operation.label)

        call()

    for operation in sorted(
        operations, key=lambda operation: operation.method == "delete" or "forget" in operation.path
    ):
        try_out(operation)

    assert len(succeeded) > len(operations) / 2


def test_the_docs_page_takes_all_of_its_files_from_this_server(client):
    page = BeautifulSoup(client.get("/api/v1/", follow=True).text, "lxml")

    files = [tag.get("src") or tag["href"] for tag in page.select("script[src], link")]

    assert [client.get(file).status_code for file in files if file.startswith("/static/")] == [200] * 4
    assert len(files) == 4
