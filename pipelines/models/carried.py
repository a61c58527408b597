"""What one run leaves for later ones. Each row belongs to that run, so forgetting and erasure reach it."""

from django.db import models

from pipelines.models.fields import OrderedJSONField
from pipelines.models.runs import Run


class FlowState(models.Model):
    """The state that a Flow with `@persist` last saved in a run. A later run of the same user asks for it by its id."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="flow_states", db_index=False)
    # A hash of the state's id, which a user may have chosen.
    key = models.CharField(max_length=64, db_index=True)
    state = OrderedJSONField()
    saved_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_state_per_flow")]

    def __str__(self) -> str:
        return f"flow state of run {self.run_id}"


class KnowledgeVector(models.Model):
    """The embedding of a piece of a crew's `knowledge_sources`, kept so that the same text is embedded once."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="knowledge_vectors")
    # A hash of the embedder and the text. The text itself is not stored.
    key = models.CharField(max_length=64, unique=True)
    vector = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
