# ruff: noqa: F811
import itertools
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from unittest.mock import Mock

import anyio
import httpx
import pytest
from django.db import OperationalError, connection
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import JSONRPCError

from memory.errors import Unavailable
from memory.jobs.job import cancel
from memory.knowledge.ingestion import upload
from memory.knowledge.models import Document
from memory.users import OPERATOR
from pipelines.models import Run
from project.accounts import revoke_tokens
from project.mcp import tools as toolbox
from project.mcp.stdio import LocalCaller, as_a_command
from project.webhooks import add_webhook
from tests.support import shape_model
from tests.support.http import HANDBOOK, QUESTION, QUOTE, cited_reply, fresh_rates  # noqa: F401
from tests.support.live import live, live_url  # noqa: F401
from tests.support.processes import wait_until
from tests.support.webhook import Webhook


@asynccontextmanager
async def connected(crewkeep, user):
    program, *arguments = map(str, (*crewkeep.program, "mcp", "--user", user))
    server = StdioServerParameters(command=program, args=arguments, env=crewkeep.env, cwd=crewkeep.folder)
    with (crewkeep.folder / "mcp.log").open("w") as log:
        async with stdio_client(server, errlog=log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session


@asynccontextmanager
async def connected_to(url, token):
    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False) as http,
        streamable_http_client(url, http_client=http) as (reading, writing, _),
        ClientSession(reading, writing) as session,
    ):
        await session.initialize()
        yield session


async def called(session, tool, **arguments):
    result = await session.call_tool(tool, arguments)
    return result.content[0].text if result.isError else result.structuredContent


async def ended(session, tool, result):
    while result["status"] in ("queued", "running"):
        result = await called(session, tool, run=result["run"], wait=30)
    return result


def fill(site):
    site.python(f"""
from memory.facts.remembering import remember
from memory.knowledge.access import get_collection, set_readers
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR, get_user
ingest(content={HANDBOOK.encode()!r}, filename="handbook.md", user=OPERATOR)
ingest(content={HANDBOOK.encode()!r}, filename="board.md", collection="board", user=OPERATOR)
set_readers(collection=get_collection("board"), groups=[])
remember(user=get_user("bob"), text="My locker is 4417")
""")


def test_the_official_client_calls_each_tool_as_the_one_user(crewkeep):
    fill(crewkeep)

    async def talk():
        async with connected(crewkeep, "alice") as session:
            call = partial(called, session)
            tools = (await session.list_tools()).tools
            assert {"search_policies", "recall", "remember", "ask", "start_run", "get_run"} <= {t.name for t in tools}
            assert all(tool.description and "user" not in tool.inputSchema["properties"] for tool in tools)

            hits = (await call("search_policies", query=QUESTION))["result"]
            assert QUOTE in hits[0]["text"]
            assert {hit["document"] for hit in hits} == {"handbook.md"}

            await call("remember", text="My locker is 12", key="locker")
            fact = await call("remember", text="我的 locker 是 13", key="locker")
            recalled = (await call("recall", query="locker", kind="fact", user="bob"))["result"]
            assert [(hit["id"], hit["text"]) for hit in recalled] == [(fact["id"], "我的 locker 是 13")]

            relation = {"subject": "Tom", "predicate": "manages", "object": "Apollo"}
            [kept] = (await call("remember", text="Tom manages Apollo", relation=relation))["relations"]
            assert kept.items() >= relation.items()

            assert "secrets are not remembered" in await call("remember", text="My password is hunter2!x")
            assert "ISO 8601" in await call("search_policies", query="leave", as_of="last May")

            answer = await ended(session, "get_answer", await call("ask", question=QUESTION))
            assert (answer["status"], answer["citations"][0]["document"]) == ("succeeded", "handbook.md")

    anyio.run(talk)


def test_without_a_server_a_crew_runs_while_the_other_tools_answer(crewkeep, chat_model):
    release = threading.Event()
    chat_model.default = lambda request: release.wait(240) and shape_model.reply(request)
    crewkeep.env |= chat_model.environment | {"SCRIPTED_URL": chat_model.url}
    crewkeep.run("add_crew", "plain", shape_model.source("plain"))

    async def talk():
        async with connected(crewkeep, "alice") as session:
            run = await called(session, "start_run", crew="plain", inputs={"topic": "sheep"})
            await anyio.to_thread.run_sync(wait_until, lambda: chat_model.requests)
            assert (await called(session, "get_run", run=run["run"]))["status"] == "running"
            release.set()
            return await ended(session, "get_run", run)

    try:
        assert anyio.run(talk)["status"] == "succeeded"
    finally:
        release.set()


@pytest.mark.processes
@pytest.mark.parametrize("size", ["crewkeep", "clustered"])
def test_the_official_client_reaches_serve_as_its_tokens_user_alone(request, size, chat_model):
    site = request.getfixturevalue(size)
    fill(site)
    chat_model.default = lambda asked: cited_reply(asked) if QUOTE in asked.text else shape_model.reply(asked)
    site.env |= chat_model.environment | {"SCRIPTED_URL": chat_model.url}
    site.run("add_crew", "plain", shape_model.source("plain"))
    own, service = (site.json("token", "--user", *more)["token"] for more in (["alice"], ["portal", "--service"]))
    url = f"{site.serve().url}/mcp"
    if size == "clustered":
        site.worker()

    async def talk():
        async with connected_to(url, own) as alice, connected_to(f"{url}?user=bob", service) as bob:
            assert {"name": "plain", "required_inputs": ["topic"]} in (await called(alice, "list_crews"))["result"]
            run = await called(alice, "start_run", crew="plain", inputs={"topic": "sheep\x00"}, key="once")
            assert (await called(alice, "start_run", crew="plain", key="once"))["run"] == run["run"]
            answer = await ended(alice, "get_answer", await called(alice, "ask", question=QUESTION))
            assert "25 days" in answer["answer"]
            assert [each["document"] for each in answer["citations"]] == ["handbook.md"]
            assert (await ended(alice, "get_run", run))["status"] == "succeeded"

            for tool in ("get_run", "get_answer", "cancel_run"):
                assert "There is no run" in await called(bob, tool, run=answer["run"])
            found = {}

            async def recall(session, number):
                found[session, number] = await called(session, "recall", query="locker", kind="fact")

            async with anyio.create_task_group() as calls:
                for session, number in itertools.product([alice, bob], range(5)):
                    calls.start_soon(recall, session, number)
            assert {(session, "4417" in str(hits)) for (session, _), hits in found.items()} == {
                (alice, False),
                (bob, True),
            }

    anyio.run(talk)


def post(client, tool, *, path="/mcp", token=None, **arguments):
    headers = {"Accept": "application/json, text/event-stream"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return client.post(path, json=message, headers=headers)


def refusal_in(response):
    error = JSONRPCError.model_validate(response.json() | {"id": 0}).error
    return response.status_code, error.data


def tool_error_in(response):
    result = response.json()["result"]
    assert result["isError"]
    return result["content"][0]["text"]


def test_a_refusal_is_an_error_of_the_protocol(live, settings):
    wrong = post(live, "list_crews", token="ck_wrong")
    assert (refusal_in(wrong), wrong.headers["WWW-Authenticate"].split()[0]) == ((401, "unauthorized"), "Bearer")
    assert refusal_in(post(live, "list_crews", path="/mcp?user=bob")) == (403, "forbidden")
    assert refusal_in(live.get("/mcp")) == (405, "method_not_allowed")
    assert refusal_in(live.post("/mcp", content=b"\xff{")) == (400, "bad_request")
    assert refusal_in(post(live, "recall", query=[0] * 1_000_000)) == (413, "too_large")
    assert refusal_in(post(live, "recall", query="a" * 5_000_000)) == (413, "too_large")
    assert "validation error" in tool_error_in(post(live, "recall", query="tea", limit=0))

    settings.CREWKEEP_RUNS_PER_MINUTE = 1
    assert live.post("/api/v1/ask", json={"question": QUESTION}).status_code == 202
    assert "Try again in" in tool_error_in(post(live, "ask", question=QUESTION))
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 1
    assert refusal_in(post(live, "list_crews")) == (429, "rate_limited")


def test_a_token_that_is_revoked_during_a_wait_gets_no_result(live, user):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(post, live, "ask", question=QUESTION, wait=60)
        run = wait_until(user.runs.first)
        revoke_tokens(user.tokens.all())
        cancel(run)

        assert "no longer valid" in tool_error_in(waiting.result())


@pytest.mark.parametrize("error", [Unavailable("bucket-17 is down"), KeyError("bucket-17")])
def test_the_cause_of_a_fault_stays_on_the_server(live, monkeypatch, error):
    monkeypatch.setattr(toolbox, "search", Mock(side_effect=error))

    text = tool_error_in(post(live, "search_policies", query="leave"))

    assert "log" in text
    assert "bucket-17" not in text


def test_a_malformed_message_leaves_none_of_its_words_in_the_log(live, caplog):
    for more in ({"id": 1}, {}):
        message = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "remember", "arguments": "zebrafinch"}}
        live.post("/mcp", json=message | more, headers={"Accept": "application/json, text/event-stream"})

    assert "Failed to validate request" in caplog.text
    assert "zebrafinch" not in caplog.text


def test_only_the_protocol_reaches_standard_output_and_the_server_ends_with_its_input(crewkeep):
    # Stands for a library that prints, from Python and from C, while the server runs.
    code = """
import atexit, os
from django.core.management import call_command
atexit.register(print, "noise")
atexit.register(os.write, 1, b"noise")
call_command("mcp", "--user", "alice")
"""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    command = [*crewkeep.program, "shell", "--no-imports", "-c", code]

    done = subprocess.run(command, input=request + "\n", env=crewkeep.env, capture_output=True, text=True, check=True)

    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "Crewkeep"
    assert done.stderr.count("noise") == 2


def test_the_jobs_that_a_tool_queues_are_done_while_the_server_runs(transactional_db):
    def tool():
        upload(content=HANDBOOK.encode(), filename="handbook.md", user=OPERATOR)

    as_a_command(tool)

    assert Document.objects.get().name == "handbook.md"


def test_a_run_that_a_tool_cancels_is_told_to_its_webhook(transactional_db, user):
    run = Run.objects.create(user=user, crew="gone", status="waiting")
    with Webhook() as receiver:
        add_webhook(url=receiver.url)

        anyio.run(LocalCaller("alice").call, lambda user: cancel(run))

    assert [event["type"] for event in receiver.received] == ["run.cancelled"]


def test_no_tool_waits_for_the_jobs_that_a_run_has_queued(transactional_db, user, settings):
    settings.CREWKEEP_WEBHOOK_TIMEOUT_SECONDS = 60
    local = LocalCaller("alice")
    with Webhook(status=None) as hanging, Webhook() as second:
        for receiver in (hanging, second):
            add_webhook(url=receiver.url)
        run = Run.objects.create(user=user, crew="gone")
        anyio.run(local.wait, run, 0)
        worker = local.working[run.pk]
        wait_until(lambda: hanging.requests)

        assert anyio.run(local.call, str) == "alice"
        sent_by_the_tool = len(second.requests)

        hanging.closed.set()
        worker.join()

    assert (sent_by_the_tool, len(second.requests)) == (0, 1)


def test_a_tool_keeps_its_result_when_the_database_fails_under_a_later_job(transactional_db, caplog):
    def fail_once(*query):
        connection.execute_wrappers.remove(fail_once)
        raise OperationalError("database is locked")

    def tool():
        upload(content=HANDBOOK.encode(), filename="handbook.md", user=OPERATOR)
        connection.execute_wrappers.append(fail_once)
        return "stored"

    assert as_a_command(tool) == "stored"
    assert "left for a server" in caplog.text


def test_a_server_that_nobody_asks_for_mcp_does_not_load_its_sdk(crewkeep):
    assert crewkeep.python("import sys, project.urls; print('mcp' in sys.modules)") == "False"
