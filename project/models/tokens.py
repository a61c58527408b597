from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Token(models.Model):
    """A key to the HTTP API. Only its hash is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens", verbose_name=_("user"))
    name = models.CharField(_("name"), max_length=100, blank=True)
    # The first characters, which let a person tell their tokens apart.
    prefix = models.CharField(_("prefix"), max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    is_service = models.BooleanField(
        _("service token"), default=False, help_text=_("It may act for any named user who is not staff.")
    )
    acts_for_staff = models.BooleanField(
        _("acts for staff"),
        default=False,
        help_text=_("A service token may also act for staff, and use each user's permissions."),
    )
    # Empty for one from the command line, and once that person has been erased.
    issued_by = models.ForeignKey(
        User, models.SET_NULL, null=True, blank=True, related_name="issued_tokens", verbose_name=_("issued by")
    )
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    last_used_at = models.DateTimeField(_("last used"), null=True, blank=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True, blank=True)

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return f"{self.prefix}…"
