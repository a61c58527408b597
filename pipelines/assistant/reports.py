"""Reports: on one answer, on a topic, on two versions, and training plans.

A model writes the prose, which is checked as an answer is. A clause that it leaves out is quoted, so no rule is lost.
Tables and quizzes are made by code from the clauses' own words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from itertools import groupby

from django.utils import timezone

from memory.knowledge.models import Clause
from memory.knowledge.numbering import wording as without_number
from memory.times import parse_day
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import save_artifact
from pipelines.assistant import history, intents, outlines
from pipelines.assistant.citations import MARKER, Finding, Quote, Rejected, check_reply, quote_from, source
from pipelines.assistant.intents import Deliverable
from pipelines.assistant.models import Answer
from pipelines.assistant.outlines import Outline, ReportSection
from pipelines.assistant.rendering import FORMATS, Block, Paragraph, ParagraphStyle, Table, read_markdown
from pipelines.assistant.research import WRITER, consult, judge, prompt
from pipelines.assistant.support import Grounds, Passage, passages_of
from pipelines.assistant.wording import Wording
from pipelines.evidence import Evidence, describe, fitted
from pipelines.execution import Execution
from pipelines.llm import chat
from pipelines.llm.replies import Unfinished, without_fence
from pipelines.llm.retries import PromptTooLong
from pipelines.models import Call

# The journal's names for the number of sections, and for each that is finished. The chat page shows them.
PLANNED, WRITTEN = "sections planned", "section written"
SECTION_TOKENS = 1500
QUESTIONS_A_MODULE = 3
GAP = "＿＿＿＿"


@dataclass
class Report:
    execution: Execution
    request: str
    wording: Wording
    day: date | None = None
    quotes: list[Quote] = field(default_factory=list)
    has_prose: bool = False

    def cite(self, clause: Clause, start: int, end: int) -> str:
        """The marker for these words. A clause has one number in the whole report."""
        numbers = {quote.clause: quote.number for quote in self.quotes}
        number = numbers.get(clause, len(numbers) + 1)
        own = [quote for quote in self.quotes if quote.clause == clause]
        if not any(quote.start <= start and end <= quote.end for quote in own):
            self.quotes = [quote for quote in self.quotes if quote not in own or quote.start < start or end < quote.end]
            self.quotes.append(Quote(number, clause, start, end))
            self.quotes.sort(key=lambda quote: (quote.number, quote.start))
        return f"[{number}]"

    def adopt(self, finding: Finding) -> str:
        """The finding's text, with its citations renumbered for this report."""
        markers = {quote.number: self.cite(quote.clause, quote.start, quote.end) for quote in finding.quotes}
        return MARKER.sub(lambda marker: marker[0].replace(f"[{marker[1]}]", markers[int(marker[1])]), finding.text)

    def prose(self, title: str, evidence: Sequence[Evidence]) -> Finding | None:
        if not chat.is_configured():
            return None
        execution, language = self.execution, self.wording.language_of(self.request)
        room = min(SECTION_TOKENS, chat.prompt_room() // 2)
        shown = [replace(item, is_close=True) for item in fitted(evidence, room)]
        try:
            messages = prompt(
                "section", clauses=describe(shown, is_bare=chat.capacity().is_small), title=title, language=language
            )
            reply = without_fence(consult(execution, messages, agent=WRITER).text)
            ask_model, note = partial(judge, execution, ""), partial(execution.note, "sentence_withheld")
            finding = check_reply(reply, Grounds(shown, ""), judge=ask_model, note=note)
        except (Rejected, Unfinished, PromptTooLong) as fault:
            execution.note("section_rejected", str(fault))
            return None
        self.has_prose = True
        return finding

    def section(self, section: ReportSection) -> Iterator[Block]:
        written = self.prose(section.title, section.evidence)
        if written:
            yield from read_markdown(self.adopt(written))
        for item in section.evidence:
            passages = list(passages_of(replace(item, characters=len(item.clause.text))))
            for is_told, run in groupby(passages, lambda passage: _is_told(passage, written)):
                untold = [] if is_told else list(run)
                if untold:
                    start, end = untold[0].start, untold[-1].end
                    marker = self.cite(item.clause, start, end)
                    yield Paragraph(ParagraphStyle.QUOTE, f"{item.clause.text[start:end]} {marker}")

    def sections(self, outline: Outline, *, as_modules: bool) -> Iterator[Block]:
        self.execution.journal.pin(PLANNED, len(outline.sections))
        taken = {item.clause.pk for section in outline.sections for item in section.evidence}
        for number, planned in enumerate(outline.sections, start=1):
            section = ReportSection(planned.title, outlines.searched_again(self.execution, planned, taken, self.day))
            taken |= {item.clause.pk for item in section.evidence}
            title = self.wording.module.format(number=number, title=section.title) if as_modules else section.title
            yield Paragraph(ParagraphStyle.HEADING, title)
            yield from self.section(section)
            self.execution.record(Call.Kind.VALUE, WRITTEN, number, lambda: True)

    def key_figures(self, outline: Outline) -> Iterator[Block]:
        wording = self.wording
        rows = []
        for section in outline.sections:
            for passage in filter(_amounts, _passages(section)):
                marker = self.cite(passage.item.clause, passage.start, passage.end)
                rows.append((f"{section.title} {marker}", wording.comma.join(_amounts(passage)), passage.phrase.text))
        if rows:
            yield Paragraph(ParagraphStyle.HEADING, wording.key_figures)
            yield Table((wording.clause, wording.figure, wording.rule), rows)

    def quiz(self, outline: Outline) -> Iterator[Block]:
        pairs = [pair for section in outline.sections for pair in list(self._questions(section))[:QUESTIONS_A_MODULE]]
        yield Paragraph(ParagraphStyle.HEADING, self.wording.quiz)
        yield from (Paragraph(ParagraphStyle.NUMBERED, question) for question, _, _ in pairs)
        yield Paragraph(ParagraphStyle.HEADING, self.wording.quiz_answers)
        for _, answer, passage in pairs:
            marker = self.cite(passage.item.clause, passage.start, passage.end)
            yield Paragraph(ParagraphStyle.NUMBERED, f"{answer} {marker}")

    def _questions(self, section: ReportSection) -> Iterator[tuple[str, str, Passage]]:
        """One for each clause: a gap where it has a figure, and otherwise its first sentence to recall."""
        for item in sorted(section.evidence, key=lambda item: not item.is_close):
            passages = list(passages_of(item))
            passage = next(filter(_amounts, passages), None)
            if passage:
                amount = _amounts(passage)[0]
                yield self.wording.fill_in.format(sentence=passage.phrase.text.replace(amount, GAP)), amount, passage
            elif passages:
                title = outlines.heading_of(item.clause) or f"{section.title} {item.clause.label}"
                yield self.wording.recite.format(title=title), passages[0].phrase.text, passages[0]

    def save(self, title: str, body: Sequence[Block], extension: str) -> None:
        run, wording = self.execution.run, self.wording
        about = wording.about.format(user=run.user.username, day=timezone.localdate(run.created_at), run=run.pk)
        if self.day:
            about += wording.gap + wording.as_of.format(day=self.day)
        blocks = [
            Paragraph(ParagraphStyle.TITLE, title),
            Paragraph(ParagraphStyle.BODY, about),
            Paragraph(ParagraphStyle.HEADING, wording.question),
            Paragraph(ParagraphStyle.BODY, self.request),
            *body,
            *self._sources(),
        ]
        # Not named after the question, because keys end up in access logs.
        name, content = f"report-{run.pk.hex[:8]}.{extension}", FORMATS[extension](blocks)
        save_artifact(run=run, name=name, content=content, kind=Artifact.Kind.REPORT, lease=self.execution.lease)

    def _sources(self) -> Iterator[Block]:
        if self.quotes:
            yield Paragraph(ParagraphStyle.HEADING, self.wording.sources)
        for (number, clause), quotes in groupby(self.quotes, lambda quote: (quote.number, quote.clause)):
            yield Paragraph(ParagraphStyle.SUBHEADING, f"[{number}] {source(clause, self.wording)}")
            yield from (Paragraph(ParagraphStyle.QUOTE, quote.text) for quote in quotes)


def report_on_answer(execution: Execution, question: str, finding: Finding, wording: Wording, extension: str) -> None:
    report = Report(execution, question, wording, quotes=list(finding.quotes))
    # After its notice, a quoted answer is the quotes that follow here anyway.
    text = finding.text.partition("\n\n")[0] if finding.basis == Answer.Basis.QUOTED else finding.text
    body = [Paragraph(ParagraphStyle.HEADING, wording.answer), *read_markdown(text)]
    if finding.basis == Answer.Basis.CHECKED:
        cited = {quote.number: Evidence(quote.number, quote.clause, quote.text) for quote in finding.quotes}
        if details := report.prose(question, list(cited.values())):
            body += [Paragraph(ParagraphStyle.HEADING, wording.details), *read_markdown(report.adopt(details))]
    report.save(wording.report, body, extension)


def deliver(execution: Execution, kind: Deliverable, request: str, wording: Wording, extension: str) -> Finding:
    """Write and store the report, and return what the conversation says of it."""
    if kind == Deliverable.COMPARISON:
        return _compare(Report(execution, request, wording), extension)
    topic, day = _topic_and_day(execution, request)
    report, is_training = Report(execution, request, wording, day), kind == Deliverable.TRAINING
    plan = outlines.training_outline if is_training else outlines.topic_outline
    outline = plan(execution, topic, day)
    body: list[Block] = []
    if outline.sections:
        body += _listed(wording.contents, [section.title for section in outline.sections], ParagraphStyle.NUMBERED)
        body += report.sections(outline, as_modules=is_training)
        body += report.key_figures(outline)
        body += report.quiz(outline) if is_training else []
    body += _listed(wording.nothing_found, outline.missing, ParagraphStyle.BULLET)
    body += _listed(wording.left_out, outline.left_out, ParagraphStyle.BULLET)
    report.save(wording.training_plan if is_training else wording.report, body, extension)
    return _summary(report, outline)


def _topic_and_day(execution: Execution, request: str) -> tuple[str, date | None]:
    run, topic = execution.run, intents.topic_of(request)
    named = intents.time_named(topic, today=timezone.localdate(run.created_at))
    if run.inputs.get("as_of"):
        return named.rest if named else topic, parse_day(str(run.inputs["as_of"]))
    return (named.rest, named.day) if named and named.day < timezone.localdate(run.created_at) else (topic, None)


def _summary(report: Report, outline: Outline) -> Finding:
    wording = report.wording
    missing = [wording.missing.format(subjects=wording.comma.join(outline.missing))] if outline.missing else []
    if not outline.sections:
        return Finding(Answer.Basis.NOT_COVERED, wording.gap.join([wording.not_covered, *missing]))
    numbers = {quote.clause: quote.number for quote in report.quotes}
    titles = []
    for section in outline.sections:
        cited = [numbers[item.clause] for item in section.evidence if item.clause in numbers]
        titles.append(f"{section.title} {''.join(f'[{number}]' for number in cited)}".strip())
    text = wording.gap.join([wording.delivered.format(sections=wording.comma.join(titles)), *missing])
    basis = Answer.Basis.CHECKED if report.has_prose else Answer.Basis.QUOTED
    return Finding(basis, text, tuple(report.quotes), is_dated=report.day is not None)


def _compare(report: Report, extension: str) -> Finding:
    wording = report.wording
    differences = history.find_differences(report.execution, report.request)
    finding = history.tell_differences(differences, wording)
    rows = []
    for difference in differences:
        cells = [_whole(report, side.clause) if side else "" for side in (difference.old, difference.new)]
        clause = difference.sides[-1].clause
        label = dict.fromkeys([clause.label, outlines.heading_of(clause)])
        rows.append((" ".join(label).strip(), getattr(wording, difference.kind), *cells))
    body: list[Block] = [Paragraph(ParagraphStyle.HEADING, wording.answer)]
    if differences:
        body.append(Paragraph(ParagraphStyle.BODY, history.versions_compared(differences, wording)))
        body.append(Table((wording.clause, wording.change, wording.before, wording.after), rows))
    else:
        body.append(Paragraph(ParagraphStyle.BODY, finding.text))
    report.save(wording.comparison, body, extension)
    return finding


def _whole(report: Report, clause: Clause) -> str:
    opening = quote_from(clause, 0)
    return f"{without_number(clause.label, clause.text)} {report.cite(clause, opening.start, opening.end)}"


def _listed(heading: str, entries: Sequence[str], style: ParagraphStyle) -> list[Block]:
    if not entries:
        return []
    return [Paragraph(ParagraphStyle.HEADING, heading), *(Paragraph(style, entry) for entry in entries)]


def _is_told(passage: Passage, written: Finding | None) -> bool:
    quotes = written.quotes if written else ()
    return any(quote.clause == passage.item.clause and quote.start <= passage.start < quote.end for quote in quotes)


def _passages(section: ReportSection) -> list[Passage]:
    return [passage for item in section.evidence for passage in passages_of(item)]


def _amounts(passage: Passage) -> list[str]:
    phrase = passage.phrase
    written = (phrase.text[figure.start : figure.end] for figure in phrase.figures if figure.unit)
    return list(dict.fromkeys(text.strip() for text in written if not text.lower().startswith(("in ", "of ", "to "))))
