import json
import subprocess
from contextlib import asynccontextmanager

import anyio
from django.db import OperationalError, connection
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from memory.knowledge.ingestion import upload
from memory.knowledge.models import Document
from memory.users import OPERATOR
from project.mcp_server import off_the_loop
from tests.support.http import HANDBOOK, QUESTION, QUOTE


@asynccontextmanager
async def connected(crewkeep, user):
    program, *arguments = map(str, (*crewkeep.program, "mcp", "--user", user))
    server = StdioServerParameters(command=program, args=arguments, env=crewkeep.env, cwd=crewkeep.folder)
    with (crewkeep.folder / "mcp.log").open("w") as log:
        async with stdio_client(server, errlog=log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session


def test_the_official_client_calls_each_tool_as_the_one_user(crewkeep):
    crewkeep.python(f"""
from memory.facts.remembering import remember
from memory.knowledge.access import get_collection, set_readers
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR, get_user
ingest(content={HANDBOOK.encode()!r}, filename="handbook.md", user=OPERATOR)
ingest(content={HANDBOOK.encode()!r}, filename="board.md", collection="board", user=OPERATOR)
set_readers(collection=get_collection("board"), groups=[])
remember(user=get_user("bob"), text="My locker is 4417")
""")

    async def talk():
        async with connected(crewkeep, "alice") as session:

            async def call(tool, **arguments):
                result = await session.call_tool(tool, arguments)
                return result.content[0].text if result.isError else result.structuredContent

            tools = (await session.list_tools()).tools
            assert [tool.name for tool in tools] == ["search_policies", "recall", "remember"]
            assert all(tool.description and "user" not in tool.inputSchema["properties"] for tool in tools)

            hits = (await call("search_policies", query=QUESTION))["result"]
            assert QUOTE in hits[0]["text"]
            assert {hit["document"] for hit in hits} == {"handbook.md"}

            await call("remember", text="My locker is 12", key="locker")
            fact = await call("remember", text="我的 locker 是 13", key="locker")
            recalled = (await call("recall", query="locker", kind="fact", user="bob"))["result"]
            assert [(hit["id"], hit["text"]) for hit in recalled] == [(fact["id"], "我的 locker 是 13")]

            assert "secrets are not remembered" in await call("remember", text="My password is hunter2!x")
            assert "ISO 8601" in await call("search_policies", query="leave", as_of="last May")

    anyio.run(talk)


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

    anyio.run(off_the_loop(tool))

    assert Document.objects.get().name == "handbook.md"


def test_a_tool_keeps_its_result_when_the_database_fails_under_a_later_job(transactional_db, caplog):
    def fail_once(*query):
        connection.execute_wrappers.remove(fail_once)
        raise OperationalError("database is locked")

    def tool():
        upload(content=HANDBOOK.encode(), filename="handbook.md", user=OPERATOR)
        connection.execute_wrappers.append(fail_once)
        return "stored"

    assert anyio.run(off_the_loop(tool)) == "stored"
    assert "left for a server" in caplog.text
