"""The routes come from the API's own list, so a new body is tried as soon as it is added."""

import re
import uuid

import pytest

from project.api.urls import api as routes

MANY = 20_000
WRONG = [[0] * MANY, [{"role": 0}] * MANY, [[]] * MANY, dict.fromkeys(map(str, range(MANY)), 0)]


def bodies():
    schema = routes.get_openapi_schema()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            if name := re.search(r"schemas/(\w+)", str(operation.get("requestBody"))):
                url = re.sub(r"{\w+}", str(uuid.uuid4()), path.removeprefix("/api/v1"))
                yield method.upper(), url, schema["components"]["schemas"][name[1]]["properties"]


@pytest.fixture
def mistakes_described(monkeypatch):
    """How many mistakes validation has collected for each refusal, before the response is cut to size."""
    counts, describe = [], routes.validation_error_from_error_contexts

    def count(contexts):
        counts.append(sum(context.pydantic_validation_error.error_count() for context in contexts))
        return describe(contexts)

    monkeypatch.setattr(routes, "validation_error_from_error_contexts", count)
    return counts


@pytest.mark.slow
def test_no_field_of_any_body_has_more_than_a_few_of_its_mistakes_described(api, settings, mistakes_described):
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 0
    for method, url, fields in bodies():
        containers = [name for name, field in fields.items() if re.search("array|object|schemas", str(field))]
        for body in [WRONG[-1], *({name: wrong} for name in containers for wrong in WRONG)]:
            assert api.send(method, url, body).status_code in (400, 404, 413, 422)
            assert max(mistakes_described, default=0) < 50, (method, url, list(body)[:1])

    assert len(mistakes_described) > 30


def test_the_first_mistakes_are_still_named(api):
    body = {**WRONG[-1], "text": 1, "categories": ["work", *WRONG[0]]}

    named = [each["field"] for each in api.send("POST", "/memories", body).json()["error"]["fields"]]

    assert named[:3] == ["text", "categories.1", "0"]
