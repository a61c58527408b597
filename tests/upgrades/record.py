"""Records an installation with today's code: python -m tests.upgrades.record NAME."""

import json
import sqlite3
import sys
import tarfile
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import tests.support.environment  # noqa: F401
from tests.support.chat_server import ChatServer, ToolCall
from tests.support.installation import Installation
from tests.support.processes import wait_until

ANALYSIS = {"items": [{"name": "Tea", "sales": 120}], "total": 120, "best": "Tea", "findings": ["Only tea sold."]}
RUN = ("run", "sales-analysis", "--user", "alice", "--input", "figures=Tea 120", "--key", "half-finished")
CHAT = [("user", "My locker is 4417. 我喜欢靠窗的座位。"), ("assistant", "Noted.")]
EMBEDDER = {"CREWKEEP_EMBEDDER": "onnx:Xenova/all-MiniLM-L6-v2"}
FLOW = """
from datetime import date
from uuid import uuid4
from crewai.flow import Flow, listen, start

class Order(Flow):
    @start()
    def draft(self):
        self.state["day"] = date(2024, 5, 1)
        return uuid4()

    @listen(draft)
    def confirm(self, number):
        return f"{input(f'Send {number}?')} {number} in {self.state['day'].year}"
"""


def fill(crewkeep):
    for year, limit in [(2023, 300), (2024, 500)]:
        (crewkeep.folder / "travel.txt").write_text(
            f"Article 1 Hotels\nA night in a hotel costs at most {limit} dollars."
        )
        crewkeep.run("ingest", "travel.txt", "--effective", f"{year}-01-01")
    crewkeep.run("remember", "Works in Suzhou.", "--user", "alice", "--key", "city", "--at", "2024-01-10")
    crewkeep.run("remember", "Works in Chengdu.", "--user", "alice", "--key", "city", "--at", "2024-03-10")
    crewkeep.run("remember", "Is allergic to peanuts.", "--user", "bob")
    rows = [
        {
            "user": "alice",
            "session": "old",
            "id": n,
            "role": role,
            "created_at": "2024-02-01T09:00:00Z",
            "content": text,
        }
        for n, (role, text) in enumerate(CHAT)
    ]
    (crewkeep.folder / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    crewkeep.run("import_chats", "chat.jsonl")
    crewkeep.run("ask", "What may a night in a hotel cost?", "--user", "alice", "--report", "--key", "asked")
    crewkeep.run("archive", CREWKEEP_CHAT_RETENTION_DAYS="0", CREWKEEP_RUN_RETENTION_DAYS="0")
    for name in ("memory.jsonl", "memory.md"):
        crewkeep.run("export_memory", "--user", "alice", "--output", crewkeep.home / name)
    crewkeep.run("backup")


def forget_after_the_backup(crewkeep):
    """Only the ledger in storage can tell the restored database of this."""
    crewkeep.run("forget", "--user", "bob", "--scope", "/")


def add_flow(crewkeep):
    (crewkeep.folder / "order").mkdir()
    (crewkeep.folder / "order" / "order.py").write_text(FLOW)
    crewkeep.run("add_crew", "order", "order/order.py")


def interrupt_a_run(crewkeep):
    """Kill it in its second task, after its tool call."""
    killed = threading.Event()
    with ChatServer() as model:
        write = ToolCall("write_file", {"name": "analysis.json", "content": json.dumps(ANALYSIS)})
        model.script(ANALYSIS, write, lambda request: killed.wait(120) and "Saved.")
        process = crewkeep.start(*RUN, CREWKEEP_LEASE_SECONDS="1", **model.environment)
        wait_until(lambda: len(model.requests) == 3, seconds=120)
        process.kill()
        killed.set()


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def record(target):
    with tempfile.TemporaryDirectory() as folder, Installation(folder, **EMBEDDER) as crewkeep:
        fill(crewkeep)
        forget_after_the_backup(crewkeep)
        add_flow(crewkeep)
        crewkeep.run("run", "order", "--user", "carol", "--key", "waiting", check=False)
        interrupt_a_run(crewkeep)
        with closing(sqlite3.connect(crewkeep.home / "crewkeep.sqlite3")) as database:
            # The Flow's folder is not recorded, so whoever opens this adds it again.
            database.executescript("UPDATE pipelines_crew SET source = 'order.py' WHERE name = 'order'; VACUUM")
        # Mode x, because a recorded installation is never replaced.
        with tarfile.open(target, "x:xz") as tar:
            for name in ("crewkeep.sqlite3", "files", "memory.jsonl", "memory.md"):
                tar.add(crewkeep.home / name, name, filter=anonymous)


if __name__ == "__main__":
    record(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"))
