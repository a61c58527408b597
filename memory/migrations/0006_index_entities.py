from typing import Any

from django.db import migrations

from memory.entities import name_key


def index_entities(apps: Any, editor: Any) -> None:
    entities = apps.get_model("memory", "Entity").objects.using(editor.connection.alias)
    facts = apps.get_model("memory", "Fact").objects.using(editor.connection.alias)
    for fact in facts.exclude(entities=[]).only("bank", "entities", "entity_type").iterator():
        for place, name in enumerate(fact.entities):
            defaults = {"name": name, "type": "" if place else fact.entity_type}
            entity, _ = entities.get_or_create(bank_id=fact.bank_id, folded=name_key(name)[:200], defaults=defaults)
            entity.facts.add(fact)


class Migration(migrations.Migration):
    dependencies = [("memory", "0005_entities_and_relations")]

    operations = [migrations.RunPython(index_entities, migrations.RunPython.noop)]
