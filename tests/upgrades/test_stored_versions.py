from datetime import date

import pytest
from django.core.management import call_command
from django.utils import timezone

from memory.knowledge.models import Version
from tests.upgrades.test_stored_access import old  # noqa: F401


@pytest.mark.slow
def test_a_stored_version_is_undated_if_it_began_on_the_day_of_an_upload_that_named_none(old):  # noqa: F811
    now = timezone.now()
    today = timezone.localdate(now)
    document = old("knowledge.Document", name="rules.md", collection=old("knowledge.Collection", name="general"))
    for number, (key, day) in enumerate({"past": date(2020, 1, 1), "named": today, "unnamed": today}.items(), 1):
        document.versions.create(number=number, source_key=key, effective_on=day, created_at=now, clause_count=0)
    old("knowledge.Ingestion", source_key="named", effective_on=today)
    old("knowledge.Ingestion", source_key="unnamed")

    call_command("migrate", verbosity=0)

    assert [version.source_key for version in Version.objects.filter(is_dated=False)] == ["unnamed"]
