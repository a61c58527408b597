"""What the knowledge base did not record, and the receipts of erasures and the admin's log can tell."""

from django.db import migrations
from django.db.models import Exists, OuterRef, Q


def mark_the_operators_uploads(apps, schema_editor):
    """An upload with no user is the operator's, unless someone was erased since it was made. Then it has no rights."""
    erasures = apps.get_model("archive", "Erasure").objects
    since = erasures.filter(Q(finished_at=None) | Q(finished_at__gte=OuterRef("created_at")))
    apps.get_model("knowledge", "Ingestion").objects.filter(~Exists(since), user=None).update(by_operator=True)


def keep_earlier_names(apps, schema_editor):
    """The log has the name that a collection had each time that it was saved in the admin."""
    restricted = apps.get_model("knowledge", "Collection").objects.filter(is_restricted=True)
    entries = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__app_label="knowledge",
        content_type__model="collection",
        object_id__in=[str(collection.pk) for collection in restricted],
    )
    for name in set(entries.values_list("object_repr", flat=True)):
        apps.get_model("knowledge", "RestrictedName").objects.get_or_create(name=name)


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("archive", "0001_initial"),
        ("knowledge", "0003_describe_stored_rows"),
        ("project", "0002_token_acts_for_staff"),
    ]

    operations = [
        migrations.RunPython(mark_the_operators_uploads, migrations.RunPython.noop),
        migrations.RunPython(keep_earlier_names, migrations.RunPython.noop),
    ]
