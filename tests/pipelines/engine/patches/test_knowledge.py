import pytest
from django.core.management import CommandError

from memory.jobs import wait_for
from memory.jobs.job import Status
from pipelines.runs.control import retry_run

KNOWING = """
    from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
    from crewai.knowledge.source.text_file_knowledge_source import TextFileKnowledgeSource

    def build():
        task = step("Say where the sheep are kept.", worker())
        return crew_of(task, knowledge_sources=[{source}], embedder={embedder})
"""
FILE = "TextFileKnowledgeSource(file_paths=['farm.txt'])"
# Past what a small model reads of a text, and within one of CrewAI's pieces.
FARM = "Invoices are paid on Fridays by the treasurer. " * 60 + "The sheep are kept in the upper field."


@pytest.fixture
def add_knowing(add_code, model):
    model.default = lambda request: "Where are the sheep kept?"
    return lambda source=FILE, embedder=None: add_code(
        KNOWING.format(source=source, embedder=embedder), files={"knowledge/farm.txt": FARM}
    )


@pytest.mark.parametrize("embedder", [None, {"provider": "openai"}])
def test_knowledge_without_a_key_uses_the_configured_embedder_once(
    embedder, add_knowing, run_crew, model, embedding_server
):
    add_knowing(embedder=embedder)

    runs = [run_crew("mine") for _ in range(2)]

    assert [(run.status, run.error) for run in runs] == [(Status.SUCCEEDED, "")] * 2
    assert "upper field" in model.requests[-1].text
    assert sum("upper field" in text for text in embedding_server.texts) == 1


def test_a_crews_own_embedder_is_used_when_it_has_a_key(add_knowing, run_crew, model, embedding_server, settings):
    settings.CREWKEEP_EMBEDDER = "none"
    config = {"api_key": "sk-own-0123456789", "api_base": embedding_server.url, "model_name": "own"}
    add_knowing(
        "StringKnowledgeSource(content='The sheep are kept in the barn.')", {"provider": "openai", "config": config}
    )

    assert [run_crew("mine").error for _ in range(2)] == ["", ""]
    assert "in the barn" in model.requests[-1].text
    assert (len(embedding_server.texts), set(embedding_server.keys)) == (2, {"sk-own-0123456789"})


@pytest.mark.slow
def test_knowledge_that_cannot_be_loaded_or_searched_fails_the_run(add_knowing, run_crew, model, embedding_server):
    add_knowing()
    embedding_server.status = 400
    run = run_crew("mine")
    assert (run.status, model.requests) == (Status.FAILED, [])
    assert "400" in run.error

    embedding_server.status = 200
    model.script(lambda _: setattr(embedding_server, "status", 400) or "Where?")
    assert wait_for(retry_run(run=run)).status == Status.FAILED
    assert len(model.requests) == 1


def test_knowledge_with_no_embedder_at_all_fails_the_run(add_knowing, run_crew):
    add_knowing()

    assert "knowledge could not be loaded: it has no embedder" in run_crew("mine").error


def test_a_missing_knowledge_file_is_refused_when_the_crew_is_added(add_knowing):
    with pytest.raises(CommandError, match=r"gone\.txt"):
        add_knowing(FILE.replace("farm", "gone"))
