from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("archive", "0004_delete_redaction")]

    operations = [
        migrations.AddField("segment", "is_cold", models.BooleanField(default=False, editable=False)),
        migrations.AddField("segment", "embedder", models.CharField(blank=True, editable=False, max_length=350)),
        migrations.AddField("segment", "embedded_at", models.DateTimeField(editable=False, null=True)),
    ]
