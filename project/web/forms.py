"""The forms repeat the commonest checks of the functions behind them, so that those are said in the user's language."""

from datetime import datetime
from typing import Any

from django import forms
from django.conf import settings
from django.core.validators import RegexValidator
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory.secrets import find_secret
from pipelines.reminders.schedule import MAX_TEXT_LENGTH
from project.web.models import Feedback


class TextField(forms.CharField):
    def __init__(self, *, rows: int, placeholder: object = "", **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows, "placeholder": placeholder, "dir": "auto"}), **options)

    def to_python(self, value: Any) -> str:
        # A browser counts a line break as one character against the limit, and then sends two.
        return (super().to_python(value) or "").replace("\r\n", "\n")


def refuse_secret(text: str) -> None:
    if find_secret(text):
        raise forms.ValidationError(_("This looks like a password or another secret, and those are not remembered."))


class QuestionForm(forms.Form):
    question = TextField(
        rows=1,
        label=_("Your question"),
        placeholder=_("Ask about a policy…"),
        max_length=settings.CREWKEEP_MAX_QUESTION_CHARS,
        validators=[RegexValidator(r"[^\W_]", _("Write your question in words."))],
    )
    report = forms.ChoiceField(
        label=_("Report"),
        choices=[("", _("No report")), ("docx", _("With a Word report")), ("md", _("With a Markdown report"))],
        required=False,
    )


class FeedbackForm(forms.Form):
    verdict = forms.ChoiceField(choices=Feedback.Verdict.choices, required=False)


class FactForm(forms.Form):
    text = TextField(
        rows=2,
        label=_("What should I remember?"),
        placeholder=_("For example: I work part-time in the Suzhou office."),
        max_length=settings.CREWKEEP_MAX_FACT_CHARS,
        validators=[refuse_secret],
    )


class NoteForm(forms.Form):
    text = TextField(
        rows=6,
        label=_("Note"),
        help_text=_("Leave it empty to stop using this note."),
        required=False,
        max_length=settings.CREWKEEP_MAX_BLOCK_CHARS,
        validators=[refuse_secret],
    )
    version = forms.IntegerField(widget=forms.HiddenInput)

    def clean(self) -> None:
        if self.cleaned_data.get("version") != self.initial["version"]:
            # Having read the newer text, the person may replace it.
            self.data = {"text": self.data.get("text", ""), "version": self.initial["version"]}
            message = _("This note has changed meanwhile, to “%(text)s”. Save again to replace that with yours.")
            raise forms.ValidationError(message, params={"text": self.initial["text"]})


class ReminderForm(forms.Form):
    text = forms.CharField(label=_("Remind me to"), max_length=MAX_TEXT_LENGTH)
    due_at = forms.DateTimeField(label=_("When"), widget=forms.DateTimeInput({"type": "datetime-local"}))

    def clean_due_at(self) -> datetime:
        due_at: datetime = self.cleaned_data["due_at"]
        if due_at <= timezone.now():
            raise forms.ValidationError(_("Choose a time in the future."))
        return due_at
