from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class HealthSample(models.Model):
    """One scheduled round of the health checks. The newest also says what the operator has been told."""

    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)
    ok = models.BooleanField(_("healthy"))
    checks = models.JSONField(_("checks"), help_text=_("The name, result and detail of each check."))
    alerted = models.JSONField(default=list, editable=False)
    recoveries_told_until = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("health sample")
        verbose_name_plural = _("health samples")
        get_latest_by = "created_at"

    def __str__(self) -> str:
        return f"{self.created_at:%Y-%m-%d %H:%M:%S}"
