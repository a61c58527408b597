from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('artifacts', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='artifact',
            name='is_withheld',
            field=models.BooleanField(default=False, verbose_name='kept from models'),
        ),
    ]
