from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('pipelines', '0005_updates'),
    ]

    operations = [
        migrations.AddField(
            model_name='crew',
            name='statement_inputs',
            field=models.JSONField(default=list, editable=False, verbose_name='inputs in which a person speaks'),
        ),
    ]
