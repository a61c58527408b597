from collections.abc import Mapping

from django.db import models
from django.db.models import F


class CrewUsage(models.Model):
    """All that a crew's runs have ever used. It names no user, so it can outlast them and never falls."""

    COUNTS = ("model_calls", "tool_calls", "prompt_tokens", "completion_tokens")

    crew = models.CharField(max_length=100, primary_key=True)
    model_calls = models.PositiveBigIntegerField(default=0)
    tool_calls = models.PositiveBigIntegerField(default=0)
    prompt_tokens = models.PositiveBigIntegerField(default=0)
    completion_tokens = models.PositiveBigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.crew

    @classmethod
    def add(cls, crew: str, usage: Mapping[str, int]) -> None:
        """All runs of the crew share the row, so this belongs at the end of a transaction."""
        sums = {name: F(name) + amount for name, amount in usage.items() if amount}
        row = cls.objects.filter(crew=crew)
        if sums and not row.update(**sums):
            cls.objects.get_or_create(crew=crew)
            row.update(**sums)
