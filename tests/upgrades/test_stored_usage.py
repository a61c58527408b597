"""The usage counters go on from what the first release reported, which was a sum over the stored runs."""

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from project.health.views import usage_metrics

FIRST_RELEASE = [("pipelines", "0001_initial")]


@pytest.mark.slow
def test_the_counters_start_from_each_crews_sums(transactional_db, user):
    executor = MigrationExecutor(connection)
    executor.migrate(FIRST_RELEASE)
    try:
        runs = executor.loader.project_state(FIRST_RELEASE).apps.get_model("pipelines.Run").objects
        for crew, times in [("sales", 1), ("sales", 2), ("leave", 5)]:
            calls = {"model_calls": 2 * times, "tool_calls": times}
            runs.create(user_id=user.pk, crew=crew, prompt_tokens=2**31 * times, completion_tokens=10 * times, **calls)
    finally:
        call_command("migrate", verbosity=0)

    counters = {family.name: {each.labels["crew"]: each.value for each in family.samples} for family in usage_metrics()}

    assert counters == {
        "crewkeep_model_calls": {"sales": 6, "leave": 10},
        "crewkeep_tool_calls": {"sales": 3, "leave": 5},
        "crewkeep_prompt_tokens": {"sales": 3 * 2**31, "leave": 5 * 2**31},
        "crewkeep_completion_tokens": {"sales": 30, "leave": 50},
    }
