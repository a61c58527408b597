"""Questions about other times: which day's versions answer them, and what changed between two versions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import PurePath

from django.contrib.auth.models import User
from django.db.models import Min
from django.utils import timezone

from memory import provenance
from memory.errors import NotFound
from memory.knowledge.access import searched_documents
from memory.knowledge.changes import ClauseChange, compare
from memory.knowledge.models import Version
from memory.knowledge.models.documents import VersionQuerySet
from memory.knowledge.retrieval import search
from memory.knowledge.versions import previous_version
from memory.times import parse_day
from pipelines.assistant import intents
from pipelines.assistant.citations import Finding, Quote, quotations, quote_from
from pipelines.assistant.intents import Moment
from pipelines.assistant.models import Answer
from pipelines.assistant.relevance import find_clauses, subject_words
from pipelines.assistant.wording import Wording
from pipelines.evidence import Evidence, Row, gather_evidence, row_for
from pipelines.execution import Execution

CHANGES_IN_AN_ANSWER = 8
CANDIDATES = 10
VERSION_NUMBER = re.compile(
    r"\b(?:versions? |v)(\d{1,4})(?: (?:and|to|with) (\d{1,4})\b)?|第 ?(\d{1,4}) ?版", re.IGNORECASE
)
# What a question about changes says besides its subject.
ABOUT_CHANGES = re.compile(
    r"\b(?:chang\w+|compar\w+|differen\w+|between|since|new|old|latest|last|recent\w*|previous|current|two"
    r"|versions?|v?\d+"
    r"|report|write|polic(?:y|ies)|rules?|documents?|handbook|anything|what(?:['’]s)?|ha(?:s|ve))\b"
    r"|第 ?\d+ ?版|有|发生|了|什么|哪些|变化|改动|修改|变动|新旧|[新旧]版|版本|对比|比较|区别|不同|报告|规定|制度"
    r"|两个|[的和与改]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Difference:
    """A clause before and after. One that was added or removed has only one side."""

    kind: str
    old: Evidence | None
    new: Evidence | None

    @property
    def sides(self) -> list[Evidence]:
        return [side for side in (self.old, self.new) if side]


def has_versions_on(user: User, day: date) -> bool:
    return _versions(user).in_force(day).exists()


def day_before_change(user: User, question: str, *, today: date) -> date | None:
    """The last day of the old rule, for a question such as "What was it before?"."""
    pair = _pair_for(user, question, today)
    return pair[1].effective_on - timedelta(days=1) if pair else None


def nothing_in_force(user: User, day: date, wording: Wording) -> Finding | None:
    versions = _versions(user).standing()
    first = versions.aggregate(day=Min("effective_on"))["day"]
    if first is None or first <= day:
        return None
    return Finding(Answer.Basis.NOT_COVERED, wording.nothing_in_force.format(day=day, first=first))


def versions_used(finding: Finding, moment: Moment, wording: Wording) -> str:
    """Says which text answered a question about another time."""
    sentences = [wording.as_of.format(day=moment.day)]
    for version in dict.fromkeys(quote.clause.version for quote in finding.quotes):
        named = {"document": version.document.name, "version": version.number, "day": version.effective_on}
        sentences.append(wording.version_used.format(**named))
        if moment.start and moment.start < version.effective_on and _previous(version):
            sentences.append(wording.another_before)
    return wording.gap.join(sentences)


def find_differences(execution: Execution, question: str) -> list[Difference]:
    """Between the two versions that the question means, in the clauses that it is about."""
    run = execution.run
    today = timezone.localdate(run.created_at)
    day = parse_day(str(run.inputs["as_of"])) if run.inputs.get("as_of") else today

    def find() -> list[Row]:
        pair = _pair_for(run.user, question, day)
        changes = _changes_asked_for(run.user, question, *pair) if pair else []
        rows = []
        for position, change in enumerate(changes):
            for side, clause in (("old", change.old), ("new", change.new)):
                if clause:
                    rows.append(row_for(clause, section=f"{position} {change.kind} {side}"))
        return rows

    sides: dict[tuple[str, str], dict[str, Evidence]] = {}
    for item in gather_evidence(execution, {"changes": question, "as_of": day}, find):
        position, kind, side = item.section.split()
        sides.setdefault((position, kind), {})[side] = item
    return [Difference(kind, found.get("old"), found.get("new")) for (_, kind), found in sides.items()]


def tell_differences(differences: Sequence[Difference], wording: Wording) -> Finding:
    """Both texts in their own words, which no model could make more exact."""
    if not differences:
        return Finding(Answer.Basis.NOT_COVERED, wording.no_changes)
    quotes: list[Quote] = []
    lines = []
    for difference in differences[:CHANGES_IN_AN_ANSWER]:
        own = list(quotes_of(difference, first=len(quotes) + 1))
        quotes += own
        markers = "".join(f"[{quote.number}]" for quote in own)
        lines.append(f"- {own[-1].clause.label}{wording.colon}{getattr(wording, difference.kind)} {markers}")
    opening = [versions_compared(differences, wording), *lines]
    if len(differences) > CHANGES_IN_AN_ANSWER:
        opening.append("- " + wording.more_changes.format(count=len(differences) - CHANGES_IN_AN_ANSWER))
    text = "\n\n".join(["\n".join(opening), *quotations(quotes, wording)])
    return Finding(Answer.Basis.QUOTED, text, tuple(quotes), is_dated=True)


def quotes_of(difference: Difference, *, first: int) -> Iterator[Quote]:
    """Of a long clause, the part where the two texts begin to differ."""
    texts = [side.clause.text for side in difference.sides]
    parting = next((at for at, chars in enumerate(zip(*texts, strict=False)) if len(set(chars)) > 1), None)
    around = parting if parting is not None else min(map(len, texts)) * (len(texts) - 1)
    for number, side in enumerate(difference.sides, start=first):
        yield quote_from(side.clause, number, around=around)


def versions_compared(differences: Sequence[Difference], wording: Wording) -> str:
    olds = [difference.old.clause.version for difference in differences if difference.old]
    news = [difference.new.clause.version for difference in differences if difference.new]
    document = (olds + news)[0].document.name

    def dated(version: Version) -> str:
        return wording.dated_version.format(version=version.number, day=version.effective_on)

    old = dated(olds[0]) if olds else wording.version_before
    new = dated(news[0]) if news else wording.version_after
    return wording.compared.format(document=document, old=old, new=new)


def _versions(user: User) -> VersionQuerySet:
    return Version.objects.filter(document__in=searched_documents(user=user))


def _previous(version: Version) -> Version | None:
    try:
        return previous_version(version)
    except NotFound:
        return None


def _name_words(version: Version) -> set[str]:
    return subject_words(f"{version.title} {PurePath(version.document.name).stem}".replace("_", " "))


def _pair_for(user: User, question: str, day: date) -> tuple[Version, Version] | None:
    """The old and the new version to compare: by their numbers, by a date, or else the last two."""
    new = _version_meant(user, question, day)
    if new is None:
        return None
    numbers = sorted({int(number) for groups in VERSION_NUMBER.findall(question) for number in groups if number})
    standing = new.document.versions.standing()
    named = list(standing.filter(number__in=numbers).order_by("effective_on", "number"))
    time = intents.time_named(question, today=day)
    is_since = re.search(r"\bsince\b|以来", question, re.IGNORECASE) is not None
    old: Version | None
    if len(named) < len(numbers):
        return None
    if len(named) > 1:
        old, new = named[0], named[-1]
    elif named:
        old, new = (named[0], new) if is_since or not _previous(named[0]) else (_previous(named[0]), named[0])
    elif time:
        first = standing.order_by("effective_on", "number").first()
        old = standing.in_force(time.start if is_since else time.start - timedelta(days=1)).first() or first
        new = new if is_since else standing.in_force(time.day).first() or old or new
    else:
        old = _previous(new)
    return (old, new) if old and old != new else None


def _version_meant(user: User, question: str, day: date) -> Version | None:
    """The version in force of the document that the question names, or that holds its subject, or that changed last."""
    current = list(_versions(user).in_force(day).select_related("document").order_by("-effective_on", "-pk"))
    asked = subject_words(question)
    named = [version for version in current if _is_named(version, asked)]
    if named:
        return max(named, key=lambda version: len(_name_words(version) & asked))
    revised = [version for version in current if version.number > 1]
    subject = ABOUT_CHANGES.sub(" ", question)
    if not subject_words(subject):
        return next(iter(revised), None)
    with provenance.choosing():
        # The subject may be only in a clause that has been removed.
        days = [day, *(version.effective_on - timedelta(days=1) for version in revised[:1])]
        names = [hit.document for each in days for hit in search(subject, user=user, limit=3, as_of=each)]
    return next((version for name in names for version in revised if version.document.name == name), None)


def _is_named(version: Version, asked: set[str]) -> bool:
    names = (version.title, PurePath(version.document.name).stem.replace("_", " "))
    return any(words and words <= asked for words in map(subject_words, names))


def _changes_asked_for(user: User, question: str, old: Version, new: Version) -> list[ClauseChange]:
    changes = [change for change in compare(old, new) if change.kind != "renumbered"]
    time = intents.time_named(question, today=new.effective_on)
    subject = ABOUT_CHANGES.sub(" ", time.rest if time else question)
    words = subject_words(subject) - _name_words(new)
    if not words:
        return changes
    close: set[int] = set()
    for version in (old, new):
        matches = find_clauses(user=user, question=subject, earlier=[], limit=CANDIDATES, as_of=version.effective_on)
        close |= {match.hit.clause_id for match in matches if match.is_close}

    def is_asked_for(change: ClauseChange) -> bool:
        clauses = [clause for clause in (change.old, change.new) if clause]
        return any(
            each.pk in close or words <= subject_words(" ".join([*each.path, each.label, each.text]))
            for each in clauses
        )

    return list(filter(is_asked_for, changes))
