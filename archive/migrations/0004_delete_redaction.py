from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("archive", "0003_carry_over_redactions")]

    operations = [migrations.DeleteModel(name="Redaction")]
