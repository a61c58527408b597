"""Forgetting from the admin, which lists what would go as the chat page does, as far as the operator may read it."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Model
from django.utils.translation import gettext_lazy as _

from archive.forgetting.jobs import forget
from memory.facts.forgetting import Choice, ForgottenItem
from memory.models import Conversation, Fact, Message
from pipelines.artifacts.models import Artifact
from pipelines.models import Run
from project.admin.restricted import readable_ids
from project.web.confirmation import ConfirmationForm

PERMISSIONS = {
    "fact": "memory.view_fact",
    "note": "memory.view_block",
    "file": "artifacts.view_artifact",
    "reminder": "reminders.view_reminder",
    **dict.fromkeys(["conversation", "message", "answer"], "memory.view_conversation"),
    **dict.fromkeys(["input", "output", "run"], "pipelines.view_run"),
}


def choices_for(rows: list[Model]) -> list[Choice]:
    """The rows of one owner are one choice, so that their history is read once and the dry run is the real one."""
    chosen: dict[tuple[User | None, str, str], Any] = defaultdict(list)
    for row in rows:
        match row:
            case Fact():
                chosen[row.user, row.memory.team, "ids"].append(row.pk)
            case Message():
                chosen[row.user, "", "ids"].append(row.event_id)
            case Conversation():
                chosen[row.user, "", "session"].append(row.session)
            case Artifact():
                chosen[row.user, "", "file"].append(row.pk)
    return [Choice(user=user, team=team, **{field: each}) for (user, team, field), each in chosen.items()]


def forget_rows(rows: list[Any], shown: str, **options: Any) -> None:
    for choice in choices_for(rows):
        forget(replace(choice, **options))


class ForgetForm(ConfirmationForm):
    template_name = "admin/crewkeep/forget_form.html"

    def __init__(self, data: Any, *, rows: list[Any], operator: User) -> None:
        super().__init__(data, choices=choices_for(rows))
        self.operator = operator

    def may_quote(self, item: ForgottenItem) -> bool:
        return self.is_open(item) and self.operator.has_perm(PERMISSIONS[item.kind])

    def is_open(self, item: ForgottenItem) -> bool:
        if item.kind == "fact":
            return item.id in self.open_facts
        return item.run is None or str(item.run) in self.open_runs

    @cached_property
    def open_facts(self) -> set[str]:
        """A fact may hold the words of several runs."""
        return readable_ids(Fact, (item.id for item in self.items[0] if item.kind == "fact"), self.operator)

    @cached_property
    def open_runs(self) -> set[str]:
        return readable_ids(Run, (item.run for items in self.items for item in items if item.run), self.operator)


class ForgetFactsForm(ForgetForm):
    keep_messages = forms.BooleanField(label=_("Keep the messages that stated them"), required=False)
