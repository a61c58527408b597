from django.db import migrations
from django.db.models import Count, F


def find_cold_segments(apps, schema_editor):
    """Recall reads those that hold more messages than SQL still has of them."""
    segments = apps.get_model("archive", "Segment").objects
    chats = segments.filter(kind="chat", state="live").annotate(in_sql=Count("copies"))
    segments.filter(pk__in=chats.filter(in_sql__lt=F("count")).values("pk")).update(is_cold=True)


class Migration(migrations.Migration):
    dependencies = [("archive", "0005_cold_segments")]

    operations = [migrations.RunPython(find_cold_segments, migrations.RunPython.noop)]
