"""Dotted names are imported when they are first needed, so nothing else notices one that a move has left behind."""

from django.utils.module_loading import import_string

from memory.jobs.job import job_models
from project.schedule.routines import ROUTINES
from project.settings import hooks


def test_every_dotted_name_can_be_called_and_every_kind_of_job_has_a_performer():
    names = [routine.function for routine in ROUTINES]
    for setting, value in vars(hooks).items():
        if setting.isupper():
            names += value.values() if isinstance(value, dict) else [value]

    assert [name for name in names if not callable(import_string(name))] == []
    assert set(hooks.JOB_PERFORMERS) == {model._meta.label for model in job_models()}
