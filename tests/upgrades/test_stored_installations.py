import json
import tarfile
from pathlib import Path

import pytest

from tests.support.installation import Installation
from tests.upgrades.record import ANALYSIS, CHAT, EMBEDDER, RUN, add_flow

RECORDED = sorted(Path(__file__).parent.glob("*.tar.xz"))


def test_the_first_release_is_among_them():
    assert "1.0.0.tar.xz" in [path.name for path in RECORDED]


def unpacked(recorded, folder, **env):
    crewkeep = Installation(folder, **env)
    with tarfile.open(recorded) as tar:
        tar.extractall(crewkeep.home, filter="data")
    return crewkeep


@pytest.mark.processes
@pytest.mark.parametrize("recorded", RECORDED, ids=lambda path: path.name)
def test_a_stored_installation_opens_whole(recorded, tmp_path, chat_model):
    crewkeep = unpacked(recorded, tmp_path / "upgraded")

    def city(user, *options):
        return [hit["text"] for hit in crewkeep.json("recall", "works", "--user", user, "--kind", "fact", *options)]

    def old_chat():
        return [
            (row["role"], row["content"]) for row in crewkeep.json("history", "--user", "alice", "--session", "old")
        ]

    assert "300" in crewkeep.json("search", "hotel", "--as-of", "2023-06-01")[0]["text"]
    assert (city("alice"), old_chat()) == (["Works in Chengdu."], CHAT)
    assert crewkeep.json("recall", "locker", "--user", "alice", "--kind", "message")[0]["text"] == CHAT[0][1]
    assert crewkeep.json("archive", "--verify")["problems"] == []

    answer = crewkeep.json("ask", "What may a night in a hotel cost?", "--user", "alice", "--report", "--key", "asked")
    assert "500" in answer["citations"][0]["quote"]
    assert "500" in (crewkeep.home / "files" / answer["report"]).read_text()
    assert crewkeep.json("runs", "export", answer["run"])["calls"]

    for name in ("memory.jsonl", "memory.md"):
        crewkeep.run("import_memory", crewkeep.home / name, "--user", name)
        assert city(name, "--as-of", "2024-02-01") == ["Works in Suzhou."]

    chat_model.script("Saved.")
    resumed = crewkeep.json(*RUN, **chat_model.environment)
    assert (resumed["status"], resumed["usage"]["tool_calls"], len(chat_model.requests)) == ("succeeded", 1, 1)
    assert json.loads((crewkeep.home / "files" / resumed["output"]).read_text()) == ANALYSIS

    crewkeep.run("restore_backup", "latest", "--yes")
    assert old_chat() == CHAT


@pytest.mark.processes
@pytest.mark.parametrize(
    "recorded", [path for path in RECORDED if path.name != "1.0.0.tar.xz"], ids=lambda path: path.name
)
def test_stored_vectors_flow_checkpoints_and_forgettings_open(recorded, tmp_path):
    crewkeep = unpacked(recorded, tmp_path / "upgraded", **EMBEDDER)

    # No word is shared, so only the archive's vectors can find it.
    [hit, *_] = crewkeep.json("recall", "lodging price", "--user", "alice", "--kind", "message")
    assert "hotel" in hit["text"]

    add_flow(crewkeep)
    waiting = crewkeep.json("run", "order", "--user", "carol", "--key", "waiting", check=False)
    number = waiting["approval"]["draft"].removeprefix("Send ").removesuffix("?")
    assert crewkeep.json("runs", "approve", waiting["run"], "--comment", "Sent")["output"] == f"Sent {number} in 2024"

    crewkeep.run("restore_backup", "latest", "--yes")
    assert crewkeep.json("recall", "peanuts", "--user", "bob") == []
