from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="RestrictedName",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255, unique=True)),
            ],
        ),
        migrations.AddField("document", "is_demo", models.BooleanField(default=False, editable=False)),
        migrations.AddField("ingestion", "by_operator", models.BooleanField(default=False, editable=False)),
        migrations.AddField("ingestion", "is_demo", models.BooleanField(default=False, editable=False)),
        migrations.AddField(
            "ingestion", "documents", models.ManyToManyField(editable=False, related_name="+", to="knowledge.document")
        ),
    ]
