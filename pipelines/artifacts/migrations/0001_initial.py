import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('pipelines', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Artifact',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('report', 'Report'), ('file', 'File')], default='file', max_length=16, verbose_name='kind')),
                ('name', models.CharField(max_length=512, verbose_name='name')),
                ('key', models.CharField(max_length=1024, unique=True, verbose_name='storage key')),
                ('content_type', models.CharField(max_length=128, verbose_name='content type')),
                ('size', models.PositiveBigIntegerField(verbose_name='bytes')),
                ('sha256', models.CharField(max_length=64, verbose_name='SHA-256')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='artifacts', to='pipelines.run', verbose_name='run')),
                ('user', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='artifacts', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'artifact',
                'verbose_name_plural': 'artifacts',
                'indexes': [models.Index(fields=['user', '-created_at'], name='artifacts_of_user')],
                'constraints': [models.UniqueConstraint(fields=('run', 'name'), name='one_artifact_per_name')],
            },
        ),
    ]
