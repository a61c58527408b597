from django.db import migrations, models
from django.db.models import Exists, F, OuterRef


def mark_undated(apps, schema_editor):
    """A version that began on the day of its upload had no date, unless its upload is kept and names that day."""
    database = schema_editor.connection.alias
    uploads = apps.get_model("knowledge", "Ingestion").objects.using(database)
    dated = uploads.filter(source_key=OuterRef("source_key"), effective_on=OuterRef("effective_on"))
    versions = apps.get_model("knowledge", "Version").objects.using(database)
    versions.filter(~Exists(dated), created_at__date=F("effective_on")).update(is_dated=False)


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0005_rereading_and_ocr")]

    operations = [
        migrations.AddField(
            model_name="version",
            name="is_dated",
            field=models.BooleanField(db_default=True, default=True, editable=False),
        ),
        migrations.RunPython(mark_undated, migrations.RunPython.noop),
    ]
