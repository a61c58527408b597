import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('pipelines', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Answer',
            fields=[
                ('run', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='answer', serialize=False, to='pipelines.run', verbose_name='run')),
                ('basis', models.CharField(choices=[('checked', 'Written by the model, with checked citations'), ('quoted', 'Quoted clauses'), ('not_covered', 'Not covered by the documents'), ('personal', "From the user's own memory, files or reminders")], max_length=16, verbose_name='basis')),
            ],
            options={
                'verbose_name': 'answer',
                'verbose_name_plural': 'answers',
            },
        ),
        migrations.CreateModel(
            name='Citation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveSmallIntegerField(verbose_name='number')),
                ('quote', models.TextField(verbose_name='quote')),
                ('start', models.PositiveIntegerField(editable=False)),
                ('answer', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='citations', to='assistant.answer', verbose_name='answer')),
            ],
            options={
                'verbose_name': 'citation',
                'verbose_name_plural': 'citations',
                'ordering': ['number', 'start'],
            },
        ),
    ]
