"""What people marked as helpful or wrong, and what they asked that no document covers."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.formats import localize
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from pipelines.assistant.models import Answer
from pipelines.models import Run
from project.admin.base import RecordAdmin, operator
from project.web.models import Feedback, UncoveredQuestion

Row = Feedback | UncoveredQuestion


class QuestionAdmin(RecordAdmin):
    """Shows who asked only to staff who may read conversations. No filter, search or order tells the others."""

    # The inputs are stored as text, in which PostgreSQL finds no key.
    search_fields = ["run__inputs"]
    prefetch: tuple[str, ...] = ("run__user",)

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        # Forgetting blanks a question and deletes an answer, and leaves the run.
        rows = super().get_queryset(request).filter(run__answer__isnull=False)
        return rows.exclude(run__cleared=Run.Cleared.INPUTS)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        """The inputs may also hold a history, which these pages do not show and a search must not give away."""
        rows, has_duplicates = super().get_search_results(request, queryset, search_term)
        words = [word.strip("\"'") for word in search_term.casefold().split()]
        if words:
            found = rows.prefetch_related(None).values_list("pk", "run__inputs")
            questions = {pk: str(inputs.get("question", "")).casefold() for pk, inputs in found.iterator()}
            rows = rows.filter(pk__in=[pk for pk, text in questions.items() if all(word in text for word in words)])
        return rows, has_duplicates

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        return [*self.list_display, *self.personal(request)]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return [*super().get_fields(request, obj), *self.personal(request)]

    def personal(self, request: HttpRequest) -> list[str]:
        return ["asked_by"] if operator(request).has_perm("memory.view_conversation") else []

    @admin.display(description=_("question"))
    def question(self, row: Row) -> str:
        return str(row.run.inputs.get("question", ""))

    @admin.display(description=_("question"))
    def opening(self, row: Row) -> str:
        return Truncator(self.question(row)).chars(160)

    @admin.display(description=_("asked"))
    def asked_at(self, row: Row) -> str:
        return localize(timezone.localtime(row.run.created_at))

    @admin.display(description=_("asked by"))
    def asked_by(self, row: Row) -> str:
        return row.run.user.username


@admin.register(Feedback)
class FeedbackAdmin(QuestionAdmin):
    list_display = ["opening", "verdict", "clauses", "marked_at"]
    list_filter = ["verdict", "marked_at"]
    ordering = ["-marked_at"]
    fields = ["verdict", "question", "answer", "clauses", "asked_at"]
    prefetch = ("run__user", "run__answer__citations__clause__version__document")

    @admin.display(description=_("answer"))
    def answer(self, row: Feedback) -> str:
        return row.run.output

    @admin.display(description=_("cited clauses"))
    def clauses(self, row: Feedback) -> str:
        cited = (each.clause for each in row.run.answer.citations.all())
        return "; ".join(dict.fromkeys(f"{clause.version.document.name} › {clause.label}" for clause in cited))


@admin.register(UncoveredQuestion)
class UncoveredQuestionAdmin(QuestionAdmin):
    list_display = ["opening", "asked_at"]
    list_filter = ["run__created_at"]
    ordering = ["-run__created_at"]
    fields = ["question", "asked_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).filter(basis=Answer.Basis.NOT_COVERED)
