"""What a person is shown before anything is forgotten, on the chat page and in the admin."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from archive.forgetting.jobs import forget
from memory import provenance
from memory.facts.forgetting import Choice, ForgottenItem

KINDS = {
    "fact": _("Facts"),
    "conversation": _("Conversations"),
    "message": _("Messages"),
    "answer": _("Answers"),
    "file": _("Files"),
    "reminder": _("Reminders"),
    "note": _("Notes"),
    "input": _("Inputs of runs"),
    "output": _("Outputs of runs"),
    "run": _("Unfinished runs, which are cancelled"),
    "summary": _("Summaries, which are made again from what is left"),
    "trace": _("Working steps of agents"),
    "journal": _("Prompts in the journals of runs"),
}
# These are counted. Their text is no person's, or is listed already as a message.
UNQUOTED = ("summary", "trace", "journal")


@dataclass(frozen=True)
class Group:
    title: StrOrPromise
    count: int
    texts: list[str]


class ConfirmationForm(forms.Form):
    """It is valid only while the lists that were shown are still the ones that would be acted on."""

    delete_withheld = forms.BooleanField(label=_("Delete these too"), required=False)
    shown = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any, *, choices: Iterable[Choice]) -> None:
        super().__init__(data)
        self.choices = list(choices)

    @cached_property
    def items(self) -> tuple[list[ForgottenItem], list[ForgottenItem]]:
        """Those that would be removed, and those that would be withheld."""
        keep_messages = "keep_messages" in self.fields and bool(self["keep_messages"].value())
        plans = [forget(replace(choice, keep_messages=keep_messages), dry_run=True) for choice in self.choices]
        return [item for plan in plans for item in plan.removed], [item for plan in plans for item in plan.withheld]

    @property
    def fingerprint(self) -> str:
        return provenance.digest(json.dumps([sorted((item.kind, item.id) for item in items) for items in self.items]))

    @property
    def removed(self) -> list[Group]:
        return self.grouped(self.items[0])

    @property
    def withheld(self) -> list[Group]:
        return self.grouped(self.items[1])

    def grouped(self, items: list[ForgottenItem]) -> list[Group]:
        groups = []
        for kind, title in KINDS.items():
            same = [item for item in items if item.kind == kind]
            if same:
                texts = [] if kind in UNQUOTED else [item.text or item.id for item in same if self.may_quote(item)]
                groups.append(Group(title, len(same), texts))
        return groups

    def may_quote(self, item: ForgottenItem) -> bool:
        return True

    def clean_shown(self) -> str:
        shown = self.cleaned_data["shown"]
        if shown and shown != self.fingerprint:
            self.add_error(None, _("The lists have changed. Read them again, and then confirm."))
        return shown
