import uuid

from django.db import migrations


def give_own_ids(apps, schema_editor):
    """Adding the column gave every row the same one."""
    reminders = apps.get_model("reminders", "Reminder").objects
    for pk in list(reminders.values_list("pk", flat=True)):
        reminders.filter(pk=pk).update(event_id=uuid.uuid4())


class Migration(migrations.Migration):
    dependencies = [("reminders", "0002_provenance")]

    operations = [migrations.RunPython(give_own_ids, migrations.RunPython.noop)]
