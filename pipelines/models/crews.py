from django.contrib.auth.models import Group
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from pipelines.models.fields import OrderedJSONField


class Crew(models.Model):
    """Where a crew's definition is. The source names code that workers run, so no form may edit it."""

    name = models.CharField(_("name"), max_length=100, unique=True)
    source = models.TextField(_("source"), editable=False)
    # Copied from the definition, so that a run can be refused without importing CrewAI.
    required_inputs = OrderedJSONField(_("required inputs"), default=list, editable=False)
    # The inputs in which a person speaks, besides the usual ones. Any other is material, and teaches nothing.
    statement_inputs = models.JSONField(_("inputs in which a person speaks"), default=list, editable=False)
    # The exact packages that its project needs beyond Crewkeep's own, so that every worker installs the same.
    packages = OrderedJSONField(_("packages"), default=list, editable=False)
    # Protected, because without the group the people who submit runs would approve their own.
    approvers = models.ForeignKey(
        Group, models.PROTECT, null=True, blank=True, related_name="+", verbose_name=_("approvers")
    )
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("crew")
        verbose_name_plural = _("crews")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
