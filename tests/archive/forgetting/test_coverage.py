"""Every field that can hold a person's words is reached by forgetting and by erasure, or is named here with a reason.

A new field fails these tests until it is either put into the story below, and emptied by both, or exempted.
"""

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from archive.erasure.jobs import erase_user
from memory.blocks import append_block
from memory.chats.summaries import summarise
from memory.facts.forgetting import forget
from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.models import Distillation, DistilledFact, RejectedMessage
from pipelines.artifacts.store import save_artifact
from pipelines.learning.models import Learning
from pipelines.models import Approval
from tests.support.archives import places_with, say
from tests.support.assistant import LEAVE
from tests.support.chat_server import ToolCall

WORD = "zebrafinch"
JOB = "An error of the job itself, which quotes no person"
LABEL = "A label that a program chose, by which it finds the row again. It goes with the row"
DEFINED = "Comes from the crew's definition"
OURS = "Chosen by Crewkeep"
ACCOUNT = "Belongs to the account, and goes with it"
EXEMPT = {
    "admin.LogEntry": dict.fromkeys(["object_id", "object_repr", "change_message"], "Names personal rows by id only"),
    "archive.Forgetting": {"error": JOB, "decision": "Ids only", "unplanned": "Emptied when its job starts"},
    "archive.Segment": {"key": OURS, "embedder": OURS},
    "artifacts.Artifact": {"content_type": OURS, "sha256": OURS},
    "assistant.Citation": {"quote": "The document's words. It goes with its answer"},
    "auth.User": dict.fromkeys(["username", "password", "first_name", "last_name", "email"], ACCOUNT),
    "knowledge.Ingestion": "An upload is the organisation's document. Erasure deletes the person's records of them",
    "learning.Learning": {"outcomes": "Ids and reasons only"},
    "memory.Memory": {"team": DEFINED},
    "memory.Block": {"label": LABEL, "author": "A user's or a crew's name"},
    "memory.Conversation": {"session": LABEL},
    "memory.Embedding": {"embedder": OURS},
    "memory.Fact": {"fingerprint": "A hash, which goes with the fact"},
    "memory.Indexing": {"error": JOB},
    "memory.RecallLog": {"hits": "Ids and scores only"},
    "memory.RejectedMessage": {"entry_id": OURS},
    "pipelines.Approval": {"key": OURS, "task": DEFINED, "outcomes": DEFINED},
    "pipelines.ApprovalMail": {"error": JOB},
    "pipelines.Call": {"key": OURS, "task": DEFINED},
    "pipelines.Checkpoint": {"key": OURS, "task": DEFINED},
    "pipelines.Event": {"kind": OURS},
    "pipelines.FlowState": {"key": "A hash, which goes with the state"},
    "pipelines.KnowledgeVector": {"key": "A hash, which goes with the vector"},
    "pipelines.Reading": {"sources": "Ids only"},
    "pipelines.Run": {"key": LABEL, "version": OURS, "definition": OURS}
    | dict.fromkeys(["crew", "follow_ups", "steps", "tools"], DEFINED),
    "pipelines.TraceExport": {"error": JOB},
    "project.Token": ACCOUNT,
    "reminders.TimeZone": ACCOUNT,
    "web.Identity": ACCOUNT,
    "web.Submission": {"key": "A keyed hash", "location": "A page's address without its query, which has ids only"},
    "webhooks.Delivery": {"error": JOB, "body": "Ids, names and counts only"},
    "webhooks.Webhook": "Set by an operator. One that is for a user goes with the account",
}


def personal_models():
    """Those from which a chain of keys leads to a user."""
    found = {User}
    while more := {
        model
        for model in apps.get_models()
        if model not in found and any(field.related_model in found for field in model._meta.concrete_fields)
    }:
        found |= more
    return found


def open_fields():
    kinds = (models.CharField, models.TextField, models.JSONField, models.FileField)
    for model in personal_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, kinds) and not field.choices:
                yield model, field.name


def is_exempt(model, name):
    exempt = EXEMPT.get(model._meta.label, {})
    return isinstance(exempt, str) or name in exempt


def fields_with_the_word():
    return {
        f"{model._meta.label}.{name}"
        for model, name in open_fields()
        if WORD in str(list(model._base_manager.values_list(name)))
    }


@pytest.fixture
def fact(assistant, user):
    """A story that takes one word into every field that can have it."""
    said = f"I keep a {WORD}"
    say(user, said, name=WORD, source_id=WORD)
    labels = {"key": WORD, "scope": f"/{WORD}", "categories": [WORD], "entities": [WORD], "pinned": True}
    fact = remember(user=user, text=said, source=user.messages.get(), **labels)
    user.facts.update(
        entity_type=WORD, about=WORD, quote=said, relations=[{"subject": "I", "predicate": "keep", "object": WORD}]
    )
    user.memory.entities.update(type=WORD)
    append_block(user=user, label="profile", text=said)
    RejectedMessage.objects.create(entry_id="1-0", user=user, payload=said, reason=WORD)
    DistilledFact.objects.create(
        distillation=Distillation.objects.create(),
        fact=fact,
        into_before={"entities": [WORD]},
        retired_at=timezone.now(),
    )
    assistant.ask(user, f"{said}. Hello.", learn=[f"The user keeps a {WORD}"])
    user.facts.exclude(pk=fact.pk).delete()

    tools = [
        ToolCall("recall", {"query": WORD}),
        ToolCall(WORD),
        ToolCall("set_reminder", {"text": f"Feed the {WORD}", "in_minutes": 5}),
        ToolCall("note_for_conversation", {"name": WORD, "value": "hungry"}),
    ]
    run = assistant.ask(user, "Leave?", *tools, (f"20 days, with your {WORD}.", LEAVE), session="later", report="md")
    summarise(conversation=run.conversation)
    save_artifact(run=run, name=f"{WORD}.txt", content=b"A plan.")
    # What only a crew of the user's own, or a failure, would write.
    run.row().update(data={"pet": WORD}, error=WORD)
    run.calls.update(agent=WORD)
    run.checkpoints.create(task="write", position=1, agent=WORD, output=WORD, data={"pet": WORD}, step={"result": WORD})
    run.flow_states.create(state={"pet": WORD}, saved_at=timezone.now())
    run.artifacts.filter(name__contains=WORD).update(path=f"out/{WORD}.txt")
    run.note("model_retry", WORD)
    run.reminders.update(email_error=WORD)
    Approval.objects.create(run=run, draft=WORD, comment=WORD)
    Learning.objects.filter(run_id=run.pk).update(error=WORD)
    user.recalls.filter(run_id=run.pk).update(options={"entity": WORD})
    return fact


def test_each_exemption_names_a_field_that_exists():
    existing = {(model._meta.label, name) for model, name in open_fields()}
    named = {(label, name) for label, names in EXEMPT.items() if isinstance(names, dict) for name in names}
    assert named <= existing
    assert EXEMPT.keys() <= {label for label, _ in existing}


@pytest.mark.parametrize("how", ["forgetting", "erasure"])
def test_every_other_field_is_emptied_by(how, fact, user):
    unexempted = {f"{model._meta.label}.{name}" for model, name in open_fields() if not is_exempt(model, name)}
    assert fields_with_the_word() == unexempted

    if how == "forgetting":
        forget(user=user, id=fact.pk)
        assert fields_with_the_word() == set()
        drain()
    else:
        erase_user(name=user.username)

    assert places_with(WORD) == []


def test_erasure_leaves_no_row_that_leads_to_the_user(fact, user):
    forget(user=user, id=remember(user=user, text="I like tea").pk)
    drain()

    erase_user(name=user.username)

    assert [
        model._meta.label for model in personal_models() if model._base_manager.filter(**owned(model)).exists()
    ] == []
    assert [place for place in places_with("forgettings/") if place.startswith("object")] == []


def owned(model):
    """The operator's uploads are in the same table as people's."""
    return {"user__isnull": False} if model._meta.label == "knowledge.Ingestion" else {}
