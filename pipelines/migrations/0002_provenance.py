import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('knowledge', '0001_initial'),
        ('memory', '0002_provenance'),
        ('pipelines', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Reading',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('sources', models.JSONField()),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.AddField(
            model_name='run',
            name='cleared',
            field=models.CharField(blank=True, choices=[('journal', 'Journal'), ('inputs', 'Inputs')], editable=False, max_length=16),
        ),
        migrations.AddField(
            model_name='run',
            name='documents',
            field=models.ManyToManyField(editable=False, related_name='+', to='knowledge.document'),
        ),
        migrations.AddField(
            model_name='run',
            name='forgettings',
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name='run',
            name='links',
            field=models.CharField(choices=[('recorded', 'Recorded'), ('unrecorded', 'Unrecorded'), ('lost', 'Lost')], default='unrecorded', editable=False, max_length=16),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('links', 'recorded'), _negated=True), fields=['user'], name='runs_without_links'),
        ),
        migrations.AddField(
            model_name='reading',
            name='run',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='readings', to='pipelines.run'),
        ),
    ]
