"""Fills in the new fields. PostgreSQL cannot alter a table in the transaction that changed its rows."""

from django.db import migrations
from django.db.models import F, Q

HANDBOOKS = ("staff-handbook.md", "员工手册.md")


def retire_versions(apps, schema_editor):
    """Give each version the last day that it had through its document, or through another version."""
    Document, Version = (apps.get_model("knowledge", name) for name in ("Document", "Version"))

    def end(versions, day):
        versions.exclude(retired_on__lte=day).update(retired_on=day)

    for document in Document.objects.exclude(retired_on=None):
        end(document.versions, document.retired_on)
    # A version that was retired before it began no longer replaces those before it, which must not come back.
    for version in Version.objects.filter(rolled_back_at=None, retired_on__lte=F("effective_on")):
        day = version.effective_on
        before = Q(effective_on__lt=day) | Q(effective_on=day, number__lt=version.number)
        end(Version.objects.filter(before, document=version.document_id), day)


def mark_the_demo(apps, schema_editor):
    """The demo named each document after its file, with a prefix. It may have been moved since."""
    for filename in HANDBOOKS:
        name = f"demo-{filename}"
        for document in apps.get_model("knowledge", "Document").objects.filter(name=name):
            latest = document.versions.order_by("number").last()
            document.is_demo = latest is not None and latest.filename == filename
            document.save(update_fields=["is_demo"])
        apps.get_model("knowledge", "Ingestion").objects.filter(name=name, filename=filename).update(is_demo=True)


def link_uploads(apps, schema_editor):
    Document, Ingestion = (apps.get_model("knowledge", name) for name in ("Document", "Ingestion"))
    ids = dict(Document.objects.values_list("name", "pk"))
    for upload in Ingestion.objects.filter(status="succeeded").iterator():
        upload.documents.set(ids[result["document"]] for result in upload.results if result["document"] in ids)


def keep_restricted_names(apps, schema_editor):
    Collection, Ingestion = (apps.get_model("knowledge", name) for name in ("Collection", "Ingestion"))
    Collection.objects.exclude(groups=None).update(is_restricted=True)
    names = set(Collection.objects.filter(is_restricted=True).values_list("name", flat=True))
    # An upload remembers the name that its collection had then.
    renamed = Ingestion.objects.filter(documents__collection__is_restricted=True).exclude(collection="")
    names.update(renamed.exclude(collection__in=Collection.objects.values("name")).values_list("collection", flat=True))
    for name in names:
        apps.get_model("knowledge", "RestrictedName").objects.create(name=name)


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0002_uploaders_and_restricted_names")]

    operations = [
        migrations.RunPython(retire_versions, migrations.RunPython.noop),
        migrations.RunPython(mark_the_demo, migrations.RunPython.noop),
        migrations.RunPython(link_uploads, migrations.RunPython.noop),
        migrations.RunPython(keep_restricted_names, migrations.RunPython.noop),
    ]
