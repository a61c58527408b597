from django.db import migrations


def carry_over_redactions(apps, schema_editor):
    """Each is a forgetting that has not reached the archive yet. Its job makes a whole decision from what it knew."""
    Forgetting = apps.get_model("archive", "Forgetting")
    for redaction in apps.get_model("archive", "Redaction").objects.all():
        Forgetting.objects.create(
            user_id=redaction.user_id,
            published_at=None,
            decision={"removed": [f"message:{event_id}" for event_id in redaction.event_ids]},
            unplanned={
                "texts": redaction.texts,
                "event_ids": redaction.event_ids,
                "run_ids": redaction.run_ids,
                "keep_messages": redaction.keep_messages,
                "said_before": redaction.said_before and redaction.said_before.isoformat(),
            },
        )


class Migration(migrations.Migration):
    dependencies = [("archive", "0002_provenance")]

    operations = [migrations.RunPython(carry_over_redactions, migrations.RunPython.noop)]
