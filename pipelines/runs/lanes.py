"""Questions and crews have places of their own on each worker, so a question never waits behind a long crew."""

from django.db.models import Q

from memory.jobs.connections import ConnectionPool
from memory.jobs.turns import Lane
from pipelines.models import Run
from pipelines.runs.builtin import BUILTINS

# A crew needs a connection only between its calls. A question keeps one while the model answers.
CONNECTIONS_FOR_CREWS = 8
MAX_QUESTIONS = 16


def lanes(places: int) -> list[Lane]:
    questions = Q(crew__in=[name for name, builtin in BUILTINS.items() if builtin.driver])
    answering = min(places, MAX_QUESTIONS)
    return [
        Lane(Run.objects.filter(questions), answering, ConnectionPool(2 * answering)),
        Lane(Run.objects.exclude(questions), places, ConnectionPool(CONNECTIONS_FOR_CREWS)),
    ]
