"""A question's whole path, as separate processes."""

import os

import httpx
import pytest

from project.management.commands.demo import HANDBOOKS
from tests.support.chat_server import ToolCall

QUESTION = "What is the hotel limit in London?"
QUOTE = "In London, New York and Tokyo it is $260 a night."


def test_a_worker_answers_through_every_server_and_the_report_is_in_the_bucket(
    distributed, chat_model, s3_server, chroma_server
):
    distributed.env["CREWKEEP_EMBEDDER"] = "onnx:Xenova/all-MiniLM-L6-v2"
    chat_model.script(
        ToolCall("search_policies", {"query": "hotel"}),
        QUOTE,
        "The limit for a hotel is $180 a night.",
    )
    chat_model.default = {"facts": []}
    # Only the worker knows of the model, so a written answer can come from no other process.
    distributed.worker("--concurrency", 1, **chat_model.environment)
    distributed.json("ingest", HANDBOOKS / "staff-handbook.md")
    distributed.json("reindex")

    result = distributed.json("ask", QUESTION, "--user", "alice", "--report")

    assert (result["basis"], result["answer"]) == ("checked", f"{QUOTE[:-1]} [1].")
    assert [(cited["clause"], cited["quote"]) for cited in result["citations"]] == [("3.1", QUOTE)]
    assert QUOTE in chat_model.requests[1].tool_results[0]
    stored = s3_server.client().get_object(Bucket=distributed.env["CREWKEEP_S3_BUCKET"], Key=result["report"])
    report = stored["Body"].read().decode()
    assert all(part in report for part in (QUESTION, "is $180 a night [1].", QUOTE))
    collections = f"{chroma_server.url}/api/v2/tenants/default_tenant/databases/default_database/collections"
    assert [httpx.get(f"{collections}/{each['id']}/count").json() for each in httpx.get(collections).json()] == [14]


@pytest.mark.skipif("REAL_MODEL_URL" not in os.environ, reason="set REAL_MODEL_URL to an OpenAI-compatible server")
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("question", "name"), [(QUESTION, "staff-handbook.md"), ("试用期多长时间？", "员工手册.md")])
def test_a_real_model_however_weak_gives_a_checked_answer_or_quoted_clauses(crewkeep, question, name):
    crewkeep.env["CREWKEEP_LLM_BASE_URL"] = os.environ["REAL_MODEL_URL"]
    crewkeep.env["CREWKEEP_LLM_MODEL"] = os.environ.get("REAL_MODEL_NAME", "HuggingFaceTB/SmolLM2-135M-Instruct")
    crewkeep.run("ingest", HANDBOOKS / name)
    texts = {clause["clause"]: clause["text"] for clause in crewkeep.json("clauses", name)}

    result = crewkeep.json("ask", question, "--report")

    assert result["basis"] in ("checked", "quoted")
    assert result["citations"]
    assert all(cited["quote"] in texts[cited["clause"]] for cited in result["citations"])
    assert result["citations"][0]["clause"] in (crewkeep.home / "files" / result["report"]).read_text(encoding="utf-8")
    assert crewkeep.json("runs", "show", result["run"])["usage"]["completion_tokens"] > 0
