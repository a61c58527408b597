from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('memory', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='message',
            name='message_by_user',
        ),
        migrations.AddField(
            model_name='block',
            name='run_id',
            field=models.UUIDField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name='conversation',
            name='state_authors',
            field=models.JSONField(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name='mention',
            name='run_id',
            field=models.UUIDField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name='message',
            name='is_withheld',
            field=models.BooleanField(default=False, verbose_name='kept from models'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['user', 'is_trace', 'is_withheld', 'id'], name='message_of_user'),
        ),
    ]
