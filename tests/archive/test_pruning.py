import os
import time
from datetime import timedelta

from django.contrib.sessions.models import Session
from django.utils import timezone

from memory import storage
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Ingestion, Version
from memory.knowledge.originals import store_original
from memory.models import Message, RecallLog
from memory.users import OPERATOR
from pipelines.learning.models import Learning
from pipelines.models import Run
from tests.support.archives import say, stored_keys


def test_old_logs_jobs_and_sessions_go_and_recent_ones_stay(command, user):
    say(user, "a", "b", "c")
    old, recent, unfinished = Message.objects.all()
    for days, question in ((31, old), (29, recent)):
        then = timezone.now() - timedelta(days=days)
        run = Run.objects.create(user=user, crew="c", status="succeeded", finished_at=then)
        RecallLog.objects.create(user=user, query=str(days), created_at=then)
        Learning.objects.create(user=user, run_id=run.pk, question=question, status="succeeded", finished_at=then)
        Session.objects.create(session_key=str(days), expire_date=then + timedelta(days=30))
    Learning.objects.create(user=user, run_id=run.pk, question=unfinished, created_at=then - timedelta(days=99))

    result = command("prune")

    assert (result["recalls"], result["jobs"], result["sessions"]) == (1, 1, 1)
    assert (RecallLog.objects.get().query, Session.objects.get().pk) == ("29", "29")
    assert {job.question for job in Learning.objects.all()} == {recent, unfinished}
    assert Run.objects.count() == 2


def test_an_old_upload_goes_with_its_file_unless_a_document_came_of_it(command):
    ingest(content=b"Article 1 Staff get ten days of leave.", filename="rules.md", user=OPERATOR)
    Ingestion.objects.create(filename="x.md", source_key=store_original(b"x", "x.md"), status="failed")
    Ingestion.objects.update(finished_at=timezone.now() - timedelta(days=31))

    assert command("prune")["jobs"] == 2
    assert stored_keys() == [Version.objects.get().source_key]


def test_of_the_files_that_no_row_leads_to_only_old_temporary_ones_go(command, settings):
    for key in ("tmp/old", "tmp/in-use", "reports/2020/01/run/report.md", "chat-archive/2020/01/01/unknown.jsonl.gz"):
        storage.write(key, b"x")
        if key != "tmp/in-use":
            os.utime(settings.MEDIA_ROOT / key, (0, time.time() - 7 * 3600))

    assert command("prune")["temporary_objects"] == 1
    assert "tmp/old" not in stored_keys()
    assert len(stored_keys()) == 3
