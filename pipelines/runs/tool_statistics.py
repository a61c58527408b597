"""How well each crew's agents use their tools, counted from the journal."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from pipelines.models import Call, Run


@dataclass(frozen=True)
class ToolStatistics:
    crew: str
    tool: str
    calls: int
    # Of the runs that had the tool, the share that called it.
    call_rate: float
    # These three are shares of the calls, and None for a tool that was never called.
    valid_arguments: float | None
    success: float | None
    # A duplicate has the same arguments as an earlier call in its task.
    duplicates: float | None


def tool_statistics(runs: QuerySet[Run], *, crew: str = "", since: datetime | None = None) -> list[ToolStatistics]:
    """Covers those of the runs whose journal is still in the database."""
    runs = runs.filter(Exists(Call.objects.filter(run=OuterRef("pk")))).order_by()
    if crew:
        runs = runs.filter(crew=crew)
    if since:
        runs = runs.filter(created_at__gte=since)
    totals, offers = count_offers(runs)
    uses = {(row["run__crew"], row["name"]): row for row in count_calls(runs)}
    # Tools that CrewAI adds, to delegate for example, are in no definition. Every run counts as having them.
    return [summarise(*pair, uses.get(pair), offers[pair] or totals[pair[0]]) for pair in sorted({*offers, *uses})]


def count_offers(runs: QuerySet[Run]) -> tuple[Counter[str], Counter[tuple[str, str]]]:
    """The runs of each crew, and of each crew and tool."""
    totals, offers = Counter[str](), Counter[tuple[str, str]]()
    for crew, tools, number in runs.values_list("crew", "tools").annotate(Count("pk")):
        totals[crew] += number
        offers.update({(crew, tool): number for tool in tools})
    return totals, offers


def count_calls(runs: QuerySet[Run]) -> list[dict]:
    calls = Call.objects.filter(run__in=runs, kind=Call.Kind.TOOL).values("run__crew", "name")
    return list(
        calls.annotate(
            calls=Count("pk"),
            runs=Count("run", distinct=True),
            valid=Count("pk", filter=~Q(outcome=Call.Outcome.INVALID)),
            succeeded=Count("pk", filter=Q(outcome=Call.Outcome.OK)),
            duplicates=Count("pk", filter=Q(occurrence__gt=0)),
        )
    )


def summarise(crew: str, tool: str, use: dict | None, runs: int) -> ToolStatistics:
    if use is None:
        return ToolStatistics(crew, tool, calls=0, call_rate=0, valid_arguments=None, success=None, duplicates=None)
    return ToolStatistics(
        crew,
        tool,
        calls=use["calls"],
        call_rate=min(use["runs"] / runs, 1),
        valid_arguments=use["valid"] / use["calls"],
        success=use["succeeded"] / use["calls"],
        duplicates=use["duplicates"] / use["calls"],
    )
