from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0006_version_is_dated")]

    operations = [migrations.RenameModel("Embedding", "PieceEmbedding")]
