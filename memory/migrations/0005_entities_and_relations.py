import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('memory', '0004_recall_index'),
    ]

    operations = [
        migrations.AddField(
            model_name='fact',
            name='about',
            field=models.CharField(blank=True, help_text='Who it is about, if that is not the user.', max_length=200, verbose_name='about'),
        ),
        migrations.AddField(
            model_name='fact',
            name='is_alias',
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name='fact',
            name='is_past',
            field=models.BooleanField(default=False, help_text='It tells how things were, not how they are.', verbose_name='past'),
        ),
        migrations.AddField(
            model_name='fact',
            name='quote',
            field=models.TextField(blank=True, help_text="The user's words from which it was learned.", verbose_name='quote'),
        ),
        migrations.AddField(
            model_name='fact',
            name='relations',
            field=models.JSONField(blank=True, default=list, verbose_name='relations'),
        ),
        migrations.CreateModel(
            name='Entity',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, verbose_name='name')),
                ('folded', models.CharField(editable=False, max_length=200)),
                ('type', models.CharField(blank=True, max_length=200, verbose_name='type')),
                ('bank', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='entities', to='memory.bank', verbose_name='memory')),
                ('facts', models.ManyToManyField(editable=False, related_name='named', to='memory.fact')),
            ],
            options={
                'verbose_name': 'entity',
                'verbose_name_plural': 'entities',
                'constraints': [models.UniqueConstraint(fields=('bank', 'folded'), name='entity_once_per_bank')],
            },
        ),
    ]
