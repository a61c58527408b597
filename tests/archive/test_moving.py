import json

import pytest
from django.core.management import CommandError
from filelock import FileLock

from memory import storage

FILL = """
import memory.recall.cache
from django.contrib.auth.models import Group, Permission
from django.test import override_settings
from archive.archiving import archive
from memory.facts.remembering import remember
from memory.jobs import wait_for
from memory.knowledge.ingestion import ingest
from memory.recall.embeddings import reindex_memories
from memory.users import OPERATOR, get_user
from pipelines.assistant.questions import ask
from tests.support.archives import MARCH, say

ann = get_user("ann")
ann.groups.add(Group.objects.create(name="人事"))
ann.user_permissions.add(Permission.objects.get(codename="view_fact"))
ingest(content="# 年假\\n\\n第一条 员工每年有十天年假。".encode(), filename="年假.md", user=OPERATOR)
remember(user=ann, text="Works in Suzhou", key="city")
remember(user=ann, text="Works in Chengdu", key="city")
wait_for(ask(user=ann, question="员工每年有几天年假？", session="s", report="md"))
say(ann, "b", "a", "c")
say(ann, "A golden retriever", session="pets", at=MARCH.replace(month=2))
reindex_memories()
with override_settings(CREWKEEP_CHAT_RETENTION_DAYS=0, CREWKEEP_RUN_RETENTION_DAYS=0):
    archive()
memory.recall.cache.SNAPSHOT_AFTER = 1
memory.recall.cache.cache.prepare(user_id=ann.pk)
"""

# Every row and every file, as the ORM and storage give them.
EVERYTHING = """
import hashlib, json
from django.apps import apps
from memory import storage

spell = lambda value: bytes(value).hex() if isinstance(value, bytes | memoryview) else str(value)
models = [model for model in apps.get_models(include_auto_created=True) if "celery" not in model._meta.app_label]
state = {
    model._meta.label: sorted(json.dumps(row, sort_keys=True, default=spell) for row in model._base_manager.values())
    for model in models
}
state["files"] = {each.key: hashlib.sha256(storage.read(each.key)).hexdigest() for each in storage.walk("")}
print(json.dumps(state))
"""

CARRY_ON = """
from archive.cold.reconciliation import verify
from memory.chats.summaries import summarise
from memory.knowledge.retrieval import search
from memory.users import get_user
from tests.support.archives import contents, say
from tests.support.memories import recalled

ann = get_user("ann")
assert recalled(ann, "dog", kinds=["message"])[0] == "A golden retriever"
(message,) = say(ann, "I am moving to Xiamen.")
assert "Xiamen" in summarise(conversation=message.conversation).text
assert contents(ann)[1:5] == ["b", "a", "c", "I am moving to Xiamen."]
assert search("年假", user=ann)[0].clause == "第一条"
assert verify().problems == () and get_user("new").pk > ann.pk
"""


def test_an_embedded_installation_moves_to_postgresql_and_s3_with_every_row_and_file(
    crewkeep, postgres_server, s3_server, with_embedder, settings
):
    crewkeep.env["CREWKEEP_EMBEDDER"] = settings.CREWKEEP_EMBEDDER
    before = json.loads(crewkeep.python(FILL + EVERYTHING))
    folders = {key.partition("/")[0] for key in before["files"]}
    assert folders >= {"chat-archive", "chat-vectors", "recall-index", "policy-source", "reports"}
    crewkeep.env |= s3_server.environment(s3_server.create_bucket())
    crewkeep.env["CREWKEEP_DATABASE_URL"] = postgres_server.database_url(postgres_server.create_database())

    moved = crewkeep.json("move")

    assert moved["files"] == len(before["files"])
    assert json.loads(crewkeep.python(EVERYTHING + CARRY_ON)) == before
    assert "already holds users" in crewkeep.error("move")


@pytest.mark.exhaustive
def test_a_move_from_another_home_folder_ends_with_answers_from_chroma(crewkeep, distributed, with_embedder, settings):
    for installation in (crewkeep, distributed):
        installation.env["CREWKEEP_EMBEDDER"] = settings.CREWKEEP_EMBEDDER
    (crewkeep.folder / "rules.md").write_text("Article 1 Staff get ten days of leave.\n\nArticle 2 Keep receipts.")
    crewkeep.run("ingest", "rules.md")

    distributed.run("move", "--from", crewkeep.home)

    assert distributed.json("reindex")["embedded"] == 0
    assert distributed.json("search", "holiday")[0]["clause"] == "Article 1"
    assert distributed.json("backup")["database"] == "postgresql"


def test_the_files_alone_can_move(command, settings, with_s3):
    (settings.CREWKEEP_HOME / "crewkeep.sqlite3").touch()
    for key in ("reports/年假.md", "tmp/draft"):
        (settings.MEDIA_ROOT / key).parent.mkdir(parents=True)
        (settings.MEDIA_ROOT / key).write_bytes(b"text")

    assert command("move", "--files-only") == {"rows": 0, "files": 1}
    assert storage.read("reports/年假.md") == b"text"


def test_a_move_is_refused_while_the_source_is_served(crewkeep, clustered):
    with FileLock(crewkeep.home / "locks" / "serve"):
        assert "`serve` is running" in clustered.error("move", "--from", crewkeep.home)


def test_a_move_needs_a_source_and_a_destination(command, settings):
    with pytest.raises(CommandError, match=r"has no crewkeep\.sqlite3"):
        command("move")
    (settings.CREWKEEP_HOME / "crewkeep.sqlite3").touch()
    with pytest.raises(CommandError, match="Say where to move"):
        command("move", "--files-only")
