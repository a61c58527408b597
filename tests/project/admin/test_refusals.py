"""What is refused keeps its text, and says why in the reader's language."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django_celery_beat.models import PeriodicTask

from memory.blocks import read_blocks, replace_block
from memory.facts import editing
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.knowledge.models import Document, Ingestion
from memory.models import Distillation, Fact
from project.health.report import recent_report
from project.models import MaintenanceRun
from project.schedule.routines import install_defaults
from tests.support.chat_server import Failure

FIELDS = {"type": "other", "scope": "/", "importance": 0.5}


def typed(response):
    assert response.context["form"].non_field_errors()
    return response.context["form"]["text"].value()


def test_a_refused_edit_of_a_fact_keeps_its_text(admin, fact, user):
    secret = "The card is 4111 1111 1111 1111."
    assert typed(admin.act("edit", fact, text=secret, **FIELDS | {"type": fact.type})) == secret

    editing.edit(user=user, fact_id=fact.pk, text="Works in Wuxi.")
    assert typed(admin.act("edit", fact, text="Works in Jinan.", **FIELDS | {"type": fact.type})) == "Works in Jinan."


def test_a_refused_edit_of_a_block_keeps_its_text_even_if_the_block_changed_meanwhile(admin, user, settings):
    settings.CREWKEEP_MAX_BLOCK_CHARS = 20
    block = replace_block(user=user, label="profile", text="First.", author="alice")
    assert typed(admin.act("edit", block, text="Long. " * 9 + "End.")) == "Long. " * 9 + "End."

    replace_block(user=user, label="profile", text="Second.", author="alice")

    assert typed(admin.act("edit", block, text="Third.")) == "Third."
    assert [each.text for each in read_blocks(user=user)] == ["Second."]


def test_a_filter_that_cannot_be_used_says_why_beside_its_box(admin, fact):
    page = admin.read(Fact, "changelist", scope="./projects")

    assert 'value="./projects"' in page
    assert "A scope is a path such as" in page


def test_distilling_one_user_says_that_the_model_failed(admin, user, chat_model):
    for seat in ("window", "quiet", "front"):
        remember(user=user, text=f"The user prefers {seat} seats")
    chat_model.default = Failure(400, "It is down")

    page = admin.submit(Distillation, "preview", user="alice", confirmed="yes").text

    assert "Facts were not condensed" in page
    assert "It is down" in page


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_in_chinese_errors_causes_findings_results_and_schedules_are_chinese(admin, fact, message, settings):
    settings.CREWKEEP_CHAT_RETENTION_DAYS, recent_report.report = 0, None
    admin.client.cookies[settings.LANGUAGE_COOKIE_NAME] = "zh-hans"
    install_defaults()
    admin.submit(
        Document, "upload", files=[SimpleUploadedFile("cut.pdf", b"%PDF-1.4 cut"), SimpleUploadedFile("a.exe", b"x")]
    )
    admin.submit(MaintenanceRun, "start", name="archive")
    drain()

    assert "没有名为 &#x27;nobody&#x27; 的用户。请检查拼写。" in admin.submit(Fact, "test_recall", user="nobody").text
    uploads = admin.read(Ingestion, "changelist")
    assert "该文件已损坏，或不是 PDF。请重新导出或下载。" in uploads
    assert "不支持.exe 类型的文件。" in uploads
    assert "已归档的消息: 1" in admin.read(MaintenanceRun, "changelist")
    checks = admin.client.get("/admin/").text
    assert "<th>数据库迁移</th>" in checks
    assert [check.detail for check in recent_report().checks if check.detail in checks] == []
    schedule = admin.read(PeriodicTask, "changelist")
    assert [entry.name for entry in PeriodicTask.objects.all() if f">{entry.name}<" in schedule] == []
    assert "每天 03:10" in schedule
