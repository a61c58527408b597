"""The recall log: what was asked, what was found, why, and for which run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory.facts.secrets import find_secret
from memory.models import Fact, RecallLog
from memory.recall.recollections import Kind, Recollection
from memory.text import storable_json

PRUNE_BATCH = 500


@dataclass(frozen=True)
class Pruned:
    recalls: int


def log_recall(
    *, user: User, query: str, options: dict[str, Any], hits: Sequence[Recollection], run_id: UUID | None
) -> None:
    given = {
        name: value.isoformat() if isinstance(value, datetime) else value for name, value in options.items() if value
    }
    entry = RecallLog(
        user=user,
        query=f"(withheld: it held {secret})" if (secret := find_secret(query)) else query,
        options=storable_json(given),
        hits=[{"id": hit.id, "kind": hit.kind, "score": hit.score, "parts": vars(hit.parts)} for hit in hits],
        run_id=run_id,
    )
    with transaction.atomic(savepoint=False):
        entry.save()
        if facts := [hit.id for hit in hits if hit.kind is Kind.FACT]:
            _note_recalled(facts)


def _note_recalled(fact_ids: list[str]) -> None:
    """Tell distillation that these facts are in use."""
    # A recall must neither wait for a writer nor deadlock with one.
    free = Fact.objects.filter(pk__in=fact_ids).select_for_update(skip_locked=True, no_key=True)
    Fact.objects.filter(pk__in=free.values("pk")).update(recalled_at=timezone.now())


def recalls_of(fact: Fact) -> QuerySet[RecallLog]:
    """The logged recalls that returned this fact, newest first."""
    logs = RecallLog.objects.filter(user=fact.user_id) if fact.user_id else RecallLog.objects.all()
    return logs.filter(hits__icontains=str(fact.pk)).order_by("-created_at")


def prune_recall_log() -> Pruned:
    old = RecallLog.objects.filter(created_at__lt=timezone.now() - timedelta(days=settings.CREWKEEP_RECALL_LOG_DAYS))
    total = 0
    while deleted := RecallLog.objects.filter(pk__in=old.values("pk")[:PRUNE_BATCH]).delete()[0]:
        total += deleted
    return Pruned(total)
