import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('memory', '0001_initial'),
        ('pipelines', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Erasure',
            fields=[
                ('id', models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ('owner', models.CharField(db_index=True, max_length=32, verbose_name='hash of the name')),
                ('account', models.BigIntegerField(editable=False, null=True)),
                ('removed', models.JSONField(default=dict, verbose_name='removed')),
                ('started_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='started')),
                ('finished_at', models.DateTimeField(blank=True, null=True, verbose_name='finished')),
            ],
            options={
                'verbose_name': 'erasure',
                'verbose_name_plural': 'erasures',
            },
        ),
        migrations.CreateModel(
            name='Redaction',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('status', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('waiting', 'Waiting'), ('succeeded', 'Succeeded'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], db_index=True, default='queued', max_length=16, verbose_name='status')),
                ('attempt', models.PositiveIntegerField(default=0, verbose_name='attempt')),
                ('losses', models.PositiveSmallIntegerField(default=0, verbose_name='workers lost')),
                ('postponements', models.PositiveSmallIntegerField(default=0, editable=False)),
                ('error', models.TextField(blank=True, verbose_name='error')),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='created')),
                ('due_at', models.DateTimeField(blank=True, null=True, verbose_name='due')),
                ('published_at', models.DateTimeField(default=django.utils.timezone.now, editable=False, null=True)),
                ('started_at', models.DateTimeField(blank=True, null=True, verbose_name='started')),
                ('lease_expires_at', models.DateTimeField(editable=False, null=True)),
                ('finished_at', models.DateTimeField(blank=True, null=True, verbose_name='finished')),
                ('texts', models.JSONField(default=list)),
                ('event_ids', models.JSONField(default=list)),
                ('run_ids', models.JSONField(default=list)),
                ('keep_messages', models.BooleanField(default=False)),
                ('said_before', models.DateTimeField(blank=True, null=True)),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='redactions', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Segment',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('chat', 'Chat messages'), ('trace', 'Agent traces'), ('journal', 'Run journals')], max_length=16, verbose_name='kind')),
                ('day', models.DateField(db_index=True, verbose_name='day')),
                ('key', models.CharField(max_length=255, unique=True, verbose_name='storage key')),
                ('count', models.PositiveIntegerField(verbose_name='records')),
                ('size', models.PositiveBigIntegerField(verbose_name='bytes')),
                ('state', models.CharField(choices=[('draft', 'Being written'), ('live', 'Stored'), ('obsolete', 'To be deleted')], default='draft', max_length=16, verbose_name='state')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='segments', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'archive object',
                'verbose_name_plural': 'archive objects',
            },
        ),
        migrations.CreateModel(
            name='Part',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('first_at', models.DateTimeField()),
                ('last_at', models.DateTimeField()),
                ('packed_ids', models.BinaryField()),
                ('conversation', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='archived_parts', to='memory.conversation')),
                ('segment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='parts', to='archive.segment')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='MovedJournal',
            fields=[
                ('run', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='moved_journal', serialize=False, to='pipelines.run')),
                ('segment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='journals', to='archive.segment')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Copy',
            fields=[
                ('message', models.OneToOneField(db_constraint=False, on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='copy', serialize=False, to='memory.message')),
                ('position', models.BigIntegerField()),
                ('segment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='copies', to='archive.segment')),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.AddIndex(
            model_name='segment',
            index=models.Index(condition=models.Q(('state', 'live'), _negated=True), fields=['state'], name='segments_to_sweep'),
        ),
        migrations.AddIndex(
            model_name='part',
            index=models.Index(fields=['conversation', 'last_at'], name='parts_of_conversation'),
        ),
    ]
