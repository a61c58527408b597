from django.db import migrations


def note_contributions(apps, schema_editor):
    """The summary of a conversation may quote the reminders that runs have had delivered to it."""
    Contribution, Conversation = (apps.get_model("memory", name) for name in ("Contribution", "Conversation"))
    by_user = dict(Conversation.objects.filter(session="reminders").values_list("user", "pk"))
    delivered = apps.get_model("reminders", "Reminder").objects.exclude(delivered_at=None).exclude(run=None)
    rows = [
        Contribution(conversation_id=conversation or by_user[user], run_id=run)
        for user, conversation, run in delivered.values_list("user", "conversation", "run")
        if conversation or user in by_user
    ]
    Contribution.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("reminders", "0003_own_event_ids"), ("memory", "0003_forgotten_messages_and_contributions")]

    operations = [migrations.RunPython(note_contributions, migrations.RunPython.noop)]
