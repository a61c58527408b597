from functools import partial

from django.db import migrations, models
from django.db.models import Q, Value
from django.db.models.functions import Replace


def rename_permissions(apps, schema_editor, *, old, new):
    """Django renames the content type, but not its permissions, which people and groups hold."""
    held = apps.get_model("auth", "Permission").objects.filter(content_type__app_label="project", codename__endswith=old)
    held.update(codename=Replace("codename", Value(old), Value(new)))


class Migration(migrations.Migration):
    dependencies = [("project", "0004_token_issued_by"), ("auth", "0012_alter_user_first_name_max_length")]

    operations = [
        migrations.RemoveConstraint("chore", "one_chore_at_a_time"),
        migrations.RenameIndex("chore", new_name="maintenance_runs_by_name", old_name="chores_by_name"),
        migrations.RenameModel("Chore", "MaintenanceRun"),
        migrations.AddConstraint(
            "maintenancerun",
            models.UniqueConstraint(
                fields=["name"], condition=Q(status__in=("queued", "running", "waiting")), name="one_maintenance_run_at_a_time"
            ),
        ),
        migrations.RunPython(
            partial(rename_permissions, old="_chore", new="_maintenancerun"),
            partial(rename_permissions, old="_maintenancerun", new="_chore"),
        ),
    ]
