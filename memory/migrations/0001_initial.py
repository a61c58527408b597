import django.db.models.deletion
import django.utils.timezone
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Distillation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('undone_at', models.DateTimeField(blank=True, null=True, verbose_name='undone')),
            ],
            options={
                'verbose_name': 'distillation',
                'verbose_name_plural': 'distillations',
            },
        ),
        migrations.CreateModel(
            name='Bank',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('team', models.CharField(blank=True, help_text='The crew whose users share this memory.', max_length=200, verbose_name='team')),
                ('revision', models.BigIntegerField(default=0, editable=False)),
                ('user', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='bank', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'memory',
                'verbose_name_plural': 'memories',
            },
        ),
        migrations.CreateModel(
            name='Block',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('label', models.CharField(max_length=40, verbose_name='label')),
                ('version', models.PositiveIntegerField(verbose_name='version')),
                ('text', models.TextField(blank=True, verbose_name='text')),
                ('author', models.CharField(blank=True, help_text='The person or agent that wrote it.', max_length=200, verbose_name='author')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('user', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='blocks', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'core block',
                'verbose_name_plural': 'core blocks',
            },
        ),
        migrations.CreateModel(
            name='Conversation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('session', models.CharField(max_length=200, verbose_name='session')),
                ('state', models.JSONField(blank=True, default=dict, verbose_name='working state')),
                ('revision', models.UUIDField(default=uuid.uuid4, editable=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('active_at', models.DateTimeField(blank=True, null=True, verbose_name='last message')),
                ('summary_due_at', models.DateTimeField(blank=True, null=True, verbose_name='summary due')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='conversations', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'conversation',
                'verbose_name_plural': 'conversations',
            },
        ),
        migrations.CreateModel(
            name='Fact',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('text', models.TextField(verbose_name='text')),
                ('fingerprint', models.CharField(editable=False, max_length=32)),
                ('key', models.CharField(blank=True, help_text='One fact at a time holds a key in a scope.', max_length=200, verbose_name='key')),
                ('scope', models.CharField(default='/', max_length=200, verbose_name='scope')),
                ('type', models.CharField(choices=[('profile', 'Profile'), ('business_state', 'Business state'), ('entity', 'Entity'), ('episode', 'Episode')], default='profile', max_length=16, verbose_name='type')),
                ('categories', models.JSONField(blank=True, default=list, verbose_name='categories')),
                ('entities', models.JSONField(blank=True, default=list, help_text='The names of what it is about.', verbose_name='entities')),
                ('entity_type', models.CharField(blank=True, max_length=200, verbose_name='entity type')),
                ('importance', models.FloatField(default=0.5, verbose_name='importance')),
                ('pinned', models.BooleanField(default=False, help_text='Distillation leaves it alone.', verbose_name='pinned')),
                ('source_id', models.CharField(blank=True, help_text="Its source's id in another system.", max_length=200, verbose_name='source id')),
                ('lineage', models.UUIDField(default=uuid.uuid4, editable=False)),
                ('valid_from', models.DateTimeField(verbose_name='valid from')),
                ('valid_until', models.DateTimeField(blank=True, null=True, verbose_name='valid until')),
                ('expires_at', models.DateTimeField(blank=True, null=True, verbose_name='expires')),
                ('retired_at', models.DateTimeField(blank=True, null=True, verbose_name='retired')),
                ('retired_as', models.CharField(blank=True, choices=[('manual', 'Manual'), ('expired', 'Expired'), ('unused', 'Unused'), ('merged', 'Merged'), ('condensed', 'Condensed')], max_length=16, verbose_name='retired as')),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='created')),
                ('stated_at', models.DateTimeField(verbose_name='last stated')),
                ('recalled_at', models.DateTimeField(blank=True, null=True, verbose_name='last recalled')),
                ('revision', models.BigIntegerField(default=0, editable=False)),
                ('bank', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='facts', to='memory.bank', verbose_name='memory')),
                ('merged_into', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='merged_from', to='memory.fact', verbose_name='merged into')),
                ('superseded_by', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='supersedes', to='memory.fact', verbose_name='superseded by')),
                ('user', models.ForeignKey(blank=True, help_text='Empty for team memory.', null=True, on_delete=django.db.models.deletion.CASCADE, related_name='facts', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'fact',
                'verbose_name_plural': 'facts',
            },
        ),
        migrations.CreateModel(
            name='DistilledFact',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('reason', models.CharField(choices=[('manual', 'Manual'), ('expired', 'Expired'), ('unused', 'Unused'), ('merged', 'Merged'), ('condensed', 'Condensed')], max_length=16, verbose_name='reason')),
                ('into_before', models.JSONField(blank=True, default=dict)),
                ('retired_at', models.DateTimeField(verbose_name='retired')),
                ('distillation', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='retirements', to='memory.distillation')),
                ('fact', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='distillations', to='memory.fact', verbose_name='fact')),
                ('into', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='memory.fact', verbose_name='merged into')),
            ],
            options={
                'verbose_name': 'distilled fact',
                'verbose_name_plural': 'distilled facts',
            },
        ),
        migrations.CreateModel(
            name='Indexing',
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
                ('bank', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='indexings', to='memory.bank')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Mention',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(verbose_name='stated')),
                ('event_id', models.UUIDField(blank=True, db_index=True, null=True)),
                ('conversation', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='mentions', to='memory.conversation', verbose_name='conversation')),
                ('fact', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='mentions', to='memory.fact', verbose_name='fact')),
            ],
            options={
                'verbose_name': 'mention',
                'verbose_name_plural': 'mentions',
                'ordering': ['at', 'id'],
            },
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('event_id', models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ('source_id', models.CharField(blank=True, max_length=200, verbose_name='source id')),
                ('role', models.CharField(choices=[('user', 'User'), ('assistant', 'Assistant'), ('system', 'System'), ('tool', 'Tool')], max_length=16, verbose_name='role')),
                ('name', models.CharField(blank=True, max_length=200, verbose_name='speaker')),
                ('content', models.TextField(verbose_name='content')),
                ('is_trace', models.BooleanField(default=False, verbose_name='agent trace')),
                ('run_id', models.UUIDField(blank=True, null=True, verbose_name='run')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='said')),
                ('stored_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='stored')),
                ('conversation', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='messages', to='memory.conversation', verbose_name='conversation')),
                ('user', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='messages', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'message',
                'verbose_name_plural': 'messages',
            },
        ),
        migrations.CreateModel(
            name='RecallLog',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('query', models.TextField(verbose_name='query')),
                ('options', models.JSONField(blank=True, default=dict, verbose_name='options')),
                ('hits', models.JSONField(blank=True, default=list, verbose_name='hits')),
                ('run_id', models.UUIDField(blank=True, null=True, verbose_name='run')),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='created')),
                ('user', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='recalls', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'recall',
                'verbose_name_plural': 'recalls',
            },
        ),
        migrations.CreateModel(
            name='RejectedMessage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('entry_id', models.CharField(max_length=64, unique=True, verbose_name='stream entry')),
                ('payload', models.TextField(verbose_name='payload')),
                ('reason', models.TextField(verbose_name='reason')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='created')),
                ('user', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='rejected_messages', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'rejected message',
                'verbose_name_plural': 'rejected messages',
            },
        ),
        migrations.CreateModel(
            name='Summary',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('text', models.TextField(verbose_name='text')),
                ('method', models.CharField(choices=[('extracted', 'Extracted'), ('model', 'Model')], default='extracted', max_length=16, verbose_name='method')),
                ('last_message_id', models.BigIntegerField(default=0)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='last message')),
                ('conversation', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='summary', to='memory.conversation', verbose_name='conversation')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='summaries', to=settings.AUTH_USER_MODEL, verbose_name='user')),
            ],
            options={
                'verbose_name': 'summary',
                'verbose_name_plural': 'summaries',
            },
        ),
        migrations.CreateModel(
            name='Embedding',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('embedder', models.CharField(db_index=True, max_length=300)),
                ('vector', models.BinaryField()),
                ('revision', models.BigIntegerField()),
                ('bank', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='embeddings', to='memory.bank')),
                ('fact', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='memory.fact')),
                ('message', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='memory.message')),
                ('summary', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='memory.summary')),
            ],
        ),
        migrations.AddConstraint(
            model_name='bank',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(('team', ''), ('user__isnull', False)), models.Q(('user__isnull', True), models.Q(('team', ''), _negated=True)), _connector='OR'), name='bank_has_one_owner'),
        ),
        migrations.AddConstraint(
            model_name='bank',
            constraint=models.UniqueConstraint(condition=models.Q(('user__isnull', True)), fields=('team',), name='bank_once_per_team'),
        ),
        migrations.AddConstraint(
            model_name='block',
            constraint=models.UniqueConstraint(fields=('user', 'label', 'version'), name='block_version_once'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(fields=['user', '-active_at'], name='conversation_by_activity'),
        ),
        migrations.AddIndex(
            model_name='conversation',
            index=models.Index(condition=models.Q(('summary_due_at__isnull', False)), fields=['summary_due_at'], name='conversation_to_summarise'),
        ),
        migrations.AddConstraint(
            model_name='conversation',
            constraint=models.UniqueConstraint(fields=('user', 'session'), name='conversation_once_per_user'),
        ),
        migrations.AddIndex(
            model_name='fact',
            index=models.Index(fields=['bank', 'revision'], name='fact_by_revision'),
        ),
        migrations.AddIndex(
            model_name='fact',
            index=models.Index(fields=['bank', 'fingerprint'], name='fact_by_fingerprint'),
        ),
        migrations.AddIndex(
            model_name='fact',
            index=models.Index(fields=['bank', 'key', 'scope'], name='fact_by_key'),
        ),
        migrations.AddIndex(
            model_name='fact',
            index=models.Index(fields=['lineage', 'valid_from'], name='fact_by_lineage'),
        ),
        migrations.AddConstraint(
            model_name='fact',
            constraint=models.UniqueConstraint(condition=models.Q(('valid_until', None)), fields=('lineage',), name='fact_has_one_open_version'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['conversation', 'created_at', 'id'], name='message_by_conversation'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(fields=['user', 'is_trace', 'id'], name='message_by_user'),
        ),
        migrations.AddIndex(
            model_name='message',
            index=models.Index(condition=models.Q(('run_id__isnull', False)), fields=['run_id'], name='message_by_run'),
        ),
        migrations.AddIndex(
            model_name='recalllog',
            index=models.Index(fields=['user', '-created_at'], name='recall_by_user'),
        ),
        migrations.AddIndex(
            model_name='recalllog',
            index=models.Index(condition=models.Q(('run_id__isnull', False)), fields=['run_id'], name='recall_by_run'),
        ),
        migrations.AddIndex(
            model_name='embedding',
            index=models.Index(fields=['bank', 'revision'], name='embedding_by_revision'),
        ),
    ]
