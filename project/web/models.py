"""What the pages themselves keep: the forms that were sent, who signs in through the directory, and feedback."""

from django.contrib.auth.models import Group, User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from pipelines.assistant.models import Answer
from pipelines.models import Run


class Submission(models.Model):
    """A form that a person has sent. It keeps the same form from acting again."""

    key = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="submissions")
    # The page that showed its result. Empty while it is being worked on.
    location = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key


class Identity(models.Model):
    """Ties an account to a person at an OpenID Connect provider, where their name may change."""

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)
    # Those that the provider named at the last sign-in. The person's other groups were given by hand.
    groups = models.ManyToManyField(Group, related_name="identities")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once"),
            models.UniqueConstraint(fields=["issuer", "user"], name="one_identity_at_a_provider"),
        ]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Feedback(models.Model):
    """What the person who asked thinks of the answer."""

    class Verdict(models.TextChoices):
        HELPFUL = "helpful", _("Helpful")
        WRONG = "wrong", _("Wrong")

    run = models.OneToOneField(Run, models.CASCADE, related_name="feedback", verbose_name=_("run"))
    verdict = models.CharField(_("marked as"), max_length=16, choices=Verdict)
    marked_at = models.DateTimeField(_("marked"), auto_now=True, db_index=True)

    class Meta:
        verbose_name = _("marked answer")
        verbose_name_plural = _("marked answers")
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.get_verdict_display()


class UncoveredQuestion(Answer):
    """Gives the questions that no document covered a page and a permission of their own."""

    class Meta:
        proxy = True
        verbose_name = _("uncovered question")
        verbose_name_plural = _("uncovered questions")
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.get_basis_display()
