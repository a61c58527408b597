"""Streams and the OpenAI endpoint on a real `serve`, in both sizes."""

import os
import pty
import subprocess

import httpx
import openai
import pytest

from tests.support.assistant import Assistant
from tests.support.chat_server import Pieces
from tests.support.http import HANDBOOK, QUESTION, QUOTE
from tests.support.live import Gate, shown, stream_of

pytestmark = pytest.mark.processes

CARRY = "Five of them carry over."
ANSWER = f"{QUOTE[:-1]} [1]. {CARRY[:-1]} [1]."
EXPIRE_LEASES = """
from django.db.models import F
from pipelines.models import Run
Run.objects.filter(status="running").update(lease_expires_at=F("created_at"))
"""


def prepare(installation, chat_model):
    installation.env |= chat_model.environment
    (installation.folder / "handbook.md").write_text(HANDBOOK)
    installation.run("ingest", "handbook.md", CREWKEEP_REDIS_URL="")
    return Assistant(chat_model)


@pytest.mark.parametrize("size", ["crewkeep", "clustered"])
def test_the_openai_client_gets_cited_answers_and_a_stream_resumes_after_a_kill(size, request, chat_model):
    installation = request.getfixturevalue(size)
    assistant = prepare(installation, chat_model)
    alice, bob = (installation.json("token", "--user", name)["token"] for name in ("alice", "bob"))
    server = installation.serve()
    if size == "clustered":
        installation.worker()
    asked = {"model": "policy-assistant", "messages": [{"role": "user", "content": QUESTION}]}

    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=alice) as client:
        assert [model.id for model in client.models.list()] == [client.models.retrieve("policy-assistant").id]
        with pytest.raises(openai.AuthenticationError, match="invalid_api_key"):
            client.with_options(api_key="ck_wrong").models.list()

        gate, chunks = Gate(), []
        assistant.replies.extend([f"{QUOTE} {CARRY}", Pieces(f"{QUOTE} ", gate, CARRY)])
        whole = client.chat.completions.create(**asked)
        for chunk in client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True}):
            chunks.append(chunk)
            if len(chunks) == 2:
                gate.set()

    content = whole.choices[0].message.content
    assert content == f"{ANSWER}\n\n**Cited clauses**\n\n[1] handbook.md, version 1, 2\n> {QUOTE} {CARRY}"
    assert whole.crewkeep["citations"][0]["quote"] == chunks[-2].crewkeep["citations"][0]["quote"] == f"{QUOTE} {CARRY}"
    assert chunks[1].choices[0].delta.content == f"{QUOTE[:-1]} [1]."
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == content
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage) == ("stop", whole.usage)

    def caller(url, token):
        return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120)

    gate = Gate()
    assistant.replies.extend([Pieces(f"{QUOTE} ", gate, CARRY), f"{QUOTE} {CARRY}"])
    with caller(server.url, alice) as client:
        run = client.post("/api/v1/ask", json={"question": QUESTION}).json()["run"]
        with stream_of(client, run) as before:
            before.until("sentence")
            server.kill()
    gate.set()
    if size == "crewkeep":
        installation.python(EXPIRE_LEASES)
    url = installation.serve().url
    with caller(url, alice) as client, stream_of(client, run, after=before) as after, caller(url, bob) as stranger:
        assert after.until("end")["output"] == ANSWER
        assert stranger.get(f"/api/v1/runs/{run}/stream").status_code == 404

    assert shown(before, after) == {"answer": ANSWER}
    if size == "crewkeep":
        # The worker died with the server, so its run began again.
        assert after.all("discard") == [{"parts": ["answer"]}]


def test_ask_in_a_terminal_shows_a_sentence_while_the_model_writes(crewkeep, chat_model):
    gate = Gate()
    prepare(crewkeep, chat_model).replies.append(Pieces(f"{QUOTE} ", gate, CARRY))
    screen, terminal = pty.openpty()
    options = {"env": crewkeep.env | {"TERM": "xterm"}, "cwd": crewkeep.folder, "stdin": subprocess.DEVNULL}

    def read_until(words):
        text = b""
        while words not in text:
            text += os.read(screen, 1000)
        return text

    with subprocess.Popen([*crewkeep.program, "ask", QUESTION], stdout=terminal, **options) as asking:
        os.close(terminal)
        assert b"carry over" not in read_until(b"annual leave [1].")
        gate.set()
        assert ANSWER.encode() in read_until(b"For a follow-up")
    os.close(screen)
    assert asking.returncode == 0
