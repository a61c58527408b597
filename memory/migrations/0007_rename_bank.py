from django.conf import settings
from django.db import migrations, models
from django.db.models import Q


class Migration(migrations.Migration):
    dependencies = [("memory", "0006_index_entities"), ("archive", "0006_find_cold_segments")]

    operations = [
        migrations.RemoveConstraint("bank", "bank_has_one_owner"),
        migrations.RemoveConstraint("bank", "bank_once_per_team"),
        migrations.RemoveConstraint("entity", "entity_once_per_bank"),
        migrations.RemoveIndex("fact", "fact_by_revision"),
        migrations.RemoveIndex("fact", "fact_by_fingerprint"),
        migrations.RemoveIndex("fact", "fact_by_key"),
        migrations.RemoveIndex("embedding", "embedding_by_revision"),
        migrations.RenameModel("Bank", "Memory"),
        migrations.RenameField("fact", "bank", "memory"),
        migrations.RenameField("entity", "bank", "memory"),
        migrations.RenameField("embedding", "bank", "memory"),
        migrations.RenameField("indexing", "bank", "memory"),
        migrations.RenameField("recallindex", "bank", "memory"),
        migrations.AlterField(
            "memory",
            "user",
            models.OneToOneField(
                settings.AUTH_USER_MODEL, models.CASCADE, verbose_name="user", null=True, blank=True, related_name="memory"
            ),
        ),
        migrations.AddConstraint(
            "memory",
            models.CheckConstraint(
                condition=Q(user__isnull=False, team="") | (Q(user__isnull=True) & ~Q(team="")), name="memory_has_one_owner"
            ),
        ),
        migrations.AddConstraint(
            "memory", models.UniqueConstraint(fields=["team"], condition=Q(user__isnull=True), name="memory_once_per_team")
        ),
        migrations.AddConstraint("entity", models.UniqueConstraint(fields=["memory", "folded"], name="entity_once_per_memory")),
        migrations.AddIndex("fact", models.Index(fields=["memory", "revision"], name="fact_by_revision")),
        migrations.AddIndex("fact", models.Index(fields=["memory", "fingerprint"], name="fact_by_fingerprint")),
        migrations.AddIndex("fact", models.Index(fields=["memory", "key", "scope"], name="fact_by_key")),
        migrations.AddIndex("embedding", models.Index(fields=["memory", "revision"], name="embedding_by_revision")),
    ]
