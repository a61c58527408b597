"""The report on one question: the answer, the writer's details, and each cited clause."""

from collections.abc import Iterator
from itertools import groupby

from django.utils import timezone

from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import save_artifact
from pipelines.assistant.findings import Finding, source
from pipelines.assistant.models import Answer
from pipelines.assistant.rendering import FORMATS, Paragraph, Style, read_markdown
from pipelines.assistant.wording import Wording
from pipelines.execution import Execution
from pipelines.models import Run


def save_report(
    execution: Execution, *, question: str, finding: Finding, details: str, wording: Wording, extension: str
) -> Artifact:
    paragraphs = [*_opening(execution.run, question, wording), *_body(finding, details, wording)]
    return save_artifact(
        run=execution.run,
        # Not named after the question, because keys end up in access logs.
        name=f"report-{execution.run.pk.hex[:8]}.{extension}",
        content=FORMATS[extension](paragraphs),
        kind=Artifact.Kind.REPORT,
        lease=execution.lease,
    )


def _opening(run: Run, question: str, wording: Wording) -> Iterator[Paragraph]:
    day = timezone.localdate(run.created_at)
    yield Paragraph(Style.TITLE, wording.report)
    yield Paragraph(Style.BODY, wording.about.format(user=run.user.username, day=day, run=run.pk))
    yield Paragraph(Style.HEADING, wording.question)
    yield Paragraph(Style.BODY, question)


def _body(finding: Finding, details: str, wording: Wording) -> Iterator[Paragraph]:
    yield Paragraph(Style.HEADING, wording.answer)
    if finding.basis == Answer.Basis.QUOTED:
        # After its notice, such an answer is the quotes that follow here anyway.
        yield Paragraph(Style.BODY, finding.text.partition("\n")[0])
    else:
        yield from read_markdown(finding.text)
    if details:
        yield Paragraph(Style.HEADING, wording.details)
        yield from read_markdown(details)
    if finding.quotes:
        yield Paragraph(Style.HEADING, wording.sources)
    for (number, clause), quotes in groupby(finding.quotes, lambda quote: (quote.number, quote.clause)):
        yield Paragraph(Style.SUBHEADING, f"[{number}] {source(clause, wording)}")
        yield from (Paragraph(Style.QUOTE, quote.text) for quote in quotes)
