"""Removes the copies that logs and notes hold of what has been forgotten."""

from collections.abc import Collection, Mapping
from datetime import datetime
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q
from django.dispatch import Signal

from memory.batches import batches
from memory.chats.forgetting import forget_texts
from memory.chats.redaction import Redactor
from memory.models import Bank, Block, Fact, RecallLog

# Sent inside the transaction, for the packages above this one to scrub their copies. It names the `user` (None for
# team memory), the forgotten `texts`, the `run_ids` of the runs that recalled them, and the `event_ids` of the
# messages to delete, which may by now be in the archive alone. If `said_before` is set, every older message goes
# too; if `keep_messages` is, no other message may.
forgotten = Signal()


def scrub_copies(
    bank: Bank,
    texts_by_id: Mapping[str, str],
    *,
    event_ids: Collection[UUID],
    said_before: datetime | None,
    keep_messages: bool,
) -> None:
    texts = list(texts_by_id.values())
    redactor = Redactor(texts)
    logs = RecallLog.objects.filter(Q(user=bank.user_id) if bank.user_id else Q(options__team=bank.team))
    tainted = [
        log
        for log in logs.iterator()
        if any(hit["id"] in texts_by_id for hit in log.hits) or redactor.text(log.query) != log.query
    ]
    for batch in batches(log.pk for log in tainted):
        RecallLog.objects.filter(pk__in=batch).delete()
    for block in Block.objects.filter(user=bank.user_id):
        if (text := redactor.text(block.text)) != block.text:
            Block.objects.filter(pk=block.pk).update(text=text)
    for reader in User.objects.filter(pk__in={bank.user_id, *(log.user_id for log in tainted)}):
        forget_texts(user=reader, texts=texts)
    run_ids = list({log.run_id for log in tainted if log.run_id})
    forgotten.send(
        Fact,
        user=bank.user,
        texts=texts,
        run_ids=run_ids,
        event_ids=list(event_ids),
        said_before=said_before,
        keep_messages=keep_messages,
    )
