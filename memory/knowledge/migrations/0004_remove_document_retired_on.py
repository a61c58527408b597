from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0003_describe_stored_rows")]

    operations = [migrations.RemoveField("document", "retired_on")]
