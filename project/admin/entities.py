"""Entities: what a memory's facts name, with a timeline and a picture of each one's neighbours."""

from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from memory.entities import entity_profile, with_aliases
from memory.errors import InvalidInput
from memory.facts.remembering import merge_entities
from memory.models import Entity, Fact
from project.admin.base import RecordAdmin, operator
from project.admin.facts import STATES, TeamFilter
from project.admin.fields import TypedFilter, badge
from project.admin.operations import Operation
from project.admin.restricted import readable
from project.web.neighbourhood import draw


class OwnerFilter(TypedFilter):
    title = _("user")
    parameter_name = "memory__user__username"


@admin.register(Entity)
class EntityAdmin(RecordAdmin):
    """An entity is only a view of facts, so the permissions on facts decide."""

    list_display = ["name", "type", "owner"]
    list_filter = [OwnerFilter, TeamFilter]
    search_fields = ["name"]
    ordering = ["-pk"]
    prefetch = ("memory__user",)
    fields = ["name", "type", "owner"]
    detail_template = "admin/crewkeep/entity.html"
    actions = ["merge"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return operator(request).has_perm("memory.view_fact") or self.has_operate_permission(request)

    def has_operate_permission(self, request: HttpRequest) -> bool:
        return operator(request).has_perm("memory.change_fact")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        naming = readable(Fact.objects.filter(named=OuterRef("pk")), operator(request))
        return super().get_queryset(request).filter(Exists(naming))

    @admin.display(description=_("owner"))
    def owner(self, entity: Entity) -> str:
        return str(entity.memory)

    def details(self, request: HttpRequest, entity: Entity) -> dict[str, Any]:
        known = entity_profile(entity, readable(Fact.objects.all(), operator(request)))
        return {
            "known": known,
            "picture": draw(known, owner=str(entity.memory), url_of=self.url_of),
            "timeline": [(fact, badge(fact.state, STATES[fact.state])) for fact in known.timeline],
        }

    @Operation(
        _("Merge"),
        warning=_("These names become one entity, by a fact that says so. Retiring that fact parts them again."),
        offered=lambda entity: False,
        together=True,
    )
    def merge(self, request: HttpRequest, entities: list[Entity]) -> None:
        kept, *others = sorted(entities, key=lambda entity: entity.pk)
        if not others or len({entity.memory_id for entity in entities}) > 1:
            raise InvalidInput(_("Choose at least two entities of one memory."))
        for other in others:
            if other.pk not in with_aliases([kept.pk]):
                merge_entities(kept=kept, other=other)
