import django.db.models.deletion
import django.utils.timezone
import pipelines.models.fields
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('memory', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Crew',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=100, unique=True, verbose_name='name')),
                ('source', models.TextField(editable=False, verbose_name='source')),
                ('required_inputs', pipelines.models.fields.OrderedJSONField(default=list, editable=False, verbose_name='required inputs')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
            ],
            options={
                'verbose_name': 'crew',
                'verbose_name_plural': 'crews',
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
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
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('crew', models.CharField(max_length=100, verbose_name='crew')),
                ('key', models.CharField(blank=True, max_length=200, verbose_name='idempotency key')),
                ('inputs', pipelines.models.fields.OrderedJSONField(blank=True, default=dict, verbose_name='inputs')),
                ('output', models.TextField(blank=True, verbose_name='output')),
                ('data', pipelines.models.fields.OrderedJSONField(blank=True, null=True, verbose_name='structured output')),
                ('origin', models.CharField(choices=[('request', 'Request'), ('schedule', 'Schedule'), ('fork', 'Fork'), ('follow_up', 'Follow-up')], default='request', max_length=16, verbose_name='origin')),
                ('follow_ups', pipelines.models.fields.OrderedJSONField(blank=True, default=list, verbose_name='follow-up crews')),
                ('max_tokens', models.PositiveBigIntegerField(blank=True, null=True, verbose_name='token budget')),
                ('time_limit', models.DurationField(blank=True, null=True, verbose_name='time limit')),
                ('deadline', models.DateTimeField(blank=True, null=True, verbose_name='deadline')),
                ('version', models.CharField(blank=True, max_length=32, verbose_name='Crewkeep version')),
                ('definition', models.CharField(blank=True, max_length=64, verbose_name='definition hash')),
                ('tools', pipelines.models.fields.OrderedJSONField(blank=True, default=list, verbose_name='tools offered')),
                ('model_calls', models.PositiveIntegerField(default=0, verbose_name='model calls')),
                ('tool_calls', models.PositiveIntegerField(default=0, verbose_name='tool calls')),
                ('prompt_tokens', models.PositiveBigIntegerField(default=0, verbose_name='prompt tokens')),
                ('completion_tokens', models.PositiveBigIntegerField(default=0, verbose_name='completion tokens')),
                ('conversation', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='runs', to='memory.conversation', verbose_name='conversation')),
                ('parent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='children', to='pipelines.run', verbose_name='parent')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'run',
                'verbose_name_plural': 'runs',
            },
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=32, verbose_name='kind')),
                ('detail', models.TextField(blank=True, verbose_name='detail')),
                ('attempt', models.PositiveIntegerField(verbose_name='attempt')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='events', to='pipelines.run', verbose_name='run')),
            ],
            options={
                'verbose_name': 'event',
                'verbose_name_plural': 'events',
            },
        ),
        migrations.CreateModel(
            name='Checkpoint',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('task', models.CharField(max_length=200, verbose_name='task')),
                ('position', models.PositiveIntegerField(verbose_name='position')),
                ('key', models.CharField(blank=True, editable=False, max_length=64)),
                ('agent', models.TextField(blank=True, verbose_name='agent')),
                ('output', models.TextField(blank=True, verbose_name='output')),
                ('data', pipelines.models.fields.OrderedJSONField(blank=True, null=True, verbose_name='structured output')),
                ('edited', models.BooleanField(default=False, verbose_name='edited')),
                ('started_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='started')),
                ('finished_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='finished')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='checkpoints', to='pipelines.run', verbose_name='run')),
            ],
            options={
                'verbose_name': 'checkpoint',
                'verbose_name_plural': 'checkpoints',
            },
        ),
        migrations.CreateModel(
            name='Call',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('format', models.PositiveSmallIntegerField(default=1, editable=False)),
                ('key', models.CharField(editable=False, max_length=64)),
                ('occurrence', models.PositiveIntegerField(default=0, editable=False)),
                ('kind', models.CharField(choices=[('model', 'Model call'), ('tool', 'Tool call'), ('recall', 'Recall'), ('search', 'Search'), ('value', 'Value')], max_length=16, verbose_name='kind')),
                ('name', models.TextField(verbose_name='name')),
                ('task', models.TextField(blank=True, verbose_name='task')),
                ('agent', models.TextField(blank=True, verbose_name='agent')),
                ('request', pipelines.models.fields.OrderedJSONField(null=True, verbose_name='request')),
                ('result', pipelines.models.fields.OrderedJSONField(null=True, verbose_name='result')),
                ('outcome', models.CharField(choices=[('ok', 'Succeeded'), ('failed', 'Failed'), ('invalid', 'Invalid arguments')], default='ok', max_length=16, verbose_name='outcome')),
                ('discarded', models.BooleanField(default=False, verbose_name='discarded')),
                ('prompt_tokens', models.PositiveIntegerField(default=0, verbose_name='prompt tokens')),
                ('completion_tokens', models.PositiveIntegerField(default=0, verbose_name='completion tokens')),
                ('attempt', models.PositiveIntegerField(default=1, verbose_name='attempt')),
                ('started_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='started')),
                ('finished_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='finished')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='calls', to='pipelines.run', verbose_name='run')),
            ],
            options={
                'verbose_name': 'call',
                'verbose_name_plural': 'calls',
            },
        ),
        migrations.CreateModel(
            name='Approval',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(editable=False, max_length=64)),
                ('task', models.TextField(verbose_name='task')),
                ('draft', models.TextField(verbose_name='draft')),
                ('decision', models.CharField(choices=[('pending', 'Pending'), ('approved', 'Approved'), ('rejected', 'Rejected')], default='pending', max_length=16, verbose_name='decision')),
                ('comment', models.TextField(blank=True, verbose_name='comment')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('decided_at', models.DateTimeField(blank=True, null=True, verbose_name='decided')),
                ('decided_by', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL, verbose_name='decided by')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='approvals', to='pipelines.run', verbose_name='run')),
            ],
            options={
                'verbose_name': 'approval',
                'verbose_name_plural': 'approvals',
            },
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['user', '-created_at'], name='runs_of_user'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['crew', '-created_at'], name='runs_of_crew'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('key', ''), _negated=True), fields=('user', 'key'), name='one_run_per_key'),
        ),
        migrations.AddIndex(
            model_name='event',
            index=models.Index(condition=models.Q(('kind', 'recovered')), fields=['created_at'], name='recoveries'),
        ),
        migrations.AddConstraint(
            model_name='checkpoint',
            constraint=models.UniqueConstraint(fields=('run', 'task'), name='one_checkpoint_per_task'),
        ),
        migrations.AddConstraint(
            model_name='call',
            constraint=models.UniqueConstraint(condition=models.Q(('discarded', False)), fields=('run', 'key', 'occurrence'), name='one_result_per_call'),
        ),
        migrations.AddConstraint(
            model_name='approval',
            constraint=models.UniqueConstraint(fields=('run', 'key'), name='one_approval_per_draft'),
        ),
    ]
